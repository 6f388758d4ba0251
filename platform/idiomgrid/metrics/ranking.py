"""AdMIRe's metrics. Each compares a predicted order of a row's pictures with the gold one."""

import math
from collections.abc import Callable, Sequence

Order = Sequence[str]
GAINS = (3, 1)
"""Of gold's first two pictures. The others gain nothing."""


def top1(predicted: Order, gold: Order) -> float:
    return float(predicted[0] == gold[0])


def dcg(predicted: Order, gold: Order) -> float:
    return sum(gain / math.log2(2 + predicted.index(name)) for gain, name in zip(GAINS, gold, strict=False))


def ndcg(predicted: Order, gold: Order) -> float:
    return dcg(predicted, gold) / dcg(gold, gold)


def spearman(predicted: Order, gold: Order) -> float:
    """Of the pictures' places. The official scorer correlates their file names instead."""
    squares = sum((predicted.index(name) - place) ** 2 for place, name in enumerate(gold))
    return 1 - 6 * squares / (len(gold) ** 3 - len(gold))


RANKING: dict[str, Callable[[Order, Order], float]] = {"top1": top1, "dcg": dcg, "ndcg": ndcg, "spearman": spearman}
SIGNATURES = {"top1": "top1", "dcg": "dcg|gains:3,1", "ndcg": "ndcg|gains:3,1", "spearman": "spearman|places"}
