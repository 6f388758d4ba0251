"""The least visible difference and the tests between parts, checked by simulation."""

import numpy as np
import pytest
from scipy import stats

from idiomgrid.api.metrics.base import Description
from idiomgrid.engine.scoring.power import Noise
from idiomgrid.engine.scoring.significance import between_parts, difference_interval, paired_test

SHARE = Description("Share")


def totals(values):
    return np.stack([values, np.ones(len(values))], -1)[None, :, None]


def yes_or_no(disagreement):
    """Two systems that disagree on this share of the items."""

    def draw(random, items, difference):
        wins, losses = (disagreement + difference) / 2, (disagreement - difference) / 2
        outcomes = random.choice([[1, 0], [0, 1], [1, 1]], items, p=[wins, losses, 1 - disagreement])
        return totals(outcomes[:, 0]), totals(outcomes[:, 1])

    return draw


def graded(random, items, difference):
    ease = random.uniform(0.25, 0.5, items)
    return tuple(totals(ease + shift + random.uniform(-0.2, 0.2, items)) for shift in (difference, 0))


RIVALS = {"unlike": yes_or_no(0.5), "alike": yes_or_no(0.2), "graded": graded}


def power(kind, items, pairs, trials):
    """The least difference, and how often a true one of that size passes both the corrected test and the interval."""
    random, draw = np.random.default_rng(0), RIVALS[kind]
    noise = Noise.between(SHARE, *draw(random, 5000, 0))
    difference, shown = noise.least_difference(items, pairs), []
    for _ in range(trials):
        rivals = draw(random, items, difference)
        shown.append(paired_test(SHARE, *rivals) * pairs < 0.05 and difference_interval(SHARE, *rivals)[0] > 0)
    return difference, np.mean(shown)


@pytest.mark.parametrize(("kind", "items", "pairs"), [("unlike", 60, 1), ("alike", 150, 6), ("graded", 40, 1)])
def test_the_least_difference_is_shown_about_four_times_in_five(kind, items, pairs):
    assert 0.73 < power(kind, items, pairs, 300)[1] < 0.92


def test_the_items_needed_are_the_textbooks_on_a_large_set():
    noise = Noise(spread=np.sqrt(0.3), largest=1, yes_or_no=True)
    textbook = (stats.norm.ppf(0.975) + stats.norm.ppf(0.8)) ** 2 * 0.3 / 0.02**2
    needed = noise.groups_needed(0.02)
    assert needed == pytest.approx(textbook, rel=0.02)
    assert noise.least_difference(needed) <= 0.02 < noise.least_difference(needed - 1)
    assert noise.least_difference(5) == np.inf


def false_alarms(sizes, share, trials, size_of_groups=1):
    random, first = np.random.default_rng(0), np.arange(sizes[0] * size_of_groups)
    groups = np.repeat(np.arange(sum(sizes)), size_of_groups)
    second, found = np.arange(len(first), len(groups)), []
    for _ in range(trials):
        right = random.random(len(groups)) < random.beta(share, 1 - share, sum(sizes))[groups]
        found.append(between_parts(SHARE, totals(right), groups, first, second).p < 0.05)
    return np.mean(found)


@pytest.mark.parametrize(
    ("sizes", "share", "size_of_groups"), [((10, 300), 0.8, 1), ((60, 60), 0.5, 1), ((30, 50), 0.6, 4)]
)
def test_equal_parts_are_seldom_called_different(sizes, share, size_of_groups):
    assert 0.01 < false_alarms(sizes, share, 500, size_of_groups) < 0.07


def test_unbounded_parts_get_welchs_test_and_items_of_one_group_are_paired():
    random, any_number = np.random.default_rng(0), Description("Any number", range=(None, None))
    first, second = random.normal(0.5, 1, 20), random.normal(0, 2, 20)
    values, places = totals(np.append(first, second)), (np.arange(20), np.arange(20, 40))
    reference = stats.ttest_ind(first, second, equal_var=False)
    found = between_parts(any_number, values, np.arange(40), *places)
    assert (found.p, *found.bounds) == pytest.approx((reference.pvalue, *reference.confidence_interval()))
    translated = totals(np.append(second + 0.3 + first / 10, second))
    assert between_parts(any_number, translated, np.arange(40), *places).p > 0.4
    assert between_parts(any_number, translated, np.arange(40) % 20, *places).p < 1e-6


@pytest.mark.optin
def test_the_figures_of_the_docs():
    """Run with -s."""
    for kind in RIVALS:
        for items, pairs in ((100, 1), (150, 6), (500, 1), (500, 21)):
            difference, shown = power(kind, items, pairs, 1000)
            print(kind, items, pairs, f"{difference:.3f} {shown:.1%}")
            assert 0.75 < shown < 0.9
    for sizes in ((10, 10), (10, 300), (30, 30), (100, 400)):
        worst = max(false_alarms(sizes, share, 2000, size) for share in (0.5, 0.8, 0.95) for size in (1, 3))
        print(sizes, f"{worst:.1%}")
        assert worst < 0.07
