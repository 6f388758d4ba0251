"""Intervals and tests. Items of one group are not independent, so whole groups are left out or swapped.

A system's `totals` have the shape [seeds, groups, strata, numbers]. Every draw is seeded, so a report never changes.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from idiomgrid.api.metrics.aggregators import Array, ratio
from idiomgrid.api.metrics.base import Description

Interval = tuple[float, float]

ALPHA = 0.05
EXACT_UP_TO_GROUPS = 12
SWAPS = 2**EXACT_UP_TO_GROUPS
MOST_BLOCKS = 2000
"""More groups than this are swapped in random blocks, which are as independent, to bound time and memory."""
FINEST_DRAWN_P = 0.001
"""A smaller p rests on too few of the draws, so it is also bounded by a formula."""


def by_group(statistics: Array, groups: Sequence[str] | np.ndarray) -> Array:
    """Sums [seeds, items, ...] within groups, and drops the groups of which nothing was scored."""
    names, places = np.unique(groups, return_inverse=True)
    totals = np.zeros((len(statistics), len(names), *statistics.shape[2:]))
    np.add.at(totals.swapaxes(0, 1), places, statistics.swapaxes(0, 1))
    return totals[:, totals[..., -1].any(axis=(0, 2))]


def pooled(metric: Description, totals: Array) -> float:
    """The mean over seeds of the score."""
    return float(_mean_of_seeds(metric, totals.sum(1)))


def _mean_of_seeds(metric: Description, sums: Array) -> Array:
    scores = metric.score(sums)
    return ratio(np.nansum(scores, 0), np.isfinite(scores).sum(0), np.nan)


def group_scores(metric: Description, totals: Array) -> Array:
    """Each group's own score, centred on the whole's. The jackknife gives corpus scores and uneven groups one too."""
    without = _mean_of_seeds(metric, (totals.sum(1, keepdims=True) - totals).round(9))
    return pooled(metric, totals) + (len(without) - 1) * (without.mean() - without)


def interval(metric: Description, totals: Array) -> Interval | None:
    """The score's 95% interval. Its kind depends on the metric alone. None where nothing can be said."""
    return mean_interval(metric, group_scores(metric, totals)) if totals.shape[1] > 1 else None


def interval_method(metric: Description) -> str:
    """The name of the kind of interval that this metric gets."""
    return f"{'Gaffke' if _ends(metric) else 'Student t'}, over independent groups of items"


def mean_interval(metric: Description, scores: Array) -> Interval | None:
    ends = _ends(metric)
    if ends:
        return _within(
            ends, scores.mean(), _gaffke(scores, ends[0], ALPHA / 2), _gaffke(scores, ends[1], 1 - ALPHA / 2)
        )
    # Scores that are all alike show nothing of how far another could be.
    return _within(metric.range, scores.mean(), *_student(scores)) if np.ptp(scores) > 1e-9 else None


def difference_interval(metric: Description, first: Array, second: Array) -> Interval | None:
    """Of first less second, with two more groups that each system wins by as much as the scores show to be possible.

    On yes-or-no scores this is Bonett and Price's adjustment.
    """
    if first.shape[1] < 2:
        return None
    gaps = group_gaps(metric, first, second)
    if np.abs(gaps).max() <= 1e-9:
        return None
    return _within(_gap_limits(metric), gaps[:-2].mean(), *_student(gaps))


def group_gaps(metric: Description, first: Array, second: Array) -> Array:
    """First less second in each group, and then in the two groups that `difference_interval` adds."""
    ours, theirs = group_scores(metric, first), group_scores(metric, second)
    gaps = ours - theirs
    largest = np.abs(gaps).max()
    ends = _ends(metric)
    if ends:
        largest = min(round(max(ours.max(), theirs.max()) - ends[0], 9) or np.inf, ends[1] - ends[0])
    return np.append(gaps, [largest, -largest])


class PartGap(NamedTuple):
    gap: float
    bounds: Interval
    p: float
    groups: int
    """Of the smaller part."""


def between_parts(
    metric: Description, statistics: Array, groups: np.ndarray, first: np.ndarray, second: np.ndarray
) -> PartGap | None:
    """One system's score on the items at the places `first`, less its score on those at `second`, by Welch's test.

    A bounded metric gets one more group at each end of its range in each part, which on yes-or-no scores is Agresti
    and Caffo's adjustment. A group that has items in both parts counts in their covariance. `statistics` have the
    shape [seeds, items, strata, numbers]. None if a part has fewer than two groups, or no score varies.
    """
    scored = np.asarray(statistics[..., -1].any(axis=(0, 2)))
    names, values, centres, deviations = [], [], [], []
    for places in (first[scored[first]], second[scored[second]]):
        names.append(np.unique(groups[places]))
        if len(names[-1]) < 2:
            return None
        scores = group_scores(metric, by_group(statistics[:, places], groups[places]))
        values.append(scores.mean())
        scores = np.append(scores, _ends(metric) or ())
        centres.append(scores.mean())
        deviations.append((scores - scores.mean()) / np.sqrt(len(scores) * (len(scores) - 1)))
    _, ours, theirs = np.intersect1d(names[0], names[1], return_indices=True)
    variances = np.array([np.square(one).sum() for one in deviations])
    variance = variances.sum() - 2 * deviations[0][ours] @ deviations[1][theirs]
    if variance < 1e-18:
        return None
    freedom = variances.sum() ** 2 / (variances**2 / [len(one) - 1 for one in deviations]).sum()
    gap, centre, error = float(values[0] - values[1]), centres[0] - centres[1], np.sqrt(variance)
    reach = special.stdtrit(freedom, 1 - ALPHA / 2) * error
    bounds = _within(_gap_limits(metric), gap, centre - reach, centre + reach)
    return PartGap(gap, bounds, float(2 * special.stdtr(freedom, -abs(centre) / error)), min(map(len, names)))


def _gap_limits(metric: Description) -> Interval:
    ends = _ends(metric)
    return (ends[0] - ends[1], ends[1] - ends[0]) if ends else (-np.inf, np.inf)


def _ends(metric: Description) -> Interval | None:
    """Of the range, if items' scores may well lie there."""
    low, high = metric.range
    return None if low is None or high is None or metric.smooth else (low, high)


def _student(scores: Array) -> Interval:
    reach = special.stdtrit(len(scores) - 1, 1 - ALPHA / 2) * np.sqrt(scores.var(ddof=1) / len(scores))
    return scores.mean() - reach, scores.mean() + reach


def _gaffke(scores: Array, end: float, tail: float) -> float:
    """Gaffke's bound on a mean: its quantile under Dirichlet weights, with one more score at that end of the range.

    It is taken from the beta distribution with the same moments. On yes-or-no scores that is Clopper and Pearson's.
    """
    points = np.append(scores, end)
    span = np.ptp(points)
    if span < 1e-9:
        return end
    shares = (points - points.min()) / span
    mean = shares.mean()
    size = mean * (1 - mean) * (len(shares) + 1) / shares.var() - 1
    return points.min() + span * special.betaincinv(mean * size, (1 - mean) * size, tail)


def _within(limits: tuple[float | None, float | None], value: float, low: float, high: float) -> Interval:
    low, high = np.clip([low, high], *limits)
    return round(float(min(low, value)), 12), round(float(max(high, value)), 12)


def reconciled(bounds: Interval | None, null: float, p: float) -> tuple[Interval | None, bool]:
    """An interval that agrees with its test, and whether both reject `null`.

    Where only the interval would, it is widened to reach `null`, which cannot lower its coverage.
    """
    if bounds is None:
        return None, p < ALPHA
    if p >= ALPHA:
        return (min(bounds[0], null), max(bounds[1], null)), False
    return bounds, not bounds[0] <= null <= bounds[1]


def sum_interval(values: Sequence[float], bounds: Sequence[Interval | None]) -> Interval | None:
    """Of a sum of independent estimates, from their own intervals: Zou and Donner's method."""
    if None in bounds:
        return None
    below, above = np.linalg.norm(np.array(bounds) - np.array(values)[:, None], axis=0)
    return float(sum(values) - below), float(sum(values) + above)


class SwappedGaps(NamedTuple):
    """What a permutation test finds when it swaps two systems' results within the groups of one test set."""

    gaps: Array
    """First less second: as they are, and then under each way of swapping."""
    shares: Array
    """What each group adds to the gap. Swapping a group turns the sign of its share."""

    def divided(self, unit: float) -> "SwappedGaps":
        return SwappedGaps(self.gaps / unit, self.shares / unit)


def paired_test(metric: Description, first: Array, second: Array) -> float:
    """The two-sided p-value of a permutation test that swaps the systems within groups, their seeds averaged."""
    return _p_value(swapped_gaps(metric, first, second))


def stratified_test(sets: Sequence[SwappedGaps]) -> float:
    """The p-value of the paired test of a sum over test sets."""
    if len(sets) == 1:
        return _p_value(sets[0])
    random = np.random.default_rng(0)
    drawn = [np.append(one.gaps[0], random.permutation(np.resize(one.gaps, SWAPS))[1:]) for one in sets]
    return _p_value(SwappedGaps(np.sum(drawn, 0), np.concatenate([one.shares for one in sets])))


def swapped_gaps(metric: Description, first: Array, second: Array) -> SwappedGaps:
    ours, theirs = _blocks(first).mean(0), _blocks(second).mean(0)

    def gaps_after(moved: Array) -> Array:
        # Rounded, so that a count that cancels out is exactly zero.
        return metric.score((ours.sum(0) + moved).round(9)) - metric.score((theirs.sum(0) - moved).round(9))

    gaps = gaps_after(np.tensordot(_swaps(len(ours)), theirs - ours, 1))
    return SwappedGaps(gaps, (gaps[0] - gaps_after(theirs - ours)) / 2)


def _p_value(swapped: SwappedGaps) -> float:
    gap = abs(swapped.gaps[0])
    p = float(np.mean(np.abs(swapped.gaps) >= gap - 1e-9))
    if p < FINEST_DRAWN_P and len(swapped.shares) > EXACT_UP_TO_GROUPS:
        # The draws give no p below 1 / SWAPS, which no correction for hundreds of pairs would let pass.
        return min(p, _tail_bound(swapped.shares, gap))
    return p


def _tail_bound(shares: Array, gap: float) -> float:
    """Chernoff's bound on the chance that the shares, with random signs, add up to this gap either way.

    For a mean it is never below the exact p. A corpus score, such as BLEU, is taken to be the sum of its shares.
    """
    gap = min(gap, abs(shares.sum()))
    if gap < 1e-12:
        return 1.0
    # Every rate gives a bound. The best is the first of these for normal shares, and larger for extreme gaps.
    rates = gap / np.square(shares).sum() * np.geomspace(1, 64, 25)
    tilted = rates[:, None] * shares
    logarithms = (np.logaddexp(tilted, -tilted) - np.log(2)).sum(1) - rates * gap
    return max(float(2 * np.exp(logarithms.min())), 1e-300)


def smallest_p(groups: int) -> float:
    """What the paired test gives when one system wins every group."""
    return 2.0 ** (1 - groups)


def holm(p_values: Sequence[float], family: int | None = None) -> list[float]:
    """Holm's adjusted p-values. `family` is the number of tests to correct for, if these are only some of them."""
    order = np.argsort(p_values)
    left = (family or len(order)) - np.arange(len(order))
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * left)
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


@lru_cache(maxsize=2)
def _swaps(groups: int) -> Array:
    """Every way to swap if there are few, or else a sample. The first swaps nothing."""
    if groups <= EXACT_UP_TO_GROUPS:
        return (np.arange(2**groups)[:, None] >> np.arange(groups) & 1).astype(float)
    return _drawn_swaps(groups).astype(float)


@lru_cache(maxsize=24)  # An eighth of the size, so there is room for those of each set of a suite.
def _drawn_swaps(groups: int) -> np.ndarray:
    swaps = np.random.default_rng(0).integers(2, size=(SWAPS, groups), dtype=np.int8)
    swaps[0] = 0
    return swaps
