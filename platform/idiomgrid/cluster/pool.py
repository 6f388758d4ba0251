"""Runs steps on Ray, which places the executors. This module says how many there are, and which step each gets.

Ray has no pool that would do: ActorPool has a fixed size and one kind of actor, and a task for each step would load
the backbone each time. Leaving every cell's executor to Ray's queue would start a Train job for each cell at once,
have a cloud's autoscaler buy nodes for all of them, and keep the GPUs from the judges.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from itertools import chain

from idiomgrid.cluster.assignments import Assignment
from idiomgrid.cluster.connection import live_nodes
from idiomgrid.cluster.executors import Executor, failure_of, run_without_gpu
from idiomgrid.cluster.local import MOST_THREADS, LocalWorkers, Outcome
from idiomgrid.cluster.resources import Placement, describe
from idiomgrid.cluster.weights import start_downloads
from idiomgrid.cluster.workers import WorkerError
from idiomgrid.engine.scoring.judging import needs_cluster
from idiomgrid.errors import StepError
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.training import Resources
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step

_LOOK_AGAIN_SECONDS = 10  # For nodes that have joined.
_CLOSING_SECONDS = 60
# Rows are finished one by one, so that results come early. The last ones' long steps go first, so that the workers
# end together.
_RESULTS_FIRST = ["score", "predict", "encode", "train", "data"]
_LONGEST_FIRST = ["encode", "train", "predict", "score", "data"]


class RayWorkers(LocalWorkers):
    def __init__(self, store: Store, share: float) -> None:
        super().__init__(store)
        self._share, self._nodes = share, live_nodes()
        self._executors: list[Executor] = []
        self._closing: list[Outcome] = []
        self._placements: dict[Resources, Placement] = {}
        self._failed_starts: dict[Placement, Exception] = {}
        self._unplaceable_since: dict[Placement, float] = {}
        self._downloads: dict[Checkpoint, list[Outcome]] = {}
        self._had_gpus = False

    def open(self, assignments: Sequence[Assignment]) -> None:
        on_gpus = filter(self._may_take_gpus, assignments)
        self._downloads = start_downloads(chain.from_iterable(each.checkpoints for each in on_gpus))

    def _may_take_gpus(self, assignment: Assignment) -> bool:
        if assignment.judges:
            return needs_cluster(assignment.judges)
        if assignment.is_hosted:
            return True
        placement = self._placement(assignment)
        return bool(placement and placement.gpus)

    def _downloading(self, assignment: Assignment) -> list[Outcome]:
        """The downloads of the step's weights that have not ended."""
        downloads = chain.from_iterable(self._downloads.get(checkpoint, ()) for checkpoint in assignment.checkpoints)
        return [one for one in downloads if not one.done()]

    def _placement(self, assignment: Assignment) -> Placement | None:
        """Of the executor that the step needs, if it needs one."""
        if assignment.resources not in self._placements:
            resources = assignment.resources
            self._had_gpus |= Placement.of(Resources(), self._nodes).gpus > 0
            # Losing the last GPU must not move the work to a CPU.
            if self._had_gpus and resources.gpus_per_worker is None:
                resources = resources.model_copy(update={"gpus_per_worker": 1.0})
            self._placements[assignment.resources] = Placement.of(resources, self._nodes)
        placement, runs_on = self._placements[assignment.resources], assignment.step.runs_on
        return None if runs_on in ("driver", "served") or (runs_on == "cpu" and placement.gpus) else placement

    def _idle_for(self, assignment: Assignment) -> list[Executor]:
        return [each for each in self._executors if not each.outcome and each.placement == self._placement(assignment)]

    def choose(self, ready: Sequence[Assignment]) -> Assignment | None:
        light = Counter(each.step.runs_on for each in self.running.values() if not self._placement(each))
        most = max(MOST_THREADS, sum(node.get("GPU", 0) for node in self._nodes))
        for each in ready:
            if self._placement(each) in self._failed_starts:
                return each
            if not self._placement(each) and light[each.step.runs_on] < most:
                return each
        holders = Counter(executor.model for executor in self._executors)
        trainings = sum(each.step.kind == "train" for each in ready)
        urgency = _LONGEST_FIRST if max(trainings, 2) <= len(self._executors) else _RESULTS_FIRST

        def order(each: Assignment) -> tuple[int, ...]:
            loads = bool(each.model) and all(executor.model != each.model for executor in self._idle_for(each))
            return loads, urgency.index(each.stage), loads and holders[each.model]

        startable = [each for each in ready if self._idle_for(each) and not self._downloading(each)]
        return min(startable, key=order, default=None)

    def start(self, assignment: Assignment) -> None:
        if assignment.step.runs_on == "driver":
            return super().start(assignment)
        placement = self._placement(assignment)
        if not placement:
            outcome = run_without_gpu(assignment.step, self.store)
        elif placement in self._failed_starts:
            # Workers that can never start must use up the steps' tries, or the run would not end.
            outcome = Outcome()
            outcome.set_result(self._failed_starts.pop(placement))
        else:
            executor = min(self._idle_for(assignment), key=lambda each: each.model != assignment.model)
            outcome = executor.run(assignment.step, assignment.model)
        self.running[outcome] = assignment
        return None

    def collect(
        self, waiting: Sequence[Assignment], ready: Sequence[Assignment]
    ) -> list[tuple[Assignment, Exception | None]]:
        nodes = live_nodes()
        if nodes != self._nodes:
            self._nodes, self._placements = nodes, {}
        downloads: set[Outcome] = set()
        # For each placement, a step that lacks nothing but an executor.
        stalled: dict[Placement, Assignment] = {}
        for each in ready:
            placement = self._placement(each)
            if placement:
                own_downloads = self._downloading(each)
                downloads.update(own_downloads)
                if not own_downloads:
                    stalled[placement] = each
        obstacles = ["waiting for models' weights to download"] if downloads else []
        obstacles += filter(None, (self._obstacle(placement, each) for placement, each in stalled.items()))
        self.obstacles = obstacles
        if self._failed_starts.keys() & stalled.keys():
            return []

        unfetched = {each.key for each in waiting if self._downloading(each)}
        fetched = [each for each in waiting if each.key not in unfetched and unfetched.isdisjoint(each.rests_on)]
        self._resize(fetched, set(stalled))
        busy = {executor.outcome: executor for executor in self._executors if executor.outcome}
        ended = []
        for outcome in wait({*self.running, *busy, *downloads}, _LOOK_AGAIN_SECONDS, FIRST_COMPLETED).done:
            error = failure_of(outcome)
            assignment = self.running.pop(outcome, None)
            if assignment:
                ended.append((assignment, error))
            if outcome in busy:
                self._settle_executor(busy[outcome], error, was_starting=assignment is None)
        return ended

    def _settle_executor(self, executor: Executor, error: Exception | None, *, was_starting: bool) -> None:
        """Frees an executor whose start or step has ended, or closes it where it cannot be trusted after its error."""
        executor.outcome = None
        placement = executor.placement
        if error is None:
            self._failed_starts.pop(placement, None)
            return
        if isinstance(error, WorkerError) or placement.workers > 1 or was_starting:
            self._close(executor)
        has_others = any(each.placement == placement and each.has_started for each in self._executors)
        if was_starting and not has_others:
            self._failed_starts[placement] = error

    def _obstacle(self, placement: Placement, assignment: Assignment) -> str | None:
        """What a step that is ready waits for. It fails once the cluster has lacked its nodes for too long."""
        if placement.capacity(self._nodes):
            self._unplaceable_since.pop(placement, None)
            working = any(each.placement == placement and each.has_started for each in self._executors)
            return None if working else f"starting {placement}, unless other jobs hold them"
        minutes = assignment.resources.wait_minutes
        left = minutes - (time.monotonic() - self._unplaceable_since.setdefault(placement, time.monotonic())) / 60
        if left <= 0:
            self._failed_starts[placement] = StepError(
                f"the cluster has lacked {placement} for resources.wait_minutes ({minutes:g}); "
                f"{describe(self._nodes)}. The same command continues once the nodes are there"
            )
            for executor in [each for each in self._executors if each.placement == placement and not each.has_started]:
                self._executors.remove(executor)
                executor.kill()
        return f"waiting up to {max(left, 0):.1f} more minutes for nodes that hold {placement}; {describe(self._nodes)}"

    def _resize(self, waiting: Sequence[Assignment], stalled: set[Placement]) -> None:
        """Starts as many executors as the work can use and the cluster holds, and gives back the rest."""
        wanted = self._wanted([*waiting, *self.running.values()])
        # Once a node is lost, an idle executor can hold the very room that a pending one needs.
        counts = [each.placement.capacity(self._nodes) for each in self._executors]
        crowded = bool(stalled) and not (all(counts) and self._fit(counts))
        for executor in [executor for executor in self._executors if not executor.outcome]:
            # One without a GPU may stay for the scores: judges need none of its cores.
            at_least = 0 if executor.placement.gpus else 1
            if crowded or self._count(executor.placement) > max(wanted[executor.placement], at_least):
                self._close(executor)
        # Executors start ahead of their work, but not in the room that a stalled step is waiting for.
        lacking = [each for each in wanted if each in stalled and self._count(each) < wanted[each]]
        for placement in lacking if lacking or crowded else wanted:
            work = [each for each in waiting if self._placement(each) == placement]
            while work and self._count(placement) < wanted[placement]:
                spare = [each for each in self._executors if each.outcome not in self.running]
                in_the_way = [each for each in spare if each.placement not in stalled]
                # One more than fits makes an autoscaler add a node.
                grows = not spare and (not self._executors or any(each.resources.wait_for_nodes for each in work))
                if self._has_room_for(placement) or (lacking and grows):
                    self._executors.append(Executor(placement, self.store, [each.step for each in work]))
                elif lacking and in_the_way:
                    self._close(in_the_way[0])
                else:
                    break

    def _wanted(self, unfinished: Sequence[Assignment]) -> Counter[Placement]:
        """How many steps of each placement can run at once before a model is hosted, now or at their chains' ends."""
        keys, hosted = {each.key for each in unfinished}, {each.key for each in unfinished if each.is_hosted}
        steps: dict[Placement, list[Assignment]] = {}
        for each in unfinished:
            placement = self._placement(each) if hosted.isdisjoint(each.rests_on) else None
            if placement:
                steps.setdefault(placement, []).append(each)
        wanted: Counter[Placement] = Counter()
        for placement, alike in steps.items():
            inner = set().union(*(each.rests_on for each in alike))
            ends = sum(each.key not in inner for each in alike)
            wanted[placement] = max(ends, sum(keys.isdisjoint(each.rests_on) for each in alike))
        return wanted

    def _count(self, placement: Placement) -> int:
        return sum(executor.placement == placement for executor in self._executors)

    def _has_room_for(self, placement: Placement) -> bool:
        counts = [each.capacity(self._nodes) for each in (placement, *(each.placement for each in self._executors))]
        return counts[0] > 0 and self._fit(counts)

    def _fit(self, capacities: Sequence[int]) -> bool:
        """An executor that no node can hold takes no room."""
        return sum(1 / capacity for capacity in capacities if capacity) <= self._share + 1e-9

    def host(self, assignments: Sequence[Assignment]) -> Iterator[tuple[Step, Exception | None]]:
        judges = [judge for each in assignments if each.judges for judge in each.judges.by_role.values()]
        keeps_cpus = judges and not any(getattr(judge, "cpus", 0) for judge in judges)
        self._release([executor for executor in self._executors if executor.placement.gpus or not keeps_cpus])
        self.obstacles = ["waiting for the hosted models' weights to download"]
        wait(set(chain.from_iterable(map(self._downloading, assignments))))
        self.obstacles = []
        steps = [each.step for each in assignments]
        if judges:
            from idiomgrid.cluster.serve import run_judge_steps

            return run_judge_steps(steps, self.store)
        from idiomgrid.cluster.hosted import run_served_steps

        return run_served_steps(steps, self.store)

    def close(self, *, at_once: bool) -> None:
        while at_once and self._executors:
            self._executors.pop().kill()
        self._release(list(self._executors))

    def _close(self, executor: Executor) -> None:
        self._executors.remove(executor)
        self._closing += executor.close()

    def _release(self, executors: Sequence[Executor]) -> None:
        for executor in executors:
            self._close(executor)
        wait(self._closing, _CLOSING_SECONDS)
        self._closing = []
