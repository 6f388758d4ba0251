"""IDIO-TONE, and how far a tone judge can be trusted."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import combinations
from statistics import fmean

import numpy as np
from pydantic import BaseModel

from idiomgrid.data.records import TONES
from idiomgrid.metrics.base import ratio

Tones = Collection[str]


def set_f1(predicted: Tones, gold: Tones) -> float:
    """Two empty sets agree, and score 1."""
    size = len(set(predicted)) + len(set(gold))
    return 2 * len(set(predicted) & set(gold)) / size if size else 1.0


class Calibration(BaseModel):
    """The judge on gold explanations, against the best answer that ignores the text."""

    items: int
    coverage: float
    floor: float
    constant: list[str]
    ceiling: float | None
    kappa: float | None
    reliable: bool


def calibrate(verdicts: Sequence[Tones | None], golds: Sequence[Tones]) -> Calibration:
    """All figures are over the items whose verdict did not fail, so that floor and ceiling can be compared."""
    pairs = [(verdict, gold) for verdict, gold in zip(verdicts, golds, strict=True) if verdict is not None]
    constant, floor = best_constant([gold for _, gold in pairs] or golds)
    ceiling = fmean(set_f1(*pair) for pair in pairs) if pairs else None
    return Calibration(
        items=len(golds),
        coverage=len(pairs) / len(golds),
        floor=floor,
        constant=list(constant),
        ceiling=ceiling,
        kappa=_kappa(pairs) if pairs else None,
        reliable=ceiling is not None and ceiling > floor + 1e-9,
    )


def best_constant(golds: Sequence[Tones]) -> tuple[Tones, float]:
    counts = Counter(frozenset(gold) for gold in golds)
    answers = (answer for size in range(len(TONES) + 1) for answer in combinations(TONES, size))
    scores = {answer: sum(n * set_f1(answer, gold) for gold, n in counts.items()) / len(golds) for answer in answers}
    return max(scores.items(), key=lambda entry: entry[1])


def _kappa(pairs: Sequence[tuple[Tones, Tones]]) -> float | None:
    """Cohen's kappa of each tone's presence, averaged over the tones for which it is defined.

    Taken tone by tone, so that a constant answer gets 0 however common its tones are.
    """
    judged, gold = np.array([[[tone in tones for tone in TONES] for tones in pair] for pair in pairs]).swapaxes(0, 1)
    chance = judged.mean(0) * gold.mean(0) + (1 - judged.mean(0)) * (1 - gold.mean(0))
    kappas = ratio((judged == gold).mean(0) - chance, 1 - chance)[chance < 1]
    return float(kappas.mean()) if kappas.size else None
