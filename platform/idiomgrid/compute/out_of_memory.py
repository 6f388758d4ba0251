"""Goes on with smaller batches when memory runs out."""

import gc
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch

E = TypeVar("E")
T = TypeVar("T")


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in ("out of memory", "allocate memory"))


class ShrinkingBatches:
    """Remembers the size that fitted."""

    def __init__(self, size: int) -> None:
        self.size = size

    def map(self, work: Callable[[Sequence[E]], T], examples: Sequence[E]) -> Iterator[T]:
        """The work on each batch of the examples, in their order. A call that fails must leave nothing behind."""
        while examples:
            batch = examples[: self.size]
            try:
                result = work(batch)
            except (MemoryError, RuntimeError) as error:
                if len(batch) == 1 or not is_out_of_memory(error):
                    raise
                self.size = len(batch) // 2
            else:
                examples = examples[len(batch) :]
                yield result
                continue
            # Only here has the traceback let go of the failed pass's tensors.
            gc.collect()
            torch.cuda.empty_cache()
