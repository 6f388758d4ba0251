"""DeepSpeed, imported without the parts that take long and that we never use."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def _as_if_missing(module: str) -> Iterator[None]:
    """Importing the module raises ImportError meanwhile, unless it is loaded already."""
    if module in sys.modules:
        yield
        return
    sys.modules[module] = None  # type: ignore[assignment]  # Python's own way of saying so
    try:
        yield
    finally:
        del sys.modules[module]


if not torch.cuda.is_available():
    os.environ["DS_ACCELERATOR"] = "cpu"

# DeepSpeed's autotuner imports MLflow where it can, which is nine tenths of the time that this takes.
with _as_if_missing("mlflow"):
    import deepspeed
    from deepspeed import utils as zero

# Only inference uses this operator, and compiling it takes a minute on each new machine.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False

__all__ = ["deepspeed", "zero"]
