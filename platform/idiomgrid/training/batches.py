"""Which examples each worker sees, and at what learning rate. All of it follows from the seed and the step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from idiomgrid.spec.training import Training

E = TypeVar("E")


def epoch_batches(examples: Sequence[E], batch_size: int, seed: int, epoch: int) -> list[list[E]]:
    order = np.random.default_rng([seed, epoch]).permutation(len(examples))
    return [[examples[i] for i in order[start : start + batch_size]] for start in range(0, len(order), batch_size)]


@dataclass(frozen=True)
class MicroBatch(Generic[E]):
    examples: Sequence[E]
    weight: float
    """0 for a filler, which a worker runs only to keep in step with the others."""


def micro_batches(batch: Sequence[E], size: int, rank: int, workers: int) -> list[MicroBatch[E]]:
    """This worker's share of a batch. Every worker gets equally many, and every example counts once."""
    size = min(size, math.ceil(len(batch) / workers))
    chunks = [batch[start : start + size] for start in range(0, len(batch), size)]
    own = [MicroBatch(chunk, 1.0) for chunk in chunks[rank::workers]]
    return own + [MicroBatch(batch[-1:], 0.0)] * (math.ceil(len(chunks) / workers) - len(own))


def learning_rate(settings: Training, step: int, steps: int) -> float:
    """The rate for a zero-based step. No step has a rate of zero."""
    warmup = math.ceil(settings.warmup * steps)
    if step < warmup:
        return settings.learning_rate * (step + 1) / warmup
    if settings.schedule == "linear":
        return settings.learning_rate * (steps - step) / (steps - warmup)
    return settings.learning_rate
