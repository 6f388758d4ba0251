"""What a worker's process does with a step. The process outlives the step, so it starts each from the same state."""

import gc
import os
import pickle
import random
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from idiomgrid.cluster.resources import Worker
from idiomgrid.errors import InputError, StepError
from idiomgrid.store.steps import run_step

OUT_OF_MEMORY = (
    "out of memory. Lower training.micro_batch_size or generation.batch_size, set "
    "training.activation_checkpointing, set precision to bf16, or spread the cell with resources.workers and "
    "training.zero_stage=3"
)


class WorkerError(StepError):
    """A failure after which the process is given no more work: a CUDA error, for one, stays with it."""


class OutOfMemoryError(WorkerError):
    def __init__(self, message: str = OUT_OF_MEMORY) -> None:
        super().__init__(message)


@contextmanager
def as_worker(worker: Worker) -> Iterator[None]:
    """Keeps a step to the resources that it was given, and turns running out of memory into advice."""
    os.environ["OMP_NUM_THREADS"] = str(worker.cpus)
    if not worker.gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # Full garbage collections take a quarter of the time that importing torch and its kin does, so make them rare.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    import numpy as np
    import torch

    from idiomgrid.models.kernels import use_fastest_kernels
    from idiomgrid.models.resident import keeping_a_model

    if worker.gpus and not torch.cuda.is_available():
        raise StepError(
            f"a GPU was reserved on {os.uname().nodename}, but torch {torch.__version__} sees none there. Check the "
            "driver with nvidia-smi and that torch is a CUDA build, or set resources.gpus_per_worker=0 to use the CPU"
        )
    use_fastest_kernels()
    torch.set_num_threads(worker.cpus)
    torch.set_grad_enabled(True)
    torch.set_default_dtype(torch.float32)
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    try:
        with keeping_a_model():
            yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or any(sign in str(error) for sign in ("out of memory", "allocate memory")):
            raise OutOfMemoryError from error
        raise


def work_on(parcel: bytes, worker: Worker, *, publish: bool = True) -> Exception | None:
    """Runs a pickled step on its store, and gives its failure in a form that any process can read."""
    try:
        with as_worker(worker):
            step, store = pickle.loads(parcel)
            run_step(step, store, publish=publish)
    except (InputError, StepError) as error:
        return pickle.loads(pickle.dumps(error))  # Without the traceback, which holds the step's model.
    except Exception:
        return WorkerError(traceback.format_exc())
    finally:
        _free_memory()
    return None


def _free_memory() -> None:
    import torch

    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
