"""Carries out one step as a Ray task."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import ray

from idiomgrid.cluster.resources import Worker, live_nodes, worker_for
from idiomgrid.errors import InputError, StepError
from idiomgrid.spec.training import Resources
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step, carry_out

OUT_OF_MEMORY = (
    "out of memory. Lower training.micro_batch_size or generation.batch_size (neither changes the result), set "
    "training.activation_checkpointing, set precision to bf16, or spread the cell with resources.workers and "
    "training.zero_stage=3"
)


@contextmanager
def as_worker(worker: Worker) -> Iterator[None]:
    """Keeps a step to the resources that it was given, and turns running out of memory into advice."""
    os.environ["OMP_NUM_THREADS"] = str(worker.cpus)
    # Full garbage collections take a quarter of the time that importing torch and its kin does, so make them rare.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    if not worker.gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        from idiomgrid.models.kernels import use_fastest_kernels

        use_fastest_kernels()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(worker.cpus)
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or any(sign in str(error) for sign in ("out of memory", "allocate memory")):
            raise StepError(OUT_OF_MEMORY) from error
        raise


def _work(step: Step, store: Store, worker: Worker) -> None:
    try:
        with as_worker(worker):
            carry_out(step, store)
    finally:
        gc.collect()  # The process may live on, but the step's model must not.


# A process gives its GPU memory back only by ending; without a GPU, reusing it saves importing torch again.
_reusing_process, _in_new_process = ray.remote(_work), ray.remote(max_calls=1)(_work)


def run_task(step: Step, store: Store, resources: Resources) -> None:
    worker = worker_for(resources, live_nodes())
    task = (_in_new_process if worker.gpus else _reusing_process).options(
        name=step.name,
        num_cpus=worker.cpus,
        num_gpus=worker.gpus,
        max_retries=resources.retries,
        scheduling_strategy="DEFAULT",
        # An environment of their own keeps these processes from being used up as Ray Train's actors.
        runtime_env={"env_vars": {"IDIOMGRID_STEP_PROCESS": "1"}},
    )
    try:
        ray.get(task.remote(step, store, worker))
    except ray.exceptions.OutOfMemoryError as error:
        raise StepError(OUT_OF_MEMORY) from error
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InputError | StepError):
            raise error.cause from None
        raise
