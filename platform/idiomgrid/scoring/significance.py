"""Intervals and tests. Items of one group are not independent, so whole groups are resampled or swapped.

A system's `totals` have the shape [seeds, groups, strata, numbers]. Every draw is seeded, so a report never changes.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import special

from idiomgrid.scoring.aggregators import Array, ratio
from idiomgrid.scoring.base import Description

ALPHA = 0.05
RESAMPLES = 2000
EXACT_UP_TO_GROUPS = 12
SWAPS = 2**EXACT_UP_TO_GROUPS
MOST_BLOCKS = 2000
"""More groups than this are drawn in random blocks, which are as independent, so that time and memory stay bounded."""


def by_group(statistics: Array, groups: Sequence[str] | np.ndarray) -> Array:
    """Sums [seeds, items, ...] within groups, and drops the groups of which nothing was scored."""
    names, places = np.unique(groups, return_inverse=True)
    totals = np.zeros((len(statistics), len(names), *statistics.shape[2:]))
    np.add.at(totals.swapaxes(0, 1), places, statistics.swapaxes(0, 1))
    return totals[:, totals[..., -1].any(axis=(0, 2))]


def pooled(metric: Description, totals: Array, weights: Array | None = None) -> Array:
    """The mean over seeds of the score; with weights of shape [draws, groups], one for each draw."""
    sums = totals.sum(1) if weights is None else np.tensordot(weights, totals, (1, 1))
    scores = metric.score(np.asarray(sums, dtype=np.float64))
    return ratio(np.nansum(scores, -1), np.isfinite(scores).sum(-1), np.nan)


def interval(metric: Description, totals: Array, baseline: Array | None = None) -> tuple[float, float] | None:
    """The 95% interval of the score, or of its difference from a baseline on the same groups. None for one group.

    Plain percentiles are too narrow on few groups, so Student's t widens them: the expanded percentile interval.
    Resampling a few yes-or-no scores often shows no spread at all, so those get intervals made for proportions.
    """
    if totals.shape[1] < 2:
        return None
    if baseline is None and is_proportion(metric, totals):
        return _clopper_pearson(totals)
    if baseline is not None and is_proportion(metric, totals) and is_proportion(metric, baseline):
        return _bonett_price(totals, baseline)
    groups = min(totals.shape[1], MOST_BLOCKS)
    draws = pooled(metric, _blocks(totals), _resamples(groups))
    if baseline is not None:
        draws -= pooled(metric, _blocks(baseline), _resamples(groups))
    tail = special.ndtr(np.sqrt(groups / (groups - 1)) * special.stdtrit(groups - 1, ALPHA / 2))
    low, high = np.quantile(draws[np.isfinite(draws)], [tail, 1 - tail])
    return float(low), float(high)


def is_proportion(metric: Description, totals: Array) -> bool:
    """Whether the score is the share of items that got a yes."""
    if metric.aggregator != "mean" or totals.shape[-1] != 2 or (metric.range[1] or 1) != 1 or metric.range[0]:
        return False
    yes, items = totals[..., 0], totals[..., 1]
    return bool(np.all((yes == yes.round()) & (yes >= 0) & (yes <= items)))


def _influences(totals: Array) -> tuple[float, Array]:
    """A proportion, and each group's pull on it. The squares of the pulls add up to its variance."""
    yes, items = totals[..., 0], totals[..., 1]
    counts = items.sum(1, keepdims=True)
    shares, weights = ratio(yes.sum(1, keepdims=True), counts), ratio(np.ones_like(counts), counts)
    terms = (counts > 0).sum()
    return float(shares.sum() / terms), ((yes - shares * items) * weights).sum((0, 2)) / terms


def _sizes(totals: Array) -> tuple[float, float]:
    """The number of items, and by how much having only so many groups widens an interval."""
    items, groups = float(totals[..., 1].sum(2).max(0).sum()), totals.shape[1]
    return items, float(special.stdtrit(groups - 1, ALPHA / 2) / special.stdtrit(items - 1, ALPHA / 2))


def _clopper_pearson(totals: Array) -> tuple[float, float]:
    """At the effective number of items, after Korn and Graubard. On independent items it is the exact interval."""
    (share, pulls), (items, widening) = _influences(totals), _sizes(totals)
    variance = float((pulls**2).sum()) * widening**2
    effective = min(items, share * (1 - share) / variance) if variance > 1e-18 else totals.shape[1]
    yes, no = share * effective, (1 - share) * effective
    low = special.betaincinv(yes, no + 1, ALPHA / 2) if share > 0 else 0
    high = special.betaincinv(yes + 1, no, 1 - ALPHA / 2) if share < 1 else 1
    return float(low), float(high)


def _bonett_price(first: Array, second: Array) -> tuple[float, float]:
    """Wald's interval of a paired difference, with one more item that each system alone gets right."""
    (ours, our_pulls), (theirs, their_pulls) = _influences(first), _influences(second)
    (items, widening), gap = _sizes(first), ours - theirs
    centre = gap * items / (items + 2)
    squares = items**2 * ((our_pulls - their_pulls) ** 2).sum() + items * gap**2 + 2 - (items + 2) * centre**2
    reach = special.ndtri(1 - ALPHA / 2) * widening * np.sqrt(squares) / (items + 2)
    return float(max(-1, min(gap, centre - reach))), float(min(1, max(gap, centre + reach)))


def paired_test(metric: Description, first: Array, second: Array) -> float:
    """The two-sided p-value of a permutation test that swaps the systems within groups, their seeds averaged."""
    ours, theirs = _blocks(first).mean(0), _blocks(second).mean(0)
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
    """The two-sided p-value of Welch's test on the seeds' scores. None without two seeds each, or any spread.

    Against a score that no seed changes, given twice, it is the one-sample t-test.
    """
    if min(len(first), len(second)) < 2 or np.ptp(first) + np.ptp(second) < 1e-12:
        return None
    # Written out because importing scipy.stats would take longer than the rest of a report.
    errors = np.array([np.var(scores, ddof=1) / len(scores) for scores in (first, second)])
    freedom = errors.sum() ** 2 / (errors**2 / [len(first) - 1, len(second) - 1]).sum()
    return float(2 * special.stdtr(freedom, -abs(np.mean(first) - np.mean(second)) / np.sqrt(errors.sum())))


def _blocks(totals: Array) -> Array:
    groups = totals.shape[1]
    if groups <= MOST_BLOCKS:
        return totals
    shuffled = totals[:, np.random.default_rng(0).permutation(groups)]
    return np.add.reduceat(shuffled, np.arange(MOST_BLOCKS) * groups // MOST_BLOCKS, axis=1)


@lru_cache(maxsize=4)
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
