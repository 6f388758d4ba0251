"""Runs steps in this process, which spares the start of Ray."""

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path

from idiomgrid.cluster.assignments import Assignment
from idiomgrid.cluster.resources import Placement
from idiomgrid.cluster.workers import HUGE_PAGES, environment, work_on
from idiomgrid.engine.scoring.judging import needs_cluster, run_judge_steps
from idiomgrid.pipeline.hardware import Gpu, local_gpu
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step, run_step

Outcome = Future[Exception | None]
MOST_THREADS = 2


def is_connected() -> bool:
    ray = sys.modules.get("ray")
    return bool(ray and ray.is_initialized())


def has_cluster() -> bool:
    return bool(os.environ.get("RAY_ADDRESS")) or is_connected()


def smallest_gpu() -> Gpu | None:
    """Of those that a run may get, for its planner."""
    if not has_cluster():
        return local_gpu()
    from idiomgrid.cluster.preflight import cluster_gpu

    return cluster_gpu()


def needs_ray(assignments: Sequence[Assignment]) -> bool:
    """Ray is for a cluster, for training and serving, for reserving resources, and for filling several GPUs."""
    if has_cluster() or any(each.step.runs_on in ("trainers", "served") for each in assignments):
        return True
    if any(needs_cluster(each.judges) for each in assignments if each.judges):
        return True
    on_workers = [each for each in assignments if each.step.runs_on == "worker"]
    reserves = any(each.resources.cpus_per_worker or each.resources.gpus_per_worker is not None for each in on_workers)
    return reserves or (_gpus() > 1 and len({each.model for each in on_workers} - {""}) > 1)


def _gpus() -> int:
    """Counted without torch, which takes seconds to load."""
    present, visible = len(list(Path("/dev").glob("nvidia[0-9]*"))), os.environ.get("CUDA_VISIBLE_DEVICES")
    return present if visible is None else min(present, sum(name not in ("", "-1") for name in visible.split(",")))


class LocalWorkers:
    """Light steps get threads. A model runs alone, as torch's state is global, and where Ctrl-C reaches it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.running: dict[Outcome, Assignment] = {}
        self.obstacles: list[str] = []
        """What steps that are ready wait for, in words."""

    def open(self, assignments: Sequence[Assignment]) -> None:
        """Before a run of these steps."""

    def choose(self, ready: Sequence[Assignment]) -> Assignment | None:
        """The step to start next, if there is room for one."""
        light = [each for each in ready if each.step.runs_on == "driver"]
        if self.running and (len(self.running) == MOST_THREADS or any(each.done() for each in self.running)):
            return None
        # Scores first, so that each row is shown as soon as it can be.
        return min(light if light or self.running else ready, key=lambda each: each.stage != "score", default=None)

    def start(self, assignment: Assignment) -> None:
        outcome, step = Outcome(), assignment.step
        self.running[outcome] = assignment
        if step.runs_on == "driver":
            # A daemon, so that Ctrl-C need not wait for the step to end.
            threading.Thread(target=self._attempt, args=(step, outcome), daemon=True).start()
            return
        from joblib import cpu_count  # Unlike torch's count, it heeds a container's limit.

        threads = os.environ.get("OMP_NUM_THREADS", "")
        placement = Placement(int(threads) if threads.isdecimal() else cpu_count(), min(1, _gpus()))
        with environment(**HUGE_PAGES):
            outcome.set_result(work_on((step, self.store), placement))

    def _attempt(self, step: Step, outcome: Outcome) -> None:
        try:
            run_step(step, self.store)
        except Exception as error:
            outcome.set_result(error)
        else:
            outcome.set_result(None)

    def collect(
        self, waiting: Sequence[Assignment], ready: Sequence[Assignment]
    ) -> list[tuple[Assignment, Exception | None]]:
        """Waits a while, and gives the steps that have ended, each with its failure."""
        return [(self.running.pop(each), each.result()) for each in wait(self.running, None, FIRST_COMPLETED).done]

    def host(self, assignments: Sequence[Assignment]) -> Iterator[tuple[Step, Exception | None]]:
        """Runs steps that ask a hosted model: either served predictions, or verdicts."""
        return run_judge_steps([each.step for each in assignments], self.store)

    def close(self, *, at_once: bool) -> None:
        resident = sys.modules.get("idiomgrid.models.hf.resident")
        if resident:
            resident.release()
