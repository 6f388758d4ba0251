from dataclasses import replace

import numpy as np
import pytest
import sacrebleu
from scipy import stats

from idiomgrid.api.metrics.base import Description, as_array, coverage
from idiomgrid.api.metrics.registry import METRICS
from idiomgrid.engine.scoring.agreement import krippendorff_alpha
from idiomgrid.engine.scoring.significance import (
    by_group,
    difference_interval,
    holm,
    interval,
    paired_test,
    reconciled,
    smallest_p,
    welch,
)
from tests.scoring import answers_to

MEAN = METRICS["rougeL"]
UNBOUNDED = Description("Any number", range=(None, None))
TRIALS = 600


def totals(values, groups=None):
    array = np.stack([values, np.ones(len(values))], -1)[None, :, None]
    return array if groups is None else by_group(array, groups)


def covers(bounds, truth):
    return bounds[0] <= truth <= bounds[1]


@pytest.mark.parametrize(("items", "tolerance"), [(10, 1e-12), (60, 0.025)])
def test_the_paired_test_agrees_with_scipy(items, tolerance):
    random = np.random.default_rng(items)
    first = random.random(items)
    second = first + random.normal(0.03, 0.15, items)
    reference = stats.permutation_test(
        (first, second), lambda x, y, axis: (x - y).mean(axis), permutation_type="samples", n_resamples=20_000, rng=1
    )
    assert paired_test(MEAN, totals(first), totals(second)) == pytest.approx(reference.pvalue, abs=tolerance)


def test_the_paired_test_of_corpus_bleu_agrees_with_swapping_the_texts():
    gold = "one two three four five six seven eight"
    random = np.random.default_rng(0)
    texts = [" ".join(word for word in gold.split() if random.random() < kept) for kept in [0.9] * 6 + [0.7] * 6]
    scorer = sacrebleu.BLEU(references=[[gold] * 6])

    def gap(first, second):
        one, other = (scorer.corpus_score([texts[int(place)] for place in side], None) for side in (first, second))
        return one.score - other.score

    reference = stats.permutation_test((range(6), range(6, 12)), gap, permutation_type="samples", vectorized=False)
    sides = (
        as_array(METRICS["bleu"].statistics(answers_to([gold] * 6, side)))[None] for side in (texts[:6], texts[6:])
    )
    assert paired_test(METRICS["bleu"], *sides) == pytest.approx(reference.pvalue)


FRACTIONS = {
    "graded": (2 / 7, lambda random, items: random.beta(2, 5, items)),
    "mostly 0": (0.1 * 0.6, lambda random, items: (random.random(items) < 0.1) * random.beta(3, 2, items)),
    "thirds": (0.9, lambda random, items: random.binomial(3, 0.9, items) / 3),
    "rarely 0": (0.9 * 0.8, lambda random, items: (random.random(items) < 0.9) * random.beta(80, 20, items)),
}


def fractional_coverage(items, kind, trials):
    """Of a score, and of its difference from a system that gets 0 on a fifth of the items."""
    (truth, draw), random, found = FRACTIONS[kind], np.random.default_rng(0), []
    for _ in range(trials):
        first, second = totals(draw(random, items)), totals(draw(random, items) * (random.random(items) < 0.8))
        found.append(
            [covers(interval(MEAN, first), truth), covers(difference_interval(MEAN, first, second), truth / 5)]
        )
    return np.mean(found, 0)


@pytest.mark.parametrize("kind", FRACTIONS)
@pytest.mark.parametrize("items", [5, 9, 30])
def test_intervals_of_bounded_fractions_hold_on_few_items(items, kind):
    assert min(fractional_coverage(items, kind, TRIALS // 2)) > 0.935


def test_on_many_items_a_bounded_interval_is_hardly_wider_than_students():
    values = np.random.default_rng(0).beta(2, 5, 1000)
    widths = np.ptp([interval(MEAN, totals(values)), stats.ttest_1samp(values, 0).confidence_interval()], axis=1)
    assert 1 < widths[0] / widths[1] < 1.08


def test_a_bounded_interval_is_close_to_gaffkes_by_simulation():
    random = np.random.default_rng(0)
    values, weights = random.beta(2, 5, 9), random.dirichlet(np.ones(10), 50_000)
    reference = [np.quantile(weights @ [*values, end], tail) for end, tail in ((0, 0.025), (1, 0.975))]
    assert interval(MEAN, totals(values)) == pytest.approx(reference, abs=0.03)


def test_the_kind_of_interval_does_not_depend_on_the_values():
    whole, nearly = (interval(MEAN, totals([1, 1, value])) for value in (0, 1e-6))
    assert whole == pytest.approx(nearly, abs=1e-5)


@pytest.mark.parametrize("metric", [UNBOUNDED, replace(MEAN.description, smooth=True)])
def test_smooth_and_unbounded_scores_get_students_interval_or_none(metric):
    values = np.random.default_rng(0).normal(0.8, 0.02, 9)
    assert interval(metric, totals(values)) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert interval(metric, totals(np.full(9, 0.8))) is None


def test_scores_that_are_all_alike_claim_no_certainty():
    wrong = by_group(as_array([[0, 0, 1, 1]] * 33)[None], [0] * 20 + [1] * 13)
    exact = stats.binomtest(0, 2).proportion_ci()
    assert interval(Description("Macro-F1", aggregator="macro_f1"), wrong) == pytest.approx(exact)
    assert np.ptp(interval(MEAN, totals(np.full(9, 0.5)))) > 0.25
    assert np.ptp(difference_interval(MEAN, totals(np.ones(9)), totals(np.ones(9)))) > 0.5


@pytest.mark.parametrize("items", [6, 15])
def test_the_interval_of_macro_f1_holds_on_few_items(items):
    metric, random = Description("Macro-F1", aggregator="macro_f1"), np.random.default_rng(0)

    def sample(size):
        gold = random.random(size) < 0.3
        gold, said = (np.eye(2)[labels.astype(int)] for labels in (gold, gold ^ (random.random(size) < 0.15)))
        return np.column_stack([gold * said, gold + said, np.ones(size)])[None, :, None]

    truth = metric.score(sample(200_000).sum(1))[0]
    assert np.mean([covers(interval(metric, sample(items)), truth) for _ in range(TRIALS // 2)]) > 0.935


def test_an_interval_and_its_test_never_disagree():
    assert reconciled((0.6, 0.9), 0.5, 0.01) == ((0.6, 0.9), True)
    assert reconciled((0.4, 0.9), 0.5, 0.01) == ((0.4, 0.9), False)
    assert reconciled((0.6, 0.9), 0.5, 0.06) == ((0.5, 0.9), False)


def test_intervals_hold_for_items_that_come_in_groups():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(25), 4).astype(str).tolist()
    samples = [np.repeat(random.normal(size=25), 4) + random.normal(0, 0.3, 100) for _ in range(TRIALS // 2)]
    assert 0.92 < np.mean([covers(interval(UNBOUNDED, totals(values, groups)), 0) for values in samples]) < 0.98
    assert np.mean([covers(interval(UNBOUNDED, totals(values)), 0) for values in samples]) < 0.8


@pytest.mark.parametrize("items", [5, 9, 15, 30])
def test_a_yes_or_no_interval_is_the_exact_one_and_so_covers_any_truth(items):
    bounds = [interval(MEAN, totals(np.arange(items) < right)) for right in range(items + 1)]
    exact = [stats.binomtest(right, items).proportion_ci() for right in range(items + 1)]
    assert np.array(bounds) == pytest.approx(np.array(exact), abs=1e-9)
    for truth in (0.05, 0.5, 0.8, 0.97):
        assert stats.binom.pmf(range(items + 1), items, truth) @ [covers(pair, truth) for pair in bounds] >= 0.95


def yes_or_no_coverage(items, share, trials):
    """Of independent items, three seeds, groups of three, and a difference. Items differ much in how hard they are."""
    random, groups, found = np.random.default_rng(0), np.repeat(np.arange(items), 3), []
    for _ in range(trials):
        ease = random.beta(share, 1 - share, items)
        seeds = np.concatenate([totals(random.random(items) < ease) for _ in range(3)])
        bounds = [
            interval(MEAN, one) for one in (seeds[:1], seeds, totals(random.random(3 * items) < ease[groups], groups))
        ]
        gap = difference_interval(MEAN, seeds[:1], totals(random.random(items) < 0.85 * ease))
        found.append([*(covers(pair, share) for pair in bounds), covers(gap, 0.15 * share)])
    return np.mean(found, 0)


@pytest.mark.parametrize("share", [0.5, 0.8, 0.95])
def test_yes_or_no_intervals_hold_on_few_items_with_seeds_groups_and_differences(share):
    assert min(yes_or_no_coverage(9, share, TRIALS // 2)) > 0.935


def test_yes_or_no_intervals_are_not_needlessly_wide():
    assert max(yes_or_no_coverage(300, 0.8, TRIALS // 2)[[0, 2, 3]]) < 0.985


@pytest.mark.optin
def test_the_table_of_the_docs():
    """Run with -s."""
    for items in (5, 9, 30, 100):
        random = np.random.default_rng(0)
        graded = np.min([fractional_coverage(items, kind, 2000) for kind in FRACTIONS], 0)
        pairs = ([totals(base + random.normal(0, 0.1, items)) for _ in "ab"] for base in random.random((2000, items)))
        false_alarms = np.mean([paired_test(MEAN, *pair) < 0.05 for pair in pairs])
        worst = np.min([yes_or_no_coverage(items, share, 2000) for share in (0.5, 0.8, 0.95)], 0)
        print(items, *(f"{share:.1%}" for share in (*graded, *worst, false_alarms)))
        assert min(*graded, *worst) > 0.925 and false_alarms < 0.065


@pytest.mark.parametrize("items", [9, 50])
def test_equal_systems_are_called_different_about_5_percent_of_the_time(items):
    random = np.random.default_rng(0)

    def p_value(gain):
        difficulty = random.random(items)
        return paired_test(MEAN, *(totals(difficulty + random.normal(shift, 0.1, items)) for shift in (0, gain)))

    assert 0.025 < np.mean([p_value(0) < 0.05 for _ in range(TRIALS)]) < 0.075
    assert np.mean([p_value(0.2) < 0.05 for _ in range(50)]) > 0.85


def test_few_groups_cannot_give_a_small_p():
    assert paired_test(MEAN, totals(np.ones(5)), totals(np.zeros(5))) == smallest_p(5) == 2 / 32
    assert interval(MEAN, totals(np.ones(3), ["same"] * 3)) is None


@pytest.mark.parametrize(("wins", "losses"), [(20, 0), (45, 5), (150, 40), (900, 100)])
def test_a_p_below_what_the_draws_can_show_is_near_the_exact_one_and_never_below_it(wins, losses):
    first = np.repeat([1, 0, 1], [wins, losses, 30])
    second = np.repeat([0, 1, 1], [wins, losses, 30])
    exact = stats.binomtest(losses, wins + losses).pvalue
    assert 0.999 < paired_test(MEAN, totals(first), totals(second)) / exact < 30


def test_holm_by_hand():
    assert holm([0.001, 0.002], family=10) == pytest.approx([0.01, 0.018])
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])
    assert holm([0.6, 0.7]) == [1, 1]


def test_welch_agrees_with_scipy():
    first, second = [0.31, 0.35, 0.33], [0.25, 0.33, 0.21, 0.27]
    assert welch(first, second) == pytest.approx(stats.ttest_ind(first, second, equal_var=False).pvalue)
    assert welch([0.3], second) is None
    assert welch([0.3, 0.3], second) == pytest.approx(stats.ttest_1samp(second, 0.3).pvalue)
    assert welch([0.3, 0.3], [0.2, 0.2]) is None


def test_a_mean_of_languages_weighs_each_language_equally():
    assert METRICS["top1"].value([[1], [1], [1], [0]], ["tr", "tr", "tr", "ru"]) == 0.5


def test_items_without_inputs_count_neither_for_the_score_nor_against_coverage():
    column = [[1.0], [0.0], None, [], []]
    assert (MEAN.value(column), coverage(column)) == (0.5, 2 / 3)


def test_krippendorff_alpha_equals_its_definition_over_pairs():
    units = [[1, 2, 2], [4, 5], [3], [3, 3, 4, 1], [5, 5]]
    shared = [unit for unit in units if len(unit) > 1]
    values = [value for unit in shared for value in unit]
    observed = sum((a - b) ** 2 / (len(unit) - 1) for unit in shared for a in unit for b in unit) / len(values)
    expected = sum((a - b) ** 2 for a in values for b in values) / (len(values) * (len(values) - 1))
    assert krippendorff_alpha(units) == pytest.approx(1 - observed / expected)
    assert krippendorff_alpha([[1], [2]]) is None
