"""What the machine can do, and checkpoints for it to work on."""

import os
import time
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

from benchmarks.speed.workload import Workload
from idiomgrid.compute.device import DTYPES, default_device
from idiomgrid.compute.kernels import use_fastest_kernels

_SIDE = 2048


def describe(workload: Workload) -> dict[str, Any]:
    """Among other things, the best rate of a plain matrix product."""
    use_fastest_kernels()
    device = default_device()
    side = 4 * _SIDE if device.type == "cuda" else _SIDE
    matrix = torch.randn(side, side, device=device, dtype=DTYPES[workload.cells()[0].settings.precision])
    seconds = []
    for _ in range(8):
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - started)
    return {
        "device": torch.cuda.get_device_name() if device.type == "cuda" else "cpu",
        "threads": torch.get_num_threads(),
        "load_average": os.getloadavg()[0],
        "matmul_gflops": 2 * side**3 / min(seconds) / 1e9,
    }


def random_checkpoint(workload: Workload) -> str:
    """The model with random weights. Only its configuration and processor are downloaded."""
    cell, folder = workload.cells()[0], workload.scratch / "random"
    checkpoint = cell.model.checkpoint
    config = AutoConfig.from_pretrained(checkpoint.id, **checkpoint.loading)
    torch.manual_seed(0)
    with default_device():
        AutoModelForImageTextToText.from_config(config, dtype=DTYPES[cell.settings.precision]).save_pretrained(folder)
    AutoProcessor.from_pretrained(checkpoint.id, **checkpoint.loading).save_pretrained(folder)
    return str(folder)
