"""Where a worker computes, and in which number format."""

import torch

from idiomgrid.spec.training import Precision

DTYPES: dict[Precision, torch.dtype] = {"fp32": torch.float32, "bf16": torch.bfloat16}


def default_device() -> torch.device:
    """This process's GPU if it has one, or else the CPU."""
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")
