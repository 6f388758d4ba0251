"""Prepares inputs on several cores, ahead of the model that reads them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

import torch

E = TypeVar("E")
T = TypeVar("T")

# More threads only compete for Python's lock with the one that feeds the GPU.
_MOST_THREADS = 6
_MOST_WAITING = 64


def map_ahead(prepare: Callable[[E], T], items: Iterable[E]) -> Iterator[T]:
    """As `map`. Where a GPU does the model's work, threads on the idle cores run a bounded way ahead of the caller.

    Threads suffice, since decoding, resizing and tokenising all release Python's lock.
    """
    cores = _idle_cores()
    if not cores:
        yield from map(prepare, items)
        return
    waiting: deque[Future[T]] = deque()
    with ThreadPoolExecutor(min(_MOST_THREADS, cores)) as threads:
        for count, item in enumerate(items):
            waiting.append(threads.submit(prepare, item))
            if count == 0:
                # Libraries import and configure themselves on first use, which is not safe in several threads.
                wait(waiting)
            if len(waiting) > _MOST_WAITING:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _idle_cores() -> int:
    """Without a GPU the model itself uses all of this worker's."""
    return torch.get_num_threads() if torch.cuda.is_available() else 0
