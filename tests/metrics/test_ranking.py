from itertools import permutations

import pytest
from scipy.stats import spearmanr
from sklearn.metrics import dcg_score, ndcg_score

from idiomgrid.metrics import ranking

GOLD = "ceabd"


def test_every_order_agrees_with_scipy_and_scikit_learn():
    for order in permutations(GOLD):
        places = [order.index(name) for name in GOLD]
        gains, scores = [[3, 1, 0, 0, 0]], [[-place for place in places]]
        assert ranking.top1(order, GOLD) == (places[0] == 0)
        assert ranking.dcg(order, GOLD) == pytest.approx(dcg_score(gains, scores))
        assert ranking.ndcg(order, GOLD) == pytest.approx(ndcg_score(gains, scores))
        assert ranking.spearman(order, GOLD) == pytest.approx(spearmanr(places, range(5)).statistic, abs=1e-12)
