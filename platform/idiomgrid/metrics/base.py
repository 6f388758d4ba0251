"""A metric is per-item statistics that add up, and an aggregator of their totals.

So one bootstrap and one paired test serve every metric, corpus BLEU too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

Statistics = list[float] | None
"""One item's numbers. None: missing, as when a verdict failed. Empty: the item lacks the metric's inputs."""

Aggregator = Callable[[Array], Array]
"""Totals to a score, along the last axis, whose final entry is the count of scored items."""


def ratio(numerator: Array, denominator: Array, otherwise: float = 0.0) -> Array:
    return np.divide(numerator, denominator, out=np.full(np.shape(numerator), otherwise), where=denominator > 0)


def mean(totals: Array) -> Array:
    return ratio(totals[..., 0], totals[..., -1])


@dataclass(frozen=True)
class Metric:
    label: str
    aggregate: Aggregator = mean
    decimals: int = 3
    judged: bool = False
    """Rests on verdicts, which can fail."""

    def score(self, totals: Array) -> Array:
        """From totals of shape [..., strata, numbers], the mean over the strata that have items; NaN if none has."""
        present = totals[..., -1] > 0
        return ratio((self.aggregate(totals) * present).sum(-1), present.sum(-1), np.nan)

    def value(self, statistics: Sequence[Statistics], strata: Sequence[str] | None = None) -> float:
        return float(self.score(as_array(statistics, strata).sum(0))) if any(statistics) else float("nan")


def as_array(statistics: Sequence[Statistics], strata: Sequence[str] | None = None) -> Array:
    """Shape [items, strata, numbers + 1]. An item fills only its own stratum, and an unscored one none."""
    places = np.unique(strata, return_inverse=True)[1] if strata else np.zeros(len(statistics), dtype=int)
    width = max(len(numbers or ()) for numbers in statistics)
    array = np.zeros((len(statistics), places.max() + 1, width + 1))
    if scored := [index for index, numbers in enumerate(statistics) if numbers]:
        array[scored, places[scored]] = [[*numbers, 1.0] for numbers in statistics if numbers]
    return array


def coverage(statistics: Sequence[Statistics]) -> float:
    """The share that was scored, of the items that have the metric's inputs."""
    applicable = [numbers for numbers in statistics if numbers != []]
    return sum(numbers is not None for numbers in applicable) / max(len(applicable), 1)
