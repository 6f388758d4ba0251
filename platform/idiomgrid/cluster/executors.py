"""Ray actors that run one step after another, so that processes, imports and the backbone are paid for once."""

import random
import threading
from collections.abc import Sequence
from queue import SimpleQueue
from typing import Any

import ray
from ray import cloudpickle

from idiomgrid.cluster.connection import on_node, working_nodes
from idiomgrid.cluster.local import Outcome
from idiomgrid.cluster.resources import Placement
from idiomgrid.cluster.workers import LostWorkerError, WorkerError, confine, work_on
from idiomgrid.errors import InputError, StepError
from idiomgrid.store.artifacts import Store
from idiomgrid.store.files import Files
from idiomgrid.store.steps import Step


@ray.remote
class StepWorker:
    """Holds one worker's resources, where there is nothing to train."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        confine(placement)

    def ready(self) -> None:
        pass

    def run(self, work: bytes) -> Exception | None:
        return work_on(work, self._placement)


@ray.remote(num_cpus=0)
class TrainJob:
    """Runs a Ray Train job, whose workers cannot be called from outside: they come here for their steps."""

    def __init__(self, placement: Placement, files: Files, uses_torch: bool) -> None:
        self._queues: list[SimpleQueue[bytes | None]] = [SimpleQueue() for _ in range(placement.workers)]
        self._reports: SimpleQueue[Exception | None] = SimpleQueue()
        this = ray.get_runtime_context().current_actor
        self._job = threading.Thread(target=self._fit, args=(this, placement, files, uses_torch), daemon=True)
        self._job.start()

    def _fit(self, this: Any, placement: Placement, files: Files, uses_torch: bool) -> None:
        try:
            from idiomgrid.cluster.train import run_train_job

            run_train_job(this, placement, files, uses_torch)
        except Exception as error:
            self._reports.put(error if isinstance(error, InputError | StepError) else LostWorkerError(str(error)))

    def next_step(self, rank: int, error: Exception | None) -> bytes | None:
        self._reports.put(error)
        return self._queues[rank].get()

    def ready(self) -> Exception | None:
        """Waits until every worker asks for a step, or one fails."""
        return next(filter(None, (self._reports.get() for _ in self._queues)), None)

    def run(self, work: bytes) -> Exception | None:
        for queue in self._queues:
            queue.put(work)
        return self.ready()

    def close(self) -> None:
        for queue in self._queues:
            queue.put(None)
        self._job.join()


class Executor:
    """The driver's end of either actor."""

    def __init__(self, placement: Placement, store: Store, steps: Sequence[Step]) -> None:
        """`steps` are those that it may be given."""
        self.placement, self._store = placement, store
        self._trains = any(step.runs_on == "trainers" for step in steps)
        if self._trains:
            job = TrainJob.options(scheduling_strategy=on_node(), max_concurrency=placement.workers + 2)  # type: ignore[attr-defined]
            self._actor = job.remote(placement, store.files, any(step.uses_torch for step in steps))
        else:
            wanted = {"num_cpus": placement.cpus, "num_gpus": placement.gpus, "scheduling_strategy": "DEFAULT"}
            self._actor = StepWorker.options(**wanted).remote(placement)  # type: ignore[attr-defined]
        self.model: str | None = None
        """Whose backbone it holds. None until its first step."""
        self.outcome: Outcome | None = self._actor.ready.remote().future()
        """Of its start, or of its step. None while it is idle."""

    @property
    def has_started(self) -> bool:
        return self.model is not None or self.outcome is None

    def run(self, step: Step, model: str) -> Outcome:
        outcome = self._actor.run.remote(cloudpickle.dumps((step, self._store))).future()
        self.outcome, self.model = outcome, model or self.model or ""
        return outcome

    def close(self) -> list[Outcome]:
        """Gives what to wait for. A Train job that is killed leaves its resources reserved, so it is asked to end."""
        if self._trains:
            return [self._actor.close.remote().future()]
        self.kill()
        return []

    def kill(self) -> None:
        ray.kill(self._actor)


# An environment of its own keeps a process that has hidden the GPUs from becoming a GPU's worker.
@ray.remote(num_cpus=0, max_retries=0, runtime_env={"env_vars": {"IDIOMGRID_CPU_STEP": "1"}})
def _cpu_step(work: bytes) -> Exception | None:
    placement = Placement(cpus=1, gpus=0)
    confine(placement)
    return work_on(work, placement)


def run_without_gpu(step: Step, store: Store) -> Outcome:
    """It reserves no core: the GPUs' workers have reserved them all, and use few."""
    node = on_node(random.choice([*working_nodes()] or [None]), soft=True)
    return _cpu_step.options(name=step.name, scheduling_strategy=node).remote(cloudpickle.dumps((step, store))).future()


def failure_of(outcome: Outcome) -> Exception | None:
    try:
        return outcome.result()
    except ray.exceptions.RayTaskError as error:
        return WorkerError(str(error))
    except ray.exceptions.RayError as error:
        return LostWorkerError(str(error))
