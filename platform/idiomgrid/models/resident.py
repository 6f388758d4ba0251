"""Keeps the last backbone that a worker loaded, for the steps and cells that follow.

It stays in main memory, so a step has the whole GPU, and what a step does to its copy there cannot reach the next.
"""

import copy
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch

P = ParamSpec("P")
M = TypeVar("M", bound="torch.nn.Module")


@dataclass
class _Resident:
    request: object
    model: Any
    fingerprint: list[object]


_resident: _Resident | None = None
_may_lend = False


@contextmanager
def keeping_a_model() -> Iterator[None]:
    """For the length of a step. Only its first load shares the resident's weights, so no two of its models do."""
    global _may_lend
    _may_lend = True
    try:
        yield
    finally:
        _may_lend = False


def release() -> None:
    """At the end of a run, since the process may be a user's notebook."""
    global _resident
    _resident = None


def resident(load: Callable[P, M]) -> Callable[P, M]:
    """Has a loader give new modules around the weights that it last loaded, unless somebody has written into those."""

    @wraps(load)
    def lend(*arguments: P.args, **options: P.kwargs) -> M:
        global _resident, _may_lend
        keep, _may_lend = _may_lend, False
        request = (load, arguments, options)
        if (
            keep
            and _resident
            and (_resident.request, _resident.fingerprint) != (request, _fingerprint(_resident.model))
        ):
            _resident = None
            gc.collect()
        if not (keep and _resident):
            # What a cell draws next must not depend on whether its model had to be loaded.
            with torch.random.fork_rng(devices=[]):
                model = load(*arguments, **options)
            if not keep:
                return model
            _resident = _Resident(request, model, _fingerprint(model))
        shared = {id(old): torch.nn.Parameter(old.data, old.requires_grad) for old in _resident.model.parameters()}
        return copy.deepcopy(_resident.model, shared)

    return lend


def _fingerprint(model: "torch.nn.Module") -> list[object]:
    """A sum of each weight's bits, and its first values: as fast as memory is read, where a hash takes minutes."""
    found: list[object] = []
    for parameter in model.parameters():
        raw = parameter.data.flatten().view(torch.uint8)
        word = torch.int32 if len(raw) % 4 == 0 and raw.storage_offset() % 4 == 0 else torch.uint8
        found.append((raw.view(word).sum(dtype=torch.int32).item(), raw[:64].tolist()))
    return found
