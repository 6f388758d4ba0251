from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from idiomgrid.api.metrics import baselines
from idiomgrid.builtin.entail.records import Claim
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.data.splits import Partition
from idiomgrid.engine.scoring import degenerate
from tests.scoring import answers_to


def only_tested(records):
    return [Partition(None, [], [], records)]


@given(st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=9).map(" ".join), min_size=2, max_size=6))
def test_the_constant_is_the_training_answer_with_the_best_rouge_l(golds):
    *train, tested = answers_to([*golds, "unseen"], [""] * (len(golds) + 1)).records
    scorer = RougeScorer(["rougeL"])
    totals = {gold: sum(scorer.score(other, gold)["rougeL"].fmeasure for other in golds) for gold in golds}
    [chosen] = baselines.constant([Partition(None, train, [], [tested])]).values()
    assert totals[chosen] == pytest.approx(max(totals.values()))


def test_without_a_training_set_no_item_gets_its_own_gold_as_the_constant():
    records = answers_to(["a b", "a b c", "b c d"], [""] * 3).records
    said = baselines.constant(only_tested(records))
    assert said == {"0": "a b c", "1": "a b", "2": "a b c"}


@given(st.lists(st.tuples(st.sampled_from(["en", "hi"]), st.sampled_from("abcdefgh")), min_size=1, max_size=12))
def test_a_shuffled_answer_is_another_idioms_and_ignores_the_order_of_rows(rows):
    records = [
        Idiom(id=str(place), language=language, idiom=name, meaning=name) for place, (language, name) in enumerate(rows)
    ]
    said = baselines.shuffled(only_tested(records))
    assert all(said.get(record.id) != record.meaning for record in records)
    assert said == baselines.shuffled(only_tested(records[::-1]))
    if 2 * max(map([name for _, name in rows].count, "abcdefgh")) <= len(rows):
        assert len(said) == len(rows)


def test_shuffling_pairs_of_claims_does_not_keep_their_labels():
    claims = [
        Claim(id=f"{pair}{label}", language="en", claim=str(pair), label=label, explanation="e")
        for pair in range(200)
        for label in ("entailment", "contradiction")
    ]
    said = baselines.shuffled(only_tested(claims))
    assert sum(said[claim.id] == claim.description for claim in claims) / 400 == pytest.approx(0.5, abs=0.1)


GOLDS = [f"meaning {number}" for number in range(10)]


@pytest.mark.parametrize(
    ("predictions", "warning"),
    [
        (["To be rich.", "to be rich"] * 5, "the answers have collapsed: 10 are all the same"),
        ([f"Literally: {n}. Meaning: {n % 2}" for n in range(10)], "the answers have collapsed: 10 are only 2"),
        (["rich"] * 4 + GOLDS[4:], "the answers have collapsed: 10 are only 7 different texts, one of them 4 times"),
        ([" ", *GOLDS[1:]], "1 of 10 answers are empty"),
        (["Taught 0.", "taught 1", *GOLDS[2:]], "2 of 10 answers are copies of another item's gold answer in train"),
        (["पछताना", *GOLDS[1:]], "1 of 10 answers are in another script"),
    ],
)
def test_each_kind_of_degenerate_answer_is_warned_of(predictions, warning):
    answers, train = answers_to(GOLDS, predictions), answers_to(["taught 0", "taught 1"], ["", ""]).records
    [found] = degenerate.warnings(replace(answers, partitions=[Partition(None, train, [], answers.records)]))
    assert found.startswith(warning)


@pytest.mark.parametrize("golds", [GOLDS, ["literal", "figurative"] * 5, ["पछताना", "คน", "to regret"]])
def test_right_answers_get_no_warning(golds):
    answers = answers_to(golds, golds)
    assert degenerate.warnings(replace(answers, partitions=[Partition(None, *[answers.records] * 3)])) == []
