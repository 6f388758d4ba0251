"""The scheduler: starts each step once its inputs are there. A failure stops only the steps that rest on it."""

from collections import Counter
from collections.abc import Callable, Sequence

from idiomgrid.cluster.assignments import Assignment, assignments_for, with_early_passes
from idiomgrid.cluster.local import LocalWorkers, is_connected
from idiomgrid.cluster.resources import Placement
from idiomgrid.cluster.sharing import awaits_companions, with_companions
from idiomgrid.cluster.workers import LostWorkerError, OutOfMemoryError, WorkerError
from idiomgrid.pipeline.plan import PlannedCell
from idiomgrid.store.artifacts import DamagedArtifactError, Store

Failures = dict[str, Exception]
"""The key of each step that failed, to the cause."""


class Runner:
    """Its steps run on Ray within `connect()`, and otherwise in this process."""

    def __init__(
        self,
        store: Store,
        on_finish: Callable[[Assignment, Exception | None], None] = lambda *_: None,
        share: float = 1.0,
    ) -> None:
        """`share` is the part of the cluster to fill, where several runners work at once."""
        self._store, self._on_finish, self._workers = store, on_finish, LocalWorkers(store)
        if is_connected():
            from idiomgrid.cluster.pool import RayWorkers

            self._workers = RayWorkers(store, share)
        self._share = share
        self._waiting: dict[str, Assignment] = {}
        self._failures: Failures = {}
        self._tries: Counter[str] = Counter()
        self._seen_done: set[str] = set()

    def complete(self, cells: Sequence[PlannedCell]) -> Failures:
        """Runs what the cells lack, and once more what turns out to be damaged."""
        failures = self.run(assignments_for(cells, self._store))
        lasting = {key: error for key, error in failures.items() if not isinstance(error, DamagedArtifactError)}
        if lasting == failures:
            return failures
        again = [planned for planned in cells if lasting.keys().isdisjoint(planned.record.steps)]
        for planned in again:
            planned.source.import_into(self._store)
        return lasting | self.run(assignments_for(again, self._store))

    def run(self, assignments: Sequence[Assignment]) -> Failures:
        self._waiting = {each.key: each for each in with_early_passes(assignments, self._store)}
        self._failures, self._tries, self._seen_done = {}, Counter(), set()
        try:
            self._workers.open(assignments)
            while self._waiting or self._workers.running:
                self._advance()
        finally:
            self._workers.close(at_once=bool(self._waiting or self._workers.running))
        return self._failures

    def activity(self) -> tuple[list[str], list[str]]:
        """For another thread: the keys of the steps under way, and what others wait for."""
        running = list(self._workers.running.values())
        return [self._current(each).step.key for each in running], self._workers.obstacles

    def _current(self, assignment: Assignment) -> Assignment:
        """Of steps that share a model, the first that is not done."""
        for member in assignment.members[:-1]:
            if member.key not in self._seen_done and not self._store.has(member.key):
                return member
            self._seen_done.add(member.key)
        return assignment.members[-1] if assignment.members else assignment

    def _advance(self) -> None:
        waiting = list(self._waiting.values())
        running = [member for each in self._workers.running.values() for member in each.members or [each]]
        unfinished = {each.key: each for each in [*waiting, *running]}
        ready = [each for each in waiting if unfinished.keys().isdisjoint(each.rests_on)]
        held_back = awaits_companions(waiting, unfinished)
        ready = [each for each in ready if each.model_key not in held_back]
        unhosted = [each for each in ready if not each.is_hosted]
        if chosen := self._workers.choose(unhosted):
            del self._waiting[chosen.key]
            # Another job on this store may have made it meanwhile.
            if self._store.has(chosen.step.key):
                self._finish(chosen, None)
            else:
                shared = with_companions(chosen, list(self._waiting.values()), unfinished, self._places(chosen))
                for member in shared.members:
                    self._waiting.pop(member.key, None)
                self._workers.start(shared)
        elif unhosted or self._workers.running:
            for assignment, error in self._workers.collect(waiting, unhosted):
                self._settle_members(assignment, error)
        else:
            # Hosted models come last and get every GPU, so one is enough. Judges wait for all that they will read.
            for step, error in self._workers.host([each for each in ready if not each.judges] or ready):
                self._finish(self._waiting.pop(step.key), error)

    def _places(self, assignment: Assignment) -> int:
        """How many workers could do steps like this one at the same time."""
        if not (assignment.model_key and is_connected()) or assignment.step.runs_on == "driver":
            return 1
        from idiomgrid.cluster.connection import live_nodes

        nodes = live_nodes()
        return max(1, int(Placement.of(assignment.resources, nodes).capacity(nodes) * self._share))

    def _settle_members(self, assignment: Assignment, error: Exception | None) -> None:
        """Steps that share a model stop at the first failure. Those after it wait again."""
        members = assignment.members or (assignment,)
        last = members.index(self._current(assignment)) if error and assignment.members else len(members) - 1
        self._waiting = {member.key: member for member in members[last + 1 :]} | self._waiting
        for member in members[:last]:
            self._settle(member, None)
        self._settle(members[last], error)

    def _settle(self, assignment: Assignment, error: Exception | None) -> None:
        """A lost step starts again, and resumes from what it saved. To a rank, the loss of another is any error."""
        step = assignment.step
        fault = isinstance(error, WorkerError) and not isinstance(error, OutOfMemoryError)
        if error and assignment.unjudged:
            return  # The step runs again after the judges, and only that counts.
        if error and self._store.has(step.key):
            error = None  # Another job has finished it, and removed the progress that this one was saving.
        elif isinstance(error, LostWorkerError) or (fault and step.runs_on == "trainers"):
            self._tries[step.key] += 1
            if self._tries[step.key] <= assignment.resources.retries:
                self._waiting = {step.key: assignment} | self._waiting
                return
            if "low on memory" in str(error):  # Ray kills a worker that would exhaust its node's memory.
                error = OutOfMemoryError()
        self._finish(assignment, error)

    def _finish(self, assignment: Assignment, error: Exception | None) -> None:
        key = assignment.step.key
        if error is not None:
            self._failures[key] = error
            # A judge that fails leaves its verdicts blank, and what reads them goes on.
            if not (assignment.judges and self._store.manifest(key)):
                self._drop_dependants(key)
        self._on_finish(assignment, error)

    def _drop_dependants(self, key: str) -> None:
        for each in [each for each in self._waiting.values() if key in each.step.required]:
            if self._waiting.pop(each.key, None):
                self._drop_dependants(each.step.key)
