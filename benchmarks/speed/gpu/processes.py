"""Runs a part of the benchmark in a process of its own."""

import json
import multiprocessing
import os
import pkgutil
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any


def _in_this_process(work: str, *arguments: Any) -> Any:
    from idiomgrid.compute.kernels import use_fastest_kernels

    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Libraries print, and the last line must be ours.
    use_fastest_kernels()
    found = pkgutil.resolve_name(f"benchmarks.speed.gpu.{work}")(*arguments)
    return json.loads(json.dumps(found, default=str))


def alone(work: str, *arguments: Any) -> Any:
    """In a new process, which has the whole GPU. Liger, as TRL applies it, also changes transformers' classes."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_in_this_process, work, *arguments).result()
