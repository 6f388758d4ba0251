"""Hands each step to Ray once its inputs are there. A failure stops only the steps that rest on it."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle

from idiomgrid.cluster.executors import Executor, LostWorkerError, Outcome, explained, failure_of, run_without_gpu
from idiomgrid.cluster.resources import Node, Shape, live_nodes, working_node_ids
from idiomgrid.cluster.workers import OutOfMemoryError, WorkerError
from idiomgrid.pipeline.plan import PlannedCell, judges_of, missing_steps
from idiomgrid.spec.judges import Judges
from idiomgrid.spec.training import Resources
from idiomgrid.store.artifacts import DamagedArtifactError, Store
from idiomgrid.store.steps import Step, run_step

Failures = dict[str, Exception]
"""The key of each step that failed, to the cause."""

_LOOK_AGAIN_SECONDS = 10  # For nodes that have joined.
_CLOSING_SECONDS = 60
# What many steps wait for comes first, and long steps before short ones, so that the workers finish together.
_URGENCY = {"encode": 0, "train": 1, "predict": 2}


@dataclass(frozen=True)
class Assignment:
    """A step to do, with what the first cell that needs it asks of the cluster."""

    step: Step
    resources: Resources
    label: str
    model: str = ""
    is_last: bool = False
    """Whether it writes a cell's scores."""

    @property
    def judges(self) -> Judges | None:
        return judges_of(self.step)

    @cached_property
    def needs(self) -> set[str]:
        """The inputs that it cannot do without. A cell's scores leave out a metric whose own input has failed."""
        return {
            source.key
            for role, source in self.step.inputs.items()
            if not (self.is_last and (source.kind in ("judge", "score") or role.startswith("metric ")))
        }

    @cached_property
    def rests_on(self) -> set[str]:
        return {step.key for step in self.step.chain()} - {self.step.key}


def assignments_for(cells: Sequence[PlannedCell], store: Store) -> list[Assignment]:
    found: dict[str, Assignment] = {}
    users = Counter(key for planned in cells for key in planned.record.steps)
    for planned in cells:
        for step in missing_steps(planned, store):
            resources = planned.cell.settings.resources
            if step.runs_on != "trainers":
                resources = resources.model_copy(update={"workers": 1, "spread": False})
            label = step.name if users[step.key] > 1 else f"{planned.cell.label}: {step.name}"
            found.setdefault(step.key, Assignment(step, resources, label, planned.cell.model.id, step is planned.score))
    return list(found.values())


class Runner:
    """Ray places the executors. This class says how many there are, and gives each the steps of the model it holds."""

    def __init__(
        self,
        store: Store,
        on_finish: Callable[[Assignment, Exception | None], None] = lambda *_: None,
        share: float = 1.0,
    ) -> None:
        """`share` is the part of the cluster to fill, where several runners work at once."""
        self._store, self._on_finish, self._share = store, on_finish, share
        self._waiting: dict[str, Assignment] = {}
        self._running: dict[Outcome, tuple[Assignment, Executor | None]] = {}
        self._starting: dict[Outcome, Executor] = {}
        self._executors: list[Executor] = []
        self._closing: list[Future[None]] = []
        self._failures: Failures = {}
        self._tries: Counter[str] = Counter()
        self._nodes: list[Node] = []
        self._shapes: dict[Resources, Shape] = {}
        self._cpu_places: Iterator[str] = iter(())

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
        self._waiting, self._failures, self._tries = {each.step.key: each for each in assignments}, {}, Counter()
        try:
            while self._waiting or self._running:
                self._survey()
                self._hand_out()
                ready = self._ready()
                if self._running or any(not each.judges for each in ready):
                    self._resize(ready)
                    self._collect()
                elif ready:
                    self._judge(ready)
            self._release(self._executors)
        except BaseException:
            for executor in self._executors:
                executor.kill()
            self._executors, self._running = [], {}
            raise
        finally:
            self._starting = {}
        return self._failures

    def _survey(self) -> None:
        if (nodes := live_nodes()) != self._nodes:
            self._nodes, self._shapes, self._cpu_places = nodes, {}, cycle(working_node_ids())

    def _shape(self, assignment: Assignment) -> Shape | None:
        """Of the executor that the step needs, if it needs one."""
        if assignment.step.runs_on == "driver":
            return None
        if assignment.resources not in self._shapes:
            self._shapes[assignment.resources] = Shape.of(assignment.resources, self._nodes)
        shape = self._shapes[assignment.resources]
        return None if assignment.step.runs_on == "cpu" and shape.worker.gpus else shape

    def _ready(self) -> list[Assignment]:
        unfinished = self._waiting.keys() | {each.step.key for each, _ in self._running.values()}
        waiting = self._waiting.values()
        return [each for each in waiting if unfinished.isdisjoint(step.key for step in each.step.inputs.values())]

    def _hand_out(self) -> None:
        while choice := self._next():
            assignment, executor = choice
            step = self._waiting.pop(assignment.step.key).step
            # Another job on this store may have made it meanwhile.
            if self._store.has(step.key):
                self._finish(assignment, None)
            elif executor:
                executor.is_idle, executor.model = False, assignment.model
                self._running[executor.run(step)] = choice
            elif step.runs_on == "driver":
                self._running[_in_thread(step, self._store)] = choice
            else:
                self._running[run_without_gpu(step, self._store, next(self._cpu_places))] = choice

    def _next(self) -> tuple[Assignment, Executor | None] | None:
        ready = [each for each in self._ready() if not each.judges]
        light = Counter(each.step.runs_on for each, executor in self._running.values() if executor is None)
        most_light = max(2, sum(node.get("GPU", 0) for node in self._nodes))
        for each in ready:
            if self._shape(each) is None and light[each.step.runs_on] < most_light:
                return each, None
        idle = [executor for executor in self._executors if executor.is_idle]
        pairs = [(each, executor) for executor in idle for each in ready if self._shape(each) == executor.shape]
        holders = Counter(executor.model for executor in self._executors)

        def order(pair: tuple[Assignment, Executor]) -> tuple[int, ...]:
            each, executor = pair
            loads = each.model != executor.model
            return loads, _URGENCY.get(each.step.kind, len(_URGENCY)), loads and holders[each.model]

        return min(pairs, key=order, default=None)

    def _resize(self, ready: Sequence[Assignment]) -> None:
        """Starts as many executors as the work can use and the cluster holds, and gives back the rest."""
        stalled = {shape for each in ready if (shape := self._shape(each))}
        wanted = self._wanted()
        for executor in [executor for executor in self._executors if executor.is_idle]:
            # One without a GPU may stay for the scores: judges need none of its cores.
            if self._count(executor.shape) > max(wanted[executor.shape], not executor.shape.worker.gpus):
                self._close(executor)
        # Executors start ahead of their work, but not in the room that a stalled step is waiting for.
        lacking = [shape for shape in wanted if shape in stalled and self._count(shape) < wanted[shape]]
        for shape in lacking or wanted:
            steps = self._waiting_for(shape)
            while self._count(shape) < wanted[shape]:
                busy = {executor for _, executor in self._running.values()}
                spare = [each for each in self._executors if each.shape not in stalled and each not in busy]
                # One more than fits makes an autoscaler add a node.
                grows = any(each.resources.wait_for_nodes for each in steps) and not self._starting
                if self._has_room_for(shape) or (lacking and not spare and (grows or not self._executors)):
                    self._start(shape, trains=any(each.step.runs_on == "trainers" for each in steps))
                elif lacking and spare:
                    self._close(spare[0])
                else:
                    break

    def _count(self, shape: Shape) -> int:
        return sum(executor.shape == shape for executor in self._executors)

    def _wanted(self) -> Counter[Shape]:
        """How many steps of each shape can run at once before the judges are needed, now or at their chains' ends."""
        unfinished = [*self._waiting.values(), *(each for each, _ in self._running.values())]
        keys, judging = {each.step.key for each in unfinished}, {each.step.key for each in unfinished if each.judges}
        steps: dict[Shape, list[Assignment]] = {}
        for each in unfinished:
            if judging.isdisjoint(each.rests_on) and (shape := self._shape(each)):
                steps.setdefault(shape, []).append(each)
        wanted: Counter[Shape] = Counter()
        for shape, alike in steps.items():
            inner = set().union(*(each.rests_on for each in alike))
            ends = sum(each.step.key not in inner for each in alike)
            wanted[shape] = max(ends, sum(keys.isdisjoint(each.rests_on) for each in alike))
        return wanted

    def _waiting_for(self, shape: Shape) -> list[Assignment]:
        return [each for each in self._waiting.values() if self._shape(each) == shape]

    def _has_room_for(self, shape: Shape) -> bool:
        fitting = [each.fitting(self._nodes) for each in (shape, *(executor.shape for executor in self._executors))]
        return all(fitting) and sum(1 / count for count in fitting) <= self._share + 1e-9

    def _start(self, shape: Shape, trains: bool) -> None:
        executor = Executor(shape, self._store, trains=trains)
        self._executors.append(executor)
        self._starting[executor.ready()] = executor

    def _close(self, executor: Executor) -> None:
        self._executors.remove(executor)
        self._starting = {outcome: other for outcome, other in self._starting.items() if other is not executor}
        self._closing.append(executor.close())

    def _release(self, executors: Sequence[Executor]) -> None:
        for executor in list(executors):
            self._close(executor)
        wait(self._closing, _CLOSING_SECONDS)
        self._closing = []

    def _collect(self) -> None:
        for outcome in wait([*self._running, *self._starting], _LOOK_AGAIN_SECONDS, FIRST_COMPLETED).done:
            error = failure_of(outcome)
            if outcome in self._running:
                assignment, executor = self._running.pop(outcome)
                if executor and error and (isinstance(error, WorkerError) or executor.shape.workers > 1):
                    self._close(executor)
                elif executor:
                    executor.is_idle = True
                self._settle(assignment, error)
                continue
            executor = self._starting.pop(outcome)
            executor.is_idle = error is None
            if error:
                self._close(executor)
                # Workers that can never start must use up the steps' tries, or the run would not end.
                started = [other for other in self._executors if other not in self._starting.values()]
                waiting = [each for each in self._ready() if self._shape(each) == executor.shape]
                if waiting and all(other.shape != executor.shape for other in started):
                    self._settle(self._waiting.pop(waiting[0].step.key), error)

    def _settle(self, assignment: Assignment, error: Exception | None) -> None:
        """A lost step starts again, and resumes from what it saved. To a rank, the loss of another is any error."""
        step = assignment.step
        fault = isinstance(error, WorkerError) and not isinstance(error, OutOfMemoryError)
        if isinstance(error, LostWorkerError) or (fault and step.runs_on == "trainers"):
            self._tries[step.key] += 1
            if self._tries[step.key] <= assignment.resources.retries or self._store.has(step.key):
                self._waiting = {step.key: assignment} | self._waiting
                return
        self._finish(assignment, error and explained(error))

    def _finish(self, assignment: Assignment, error: Exception | None) -> None:
        key = assignment.step.key
        if error is not None:
            self._failures[key] = error
            # A judge that fails leaves its verdicts blank, and what reads them goes on.
            if not (assignment.judges and self._store.manifest(key)):
                self._drop_dependants(key)
        self._on_finish(assignment, error)

    def _drop_dependants(self, key: str) -> None:
        for each in [each for each in self._waiting.values() if key in each.needs]:
            if self._waiting.pop(each.step.key, None):
                self._drop_dependants(each.step.key)

    def _judge(self, assignments: Sequence[Assignment]) -> None:
        """Only judging is left to do now, so the judges get every GPU, and one is enough."""
        from idiomgrid.cluster.serve import run_judge_steps

        roles = [judge for each in assignments if each.judges for judge in each.judges.by_role.values()]
        reserve_cpus = any(getattr(judge, "cpus", 0) for judge in roles)
        self._release([executor for executor in self._executors if executor.shape.worker.gpus or reserve_cpus])
        for step, error in run_judge_steps([each.step for each in assignments], self._store):
            self._finish(self._waiting.pop(step.key), error)


def _in_thread(step: Step, store: Store) -> Outcome:
    outcome: Outcome = Future()

    def attempt() -> None:
        try:
            run_step(step, store)
        except Exception as error:
            outcome.set_result(error)
        else:
            outcome.set_result(None)

    # A daemon, so that Ctrl-C need not wait for the step to end.
    threading.Thread(target=attempt, daemon=True).start()
    return outcome
