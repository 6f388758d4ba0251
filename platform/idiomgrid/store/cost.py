"""What a step cost."""

import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

ADDED_UP = {"seconds", "gpu_hours"}


def _gpu() -> Any:
    """torch.cuda, if this process uses it. A step that needs no torch must not import it for this."""
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def gpu_count() -> int:
    return 1 if _gpu() else 0


def peak_memory_bytes() -> int:
    """The most memory that was used: the GPU's where one is in use, or else this process's."""
    gpu = _gpu()
    if gpu:
        return gpu.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@contextmanager
def measured(*, on_worker: bool) -> Iterator[dict[str, float]]:
    """Fills the dictionary as the block ends. The driver's memory is shared by many steps, so it is left out."""
    if on_worker:
        # Linux can forget the peak that an earlier step left in a reused process.
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
        if gpu_count():
            _gpu().reset_peak_memory_stats()
    cost: dict[str, float] = {}
    started = time.perf_counter()
    yield cost
    cost["seconds"] = time.perf_counter() - started
    if on_worker:
        cost["gpu_hours"] = gpu_count() * cost["seconds"] / 3600
        cost["peak_memory_bytes"] = peak_memory_bytes()
