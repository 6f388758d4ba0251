"""Keeps the last backbone that a worker loaded, for the steps and cells that follow.

Each step gets new modules around the same weights, so what it does to its model cannot reach the next step. The
weights stay on the worker's GPU if they leave most of it free, since moving 7 billion of them takes seconds.
"""

import copy
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch
from torch import nn

P = ParamSpec("P")
M = TypeVar("M", bound=nn.Module)

# The rest is for the steps that run another model meanwhile, such as an encoder or a metric's.
_MOST_OF_A_GPU = 1 / 3


@dataclass
class _Resident:
    request: object
    model: Any
    fingerprint: list[object]
    was_lent: bool = False
    """To the step that is running, or that ran last."""


_resident: _Resident | None = None
_may_lend = False
_gpu_share = 0.0


@contextmanager
def keeping_a_model(gpu_share: float = 0.0) -> Iterator[None]:
    """For the length of a step. Only its first load shares the resident's weights, so no two of its models do.

    `gpu_share` is how much of a GPU the worker has for a whole model. With none, the weights stay in main memory.
    """
    global _may_lend, _gpu_share
    _may_lend, _gpu_share = True, gpu_share
    if _resident:
        _resident.was_lent = False
    try:
        yield
    finally:
        _may_lend = False


def release() -> None:
    """At the end of a run, since the process may be a user's notebook."""
    global _resident
    _resident = None
    gc.collect()
    torch.cuda.empty_cache()


def was_in_the_way() -> bool:
    """Whether the resident held GPU memory during a step that did not use it."""
    return _resident is not None and not _resident.was_lent and next(_resident.model.parameters()).is_cuda


def resident(load: Callable[P, M]) -> Callable[P, M]:
    """Has a loader give new modules around the weights that it last loaded, unless somebody has written into those."""

    @wraps(load)
    def lend(*arguments: P.args, **options: P.kwargs) -> M:
        global _resident, _may_lend
        is_first_load, _may_lend = _may_lend, False
        request = (load, arguments, options)

        def fresh() -> M:
            # What a cell draws next must not depend on whether its model had to be loaded.
            with torch.random.fork_rng(devices=[]):
                return load(*arguments, **options)

        if not is_first_load:
            return fresh()
        if _resident and (_resident.request != request or _resident.fingerprint != _fingerprint(_resident.model)):
            release()
        if _resident is None:
            model = _placed(fresh())
            _resident = _Resident(request, model, _fingerprint(model))
        _resident.was_lent = True
        shared = {id(old): nn.Parameter(old.data, old.requires_grad) for old in _resident.model.parameters()}
        return copy.deepcopy(_resident.model, shared)

    return lend


def _placed(model: M) -> M:
    if not _gpu_share:
        return model
    room = _MOST_OF_A_GPU * _gpu_share * torch.cuda.get_device_properties().total_memory
    size = sum(parameter.nbytes for parameter in model.parameters())
    return model.cuda() if size <= room else model


def _fingerprint(model: nn.Module) -> list[object]:
    """A sum of each weight's bits, and its first values: as fast as memory is read, where a hash takes minutes."""
    found: list[object] = []
    for parameter in model.parameters():
        raw = parameter.data.flatten().view(torch.uint8)
        word = torch.int32 if len(raw) % 4 == 0 and raw.storage_offset() % 4 == 0 else torch.uint8
        found.append((raw.view(word).sum(dtype=torch.int32).item(), raw[:64].tolist()))
    return found
