import math
from itertools import permutations
from types import SimpleNamespace

import pytest
from scipy.stats import spearmanr
from sklearn.metrics import dcg_score, ndcg_score

from idiomgrid.api.metrics.answers import Answers
from idiomgrid.api.metrics.registry import METRICS
from idiomgrid.builtin.admire import metrics as ranking
from idiomgrid.data.splits import Partition

GOLD = "ceabd"


def test_every_order_agrees_with_scipy_and_scikit_learn():
    for order in permutations(GOLD):
        places = [order.index(name) for name in GOLD]
        gains, scores = [[3, 1, 0, 0, 0]], [[-place for place in places]]
        assert ranking.top1(order, GOLD) == (places[0] == 0)
        assert ranking.dcg(order, GOLD) == pytest.approx(dcg_score(gains, scores))
        assert ranking.ndcg(order, GOLD) == pytest.approx(ndcg_score(gains, scores))
        assert ranking.spearman(order, GOLD) == pytest.approx(spearmanr(places, range(5)).statistic, abs=1e-12)


def test_chance_and_majority_by_hand():
    def question(name, order):
        candidates = [SimpleNamespace(name=letter) for letter in "abcde"]
        return SimpleNamespace(id=name, order=order, candidates=candidates, gold=list(map("abcde".index, order)))

    train, tested = [question("", "baced"), question("", "bcaed")], [question("1", "bacde"), question("2", "edcba")]
    answers = Answers(tested, [], [Partition(None, train, [], tested)])
    found = {key: METRICS[key].baselines(answers) for key in ("top1", "dcg", "spearman")}
    assert found["top1"]["majority"].statistics == [[1], [0]]
    chance = {key: METRICS[key].value(baselines["chance"].statistics) for key, baselines in found.items()}
    mean_discount = sum(1 / math.log2(place + 2) for place in range(5)) / 5
    assert chance == pytest.approx({"top1": 1 / 5, "dcg": (3 + 1) * mean_discount, "spearman": 0})
