"""What a worker's process does with a step. The process outlives the step, so it starts each from the same state."""

import gc
import os
import pickle
import random
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from idiomgrid.cluster.resources import Placement
from idiomgrid.errors import InputError, StepError
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step, run_step

# For torch's large tensors and for malloc: page faults take a fifth of a CPU training step otherwise.
HUGE_PAGES = {"THP_MEM_ALLOC_ENABLE": "1", "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
OUT_OF_MEMORY = (
    "out of memory. Set quantization to nf4, precision to bf16 or training.activation_checkpointing, lower "
    "training.micro_batch_size or generation.batch_size, or spread the cell with resources.workers and "
    "training.zero_stage=3"
)


class WorkerError(StepError):
    """A failure after which the process is given no more work: a CUDA error, for one, stays with it."""


class LostWorkerError(WorkerError):
    """A process or its node has gone, so the step is worth another try."""


class OutOfMemoryError(WorkerError):
    def __init__(self, message: str = OUT_OF_MEMORY) -> None:
        super().__init__(message)


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Sets environment variables, and then puts back what was there."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def confine(placement: Placement) -> None:
    """Keeps a Ray worker to what it has reserved. Libraries read these variables as they load."""
    os.environ["OMP_NUM_THREADS"] = str(placement.cpus)
    if not placement.gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


@contextmanager
def using_torch(placement: Placement) -> Iterator[None]:
    """Sets torch up for one step, and then puts its state back, since the process may be a user's notebook."""
    with ExitStack() as undo:
        undo.callback(gc.set_threshold, *gc.get_threshold())
        # Full garbage collections take a quarter of the time that importing torch and its kin does.
        gc.set_threshold(*gc.get_threshold()[:2], 1000)
        import numpy as np
        import torch

        from idiomgrid.compute.kernels import use_fastest_kernels
        from idiomgrid.models.hf.resident import keeping_a_model

        if placement.gpus and not torch.cuda.is_available():
            raise StepError(
                f"a GPU was reserved on {os.uname().nodename}, but torch {torch.__version__} sees none there. Check "
                "nvidia-smi and that torch is a CUDA build, or set resources.gpus_per_worker=0 to use the CPU"
            )
        use_fastest_kernels()
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        torch.set_num_threads(placement.cpus)
        torch.set_default_dtype(torch.float32)
        if 0 < placement.gpus < 1:
            # Batches are halved until they fit, which must not take the memory of the others on this GPU.
            torch.cuda.set_per_process_memory_fraction(placement.gpus)
        # Several workers may shard a model between them, so none keeps all of it on its GPU.
        gpu_share = placement.gpus if placement.workers == 1 else 0.0
        with torch.random.fork_rng(devices=[]), torch.enable_grad(), keeping_a_model(gpu_share):
            for seed in (random.seed, np.random.seed, torch.manual_seed):
                seed(0)
            yield


def work_on(work: bytes | tuple[Step, Store], placement: Placement, *, publish: bool = True) -> Exception | None:
    """Runs a step, and gives its failure in a form that any process can read.

    Ray's workers get it pickled, so that a plug-in which fails to load there fails only its step.
    """
    failure = _attempt(work, placement, publish)
    if isinstance(failure, OutOfMemoryError):
        from idiomgrid.models.hf import resident

        if resident.was_in_the_way():
            resident.release()
            failure = _attempt(work, placement, publish)
    return failure


def _attempt(work: bytes | tuple[Step, Store], placement: Placement, publish: bool) -> Exception | None:
    try:
        step, store = pickle.loads(work) if isinstance(work, bytes) else work
        with using_torch(placement) if step.uses_torch else nullcontext():
            run_step(step, store, publish=publish)
    except (InputError, StepError) as error:
        return pickle.loads(pickle.dumps(error))  # Without the traceback, which holds the step's model.
    except Exception as error:
        from idiomgrid.compute.out_of_memory import is_out_of_memory

        return OutOfMemoryError() if is_out_of_memory(error) else WorkerError(traceback.format_exc())
    finally:
        gc.collect()
        torch = sys.modules.get("torch")
        if torch and torch.cuda.is_initialized():
            torch.cuda.empty_cache()
    return None
