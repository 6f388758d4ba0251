"""Where the benchmark keeps its models and data, and how large they are."""

import time
from dataclasses import dataclass
from pathlib import Path

QWEN = "Qwen/Qwen2.5-VL-7B-Instruct"


@dataclass(frozen=True)
class Workspace:
    folder: Path
    small: bool
    """Tiny models and few items, which a CPU can run."""
    families: tuple[str, ...]
    """Whose training steps are timed."""
    suite: Path | None = None
    """A copy of the suite's data. Without it, questions in Fig-QA's layout are made up."""

    def sized(self, full: int, small: int) -> int:
        return small if self.small else full


def now() -> float:
    """In seconds, once the GPU has done all that was launched."""
    import torch

    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()
