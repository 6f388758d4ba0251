"""AdMIRe's metrics. Each compares a predicted order of a row's pictures with the gold one."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from statistics import fmean

import numpy as np

from idiomgrid import Answers, Baseline, Metric, Statistics, metric

GAINS = (3, 1)
"""Of gold's first two pictures. The others gain nothing."""


def top1(predicted: Sequence[str], gold: Sequence[str]) -> float:
    """How often the best picture is put first."""
    return float(predicted[0] == gold[0])


def dcg(predicted: Sequence[str], gold: Sequence[str]) -> float:
    """The gains of the two best pictures, discounted by the places that they are given."""
    return sum(gain / math.log2(2 + predicted.index(name)) for gain, name in zip(GAINS, gold, strict=False))


def ndcg(predicted: Sequence[str], gold: Sequence[str]) -> float:
    """DCG over that of the gold order."""
    return dcg(predicted, gold) / dcg(gold, gold)


def spearman(predicted: Sequence[str], gold: Sequence[str]) -> float:
    """The correlation of the pictures' places with their gold places."""
    squares = sum((predicted.index(name) - place) ** 2 for place, name in enumerate(gold))
    return 1 - 6 * squares / (len(gold) ** 3 - len(gold))


@cache
def _expected(compare: Callable[[Sequence[str], Sequence[str]], float], size: int) -> float:
    gold = [str(place) for place in range(size)]
    return fmean(compare(order, gold) for order in permutations(gold))


def _usual_order(golds: Sequence[Sequence[int]]) -> list[int]:
    """The candidates' positions, by the mean place that gold gives to each."""
    return np.argsort(np.mean([np.argsort(gold) for gold in golds], axis=0), kind="stable").tolist()


@metric("spearman", label="Spearman", compare=spearman, defined_by="spearman|places", range=(-1.0, 1.0))
@metric("ndcg", label="nDCG", compare=ndcg, defined_by="ndcg|gains:3,1")
@metric("dcg", label="DCG", compare=dcg, defined_by="dcg|gains:3,1", range=(0.0, dcg("ab", "ab")))
@metric("top1", label="Top-1", compare=top1, defined_by="top1", leads=True)
@dataclass(frozen=True, kw_only=True)
class Ranking(Metric):
    compare: Callable[[Sequence[str], Sequence[str]], float]
    defined_by: str
    reads: tuple[str, ...] = ("order",)
    textual: bool = False
    citation: str | None = "Pickard et al. (2025), SemEval-2025 Task 1: AdMIRe"

    def __post_init__(self) -> None:
        object.__setattr__(self, "meaning", self.compare.__doc__)

    def statistics(self, answers: Answers) -> list[Statistics]:
        pairs = zip(answers.predictions, answers.records, strict=True)
        return [[self.compare(order, row.order)] if order else None for order, row in pairs]

    def signature(self, answers: Answers) -> str:
        return self.defined_by

    def baselines(self, answers: Answers) -> Mapping[str, Baseline]:
        rows, usual = answers.records, answers.chosen_on_train("gold", _usual_order)
        orders = [[row.candidates[place].name for place in places] for row, places in zip(rows, usual, strict=True)]
        meaning = "the same order of candidates for every item, by their mean place on train"
        return {
            "majority": Baseline(meaning, True, self.statistics(answers.saying(orders))),
            "chance": Baseline.chance([[_expected(self.compare, len(row.order))] for row in rows]),
        }
