"""From the totals of per-item statistics to a score. Each takes many totals at once, as resampling needs.

Totals lie along the last axis, whose final entry is the count of scored items. A store names the aggregator of each
metric, so these names never change.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

BLEU_ORDER = 4
CHRF_BETA = 2


def ratio(numerator: Array, denominator: Array, otherwise: float = 0.0) -> Array:
    return np.divide(numerator, denominator, out=np.full(np.shape(numerator), otherwise), where=denominator > 0)


def mean(totals: Array) -> Array:
    return ratio(totals[..., 0], totals[..., -1])


def precision(totals: Array) -> Array:
    """From matched and predicted n-grams."""
    return 100 * ratio(totals[..., 0], totals[..., 1])


def bleu(totals: Array) -> Array:
    """From the two lengths, then matched and predicted n-grams of each order; smoothed as sacrebleu does by default."""
    length, gold_length = totals[..., 0], totals[..., 1]
    matched, predicted = totals[..., 2 : 2 + BLEU_ORDER], totals[..., 2 + BLEU_ORDER : -1]
    smoothed = np.where(matched > 0, matched, 0.5 ** np.cumsum(matched == 0, axis=-1))
    brevity = np.exp(np.minimum(0, 1 - ratio(gold_length, length)))
    return 100 * brevity * ratio(smoothed, predicted).prod(-1) ** (1 / BLEU_ORDER) * (matched[..., 0] > 0)


def chrf(totals: Array) -> Array:
    """From predicted, gold and matched character n-grams of each order."""
    predicted, gold, matched = (totals[..., start:-1:3] for start in range(3))
    orders = ((predicted > 0) & (gold > 0)).sum(-1)
    exact, complete = (ratio(ratio(matched, count).sum(-1), orders) for count in (predicted, gold))
    return 100 * ratio((1 + CHRF_BETA**2) * exact * complete, CHRF_BETA**2 * exact + complete)


def macro_f1(totals: Array) -> Array:
    """From each label's hits, then its count among gold and predicted labels. Labels that never occur are left out."""
    hits, occurrences = np.split(totals[..., :-1], 2, axis=-1)
    return ratio(ratio(2 * hits, occurrences).sum(-1), (occurrences > 0).sum(-1))


AGGREGATORS: dict[str, Callable[[Array], Array]] = {
    aggregator.__name__: aggregator for aggregator in (mean, precision, bleu, chrf, macro_f1)
}
