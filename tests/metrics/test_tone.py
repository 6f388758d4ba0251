import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from idiomgrid.builtin.explain.corpus import read_corpus
from idiomgrid.builtin.explain.records import TONES
from idiomgrid.builtin.explain.tone import best_constant, calibrate, set_f1
from idiomgrid.spec.data import Data

GOLDS = [["Fear"], ["Fear"], ["Fear", "Sorrow"], ["Humor"]]


def test_set_f1():
    assert set_f1(["Fear", "Humor"], ["Fear"]) == pytest.approx(2 / 3)
    assert (set_f1([], []), set_f1([], ["Fear"]), set_f1(["Fear", "Fear"], ["Fear"])) == (1, 0, 1)


def test_a_constant_judge_is_unreliable_even_with_the_best_constant():
    found = calibrate([["Fear"]] * 4, GOLDS)
    assert found.floor == found.ceiling == pytest.approx((1 + 1 + 2 / 3 + 0) / 4)
    assert (found.constant, found.kappa, found.reliable) == (["Fear"], 0, False)


def test_failed_verdicts_lower_coverage_and_do_not_move_the_floor():
    found = calibrate([None, None, *GOLDS[2:]], GOLDS)
    assert (found.coverage, found.ceiling, found.reliable) == (0.5, 1, True)
    assert found.floor == calibrate(GOLDS, GOLDS).floor
    assert not calibrate([["Fear"], ["Fear"], None, None], GOLDS).reliable, "a constant does as well on those two"
    assert not calibrate([None] * 4, GOLDS).reliable


def test_kappa_equals_scikit_learn():
    random = np.random.default_rng(0)
    gold = random.random((60, len(TONES))) < 0.3
    judged = gold ^ (random.random(gold.shape) < 0.2)
    expected = np.mean([cohen_kappa_score(*pair) for pair in zip(gold.T, judged.T, strict=True)])
    sets = [[np.array(TONES)[row].tolist() for row in side] for side in (judged, gold)]
    assert calibrate(*sets).kappa == pytest.approx(expected)


def test_the_floor_of_the_english_idioms(real_data):
    idioms = read_corpus(real_data / "english-idioms/idioms.csv", Data(), decode_pictures=False).records
    assert best_constant([idiom.tones for idiom in idioms])[1] == pytest.approx(0.33, abs=0.005)
