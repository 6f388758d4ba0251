"""Ray actors that run one step after another, so that processes, imports and the backbone are paid for once."""

import threading
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

import ray
from ray import cloudpickle
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from idiomgrid.cluster.resources import Shape, Worker
from idiomgrid.cluster.workers import OutOfMemoryError, WorkerError, work_on
from idiomgrid.errors import InputError, StepError
from idiomgrid.store.artifacts import Store
from idiomgrid.store.files import Files
from idiomgrid.store.steps import Step

Outcome = Future[Exception | None]


class LostWorkerError(WorkerError):
    """A process or its node has gone, so the step is worth another try."""


@ray.remote
class StepWorker:
    """Holds one worker's resources, where there is nothing to train."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def ready(self) -> None:
        pass

    def run(self, parcel: bytes) -> Exception | None:
        return work_on(parcel, self._worker)


@ray.remote(num_cpus=0)
class TrainJob:
    """Runs a Ray Train job, whose workers cannot be called from outside: they come here for their steps."""

    def __init__(self, shape: Shape, files: Files) -> None:
        self._parcels: list[SimpleQueue[bytes | None]] = [SimpleQueue() for _ in range(shape.workers)]
        self._reports: SimpleQueue[Exception | None] = SimpleQueue()
        this = ray.get_runtime_context().current_actor
        self._job = threading.Thread(target=self._fit, args=(this, shape, files), daemon=True)
        self._job.start()

    def _fit(self, this: Any, shape: Shape, files: Files) -> None:
        try:
            from idiomgrid.cluster.train import run_train_job

            run_train_job(this, shape, files)
        except Exception as error:
            self._reports.put(error if isinstance(error, InputError | StepError) else LostWorkerError(str(error)))

    def next_step(self, rank: int, error: Exception | None) -> bytes | None:
        self._reports.put(error)
        return self._parcels[rank].get()

    def ready(self) -> Exception | None:
        """Waits until every worker asks for a step, or one fails."""
        return next(filter(None, (self._reports.get() for _ in self._parcels)), None)

    def run(self, parcel: bytes) -> Exception | None:
        for parcels in self._parcels:
            parcels.put(parcel)
        return self.ready()

    def close(self) -> None:
        for parcels in self._parcels:
            parcels.put(None)
        self._job.join()


class Executor:
    """The driver's end of either actor."""

    def __init__(self, shape: Shape, store: Store, *, trains: bool) -> None:
        self.shape, self._store, self._trains = shape, store, trains
        self.model: str | None = None
        """Whose step it ran last."""
        self.is_idle = False
        if trains:
            here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
            job = TrainJob.options(scheduling_strategy=here, max_concurrency=shape.workers + 2)  # type: ignore[attr-defined]
            self._actor = job.remote(shape, store.files)
        else:
            wanted = {"num_cpus": shape.worker.cpus, "num_gpus": shape.worker.gpus, "scheduling_strategy": "DEFAULT"}
            self._actor = StepWorker.options(**wanted).remote(shape.worker)  # type: ignore[attr-defined]

    def ready(self) -> Outcome:
        return self._actor.ready.remote().future()

    def run(self, step: Step) -> Outcome:
        return self._actor.run.remote(cloudpickle.dumps((step, self._store))).future()

    def close(self) -> Future[None]:
        """Done when its resources are free. A Train job that is killed leaves them reserved, so it is asked to end."""
        if self._trains:
            return self._actor.close.remote().future()
        self.kill()
        closed: Future[None] = Future()
        closed.set_result(None)
        return closed

    def kill(self) -> None:
        ray.kill(self._actor)


@ray.remote(num_cpus=0, max_retries=0)
def _cpu_step(parcel: bytes) -> Exception | None:
    return work_on(parcel, Worker(cpus=1, gpus=0))


def run_without_gpu(step: Step, store: Store, node: str) -> Outcome:
    """It reserves no core: the GPUs' workers have reserved them all, and use few."""
    task = _cpu_step.options(
        name=step.name,
        scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True),
        # An environment of its own keeps a process that has hidden the GPUs from becoming a GPU's worker.
        runtime_env={"env_vars": {"IDIOMGRID_CPU_STEP": "1"}},
    )
    return task.remote(cloudpickle.dumps((step, store))).future()


def failure_of(outcome: Outcome) -> Exception | None:
    try:
        return outcome.result()
    except ray.exceptions.RayTaskError as error:
        return WorkerError(str(error))
    except ray.exceptions.RayError as error:
        return LostWorkerError(str(error))


def explained(error: Exception) -> Exception:
    """Ray kills a worker that would exhaust its node's memory."""
    return OutOfMemoryError() if isinstance(error, LostWorkerError) and "low on memory" in str(error) else error
