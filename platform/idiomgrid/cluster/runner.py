"""The scheduler: starts each step once its inputs are there. A failure stops only the steps that rest on it."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress

from idiomgrid.cluster.assignments import Assignment, assignments_for, with_early_passes
from idiomgrid.cluster.local import LocalWorkers, is_connected
from idiomgrid.cluster.resources import Placement
from idiomgrid.cluster.sharing import awaits_companions, with_companions
from idiomgrid.cluster.workers import LostWorkerError, OutOfMemoryError, WorkerError
from idiomgrid.pipeline.plan import PlannedCell
from idiomgrid.store.artifacts import DamagedArtifactError, Store
from idiomgrid.store.background import Repeated
from idiomgrid.store.steps import run_step

_FOLLOW_SECONDS = 1.0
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
        self._done_members: set[str] = set()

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
        self._failures, self._tries, self._done_members = {}, Counter(), set()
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
        return [self._remaining(each)[0].step.key for each in running], self._workers.obstacles

    def _remaining(self, assignment: Assignment) -> list[Assignment]:
        """The steps that an assignment has yet to do: itself, or the rest of those that share its model."""
        return [member for member in assignment.members if member.key not in self._done_members] or [assignment]

    def _unfinished(self) -> dict[str, Assignment]:
        running = [member for each in self._workers.running.values() for member in self._remaining(each)]
        return self._waiting | {each.key: each for each in running}

    def _ready(self) -> list[Assignment]:
        waiting, unfinished = list(self._waiting.values()), self._unfinished()
        held_back = awaits_companions(waiting, unfinished)
        can_start = (each for each in waiting if unfinished.keys().isdisjoint(each.rests_on))
        return [each for each in can_start if each.model_key not in held_back]

    def _advance(self) -> None:
        for assignment in list(self._workers.running.values()):
            self._finish_done_members(assignment)
        ready = self._ready()
        unhosted = [each for each in ready if not each.is_hosted]
        chosen = self._workers.choose(unhosted)
        if chosen:
            self._start(chosen)
        elif unhosted or self._workers.running:
            for assignment, error in self._workers.collect(list(self._waiting.values()), unhosted):
                self._settle_members(assignment, error)
        else:
            # Hosted models come last and get every GPU, so one is enough. Judges wait for all that they will read.
            for step, error in self._workers.host([each for each in ready if not each.judges] or ready):
                self._finish(self._waiting.pop(step.key), error)

    def _start(self, chosen: Assignment) -> None:
        unfinished = self._unfinished()
        del self._waiting[chosen.key]
        # Another job on this store may have made it meanwhile.
        if self._store.has(chosen.step.key):
            self._finish(chosen, None)
            return
        shared = with_companions(chosen, list(self._waiting.values()), unfinished, self._places(chosen))
        for member in shared.members:
            self._waiting.pop(member.key, None)
        blocks_this_thread = shared.members and shared.step.runs_on != "driver" and not is_connected()
        with self._scoring_meanwhile(shared) if blocks_this_thread else nullcontext():
            self._workers.start(shared)

    def _scoring_meanwhile(self, shared: Assignment) -> Repeated:
        """While a model works through a suite in this thread, another thread scores each set that it has finished."""

        def score_finished_sets() -> None:
            # A store that is out of reach fails the steps themselves, which is where it is reported.
            with suppress(OSError):
                self._finish_done_members(shared)
            for assignment in self._ready():
                if assignment.stage == "score" and assignment.step.runs_on == "driver" and not scoring.has_ended:
                    self._run_here(assignment)

        scoring = Repeated(score_finished_sets, _FOLLOW_SECONDS)
        return scoring

    def _run_here(self, assignment: Assignment) -> None:
        del self._waiting[assignment.key]
        try:
            run_step(assignment.step, self._store)
        except Exception as error:
            self._settle(assignment, error)
        else:
            self._settle(assignment, None)

    def _places(self, assignment: Assignment) -> int:
        """How many workers could do steps like this one at the same time."""
        if not (assignment.model_key and is_connected()) or assignment.step.runs_on == "driver":
            return 1
        from idiomgrid.cluster.connection import live_nodes

        nodes = live_nodes()
        return max(1, int(Placement.of(assignment.resources, nodes).capacity(nodes) * self._share))

    def _finish_done_members(self, assignment: Assignment) -> None:
        """Steps that share a model are done in their order. The last one ends with the assignment itself."""
        for member in self._remaining(assignment)[:-1]:
            if not self._store.has(member.key):
                return
            self._done_members.add(member.key)
            self._finish(member, None)

    def _settle_members(self, assignment: Assignment, error: Exception | None) -> None:
        """Steps that share a model stop at the first failure. Those after it wait again."""
        self._finish_done_members(assignment)
        remaining = self._remaining(assignment)
        if error:
            self._waiting = {member.key: member for member in remaining[1:]} | self._waiting
        for member in remaining[:1] if error else remaining:
            self._settle(member, error)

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
