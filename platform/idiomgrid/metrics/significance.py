"""Intervals and tests. Items of one group are not independent, so whole groups are resampled or swapped.

A system's `totals` have the shape [seeds, groups, strata, numbers]. Every draw is seeded, so a report never changes.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import special

from idiomgrid.metrics.base import Array, Metric, ratio

ALPHA = 0.05
RESAMPLES = 2000
EXACT_UP_TO_GROUPS = 12
SWAPS = 2**EXACT_UP_TO_GROUPS


def by_group(statistics: Array, groups: Sequence[str]) -> Array:
    """Sums [seeds, items, ...] within groups, and drops the groups of which nothing was scored."""
    names, places = np.unique(groups, return_inverse=True)
    totals = np.zeros((len(statistics), len(names), *statistics.shape[2:]))
    np.add.at(totals.swapaxes(0, 1), places, statistics.swapaxes(0, 1))
    return totals[:, totals[..., -1].any(axis=(0, 2))]


def pooled(metric: Metric, totals: Array, weights: Array | None = None) -> Array:
    """The mean over seeds of the score; with weights of shape [draws, groups], one for each draw."""
    sums = totals.sum(1) if weights is None else np.tensordot(weights, totals, (1, 1))
    scores = metric.score(np.asarray(sums, dtype=np.float64))
    return ratio(np.nansum(scores, -1), np.isfinite(scores).sum(-1), np.nan)


def interval(metric: Metric, totals: Array, baseline: Array | None = None) -> tuple[float, float] | None:
    """The 95% interval of the score, or of its difference from a baseline on the same groups. None for one group.

    Plain percentiles are too narrow on few groups, so Student's t widens them: the expanded percentile interval.
    """
    groups = totals.shape[1]
    if groups < 2:
        return None
    draws = pooled(metric, totals, _resamples(groups))
    if baseline is not None:
        draws -= pooled(metric, baseline, _resamples(groups))
    tail = special.ndtr(np.sqrt(groups / (groups - 1)) * special.stdtrit(groups - 1, ALPHA / 2))
    low, high = np.quantile(draws[np.isfinite(draws)], [tail, 1 - tail])
    return float(low), float(high)


def paired_test(metric: Metric, first: Array, second: Array) -> float:
    """The two-sided p-value of a permutation test that swaps the systems within groups, their seeds averaged."""
    ours, theirs = first.mean(0), second.mean(0)
    moved = np.tensordot(_swaps(len(ours)), theirs - ours, 1)
    # Rounded, so that a count that cancels out is exactly zero.
    gaps = np.abs(metric.score((ours.sum(0) + moved).round(9)) - metric.score((theirs.sum(0) - moved).round(9)))
    return float(np.mean(gaps >= gaps[0] - 1e-9))


def smallest_p(groups: int) -> float:
    """What the paired test gives when one system wins every group."""
    return max(2.0 ** (1 - groups), 1 / SWAPS)


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def welch(first: Sequence[float], second: Sequence[float]) -> float | None:
    """The two-sided p-value of Welch's test on the seeds' scores. None without two seeds each, or any spread."""
    if min(len(first), len(second)) < 2 or np.ptp(first) + np.ptp(second) < 1e-12:
        return None
    # Written out because importing scipy.stats would take longer than the rest of a report.
    errors = np.array([np.var(scores, ddof=1) / len(scores) for scores in (first, second)])
    freedom = errors.sum() ** 2 / (errors**2 / [len(first) - 1, len(second) - 1]).sum()
    return float(2 * special.stdtr(freedom, -abs(np.mean(first) - np.mean(second)) / np.sqrt(errors.sum())))


@lru_cache(maxsize=16)
def _resamples(groups: int) -> Array:
    return np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), RESAMPLES).astype(float)


@lru_cache(maxsize=2)
def _swaps(groups: int) -> Array:
    """Every way to swap if there are few, or else a sample. The first swaps nothing."""
    if groups <= EXACT_UP_TO_GROUPS:
        return (np.arange(2**groups)[:, None] >> np.arange(groups) & 1).astype(float)
    swaps = np.random.default_rng(0).integers(2, size=(SWAPS, groups), dtype=np.int8).astype(float)
    swaps[0] = 0
    return swaps
