import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score

from idiomgrid.metrics import labels
from idiomgrid.metrics.registry import METRICS


@pytest.mark.parametrize(
    ("answer", "label", "explanation"),
    [
        ("Entailment. It fits.", "entailment", "It fits."),
        (" **Label:** contradiction\nExplanation: It does not.", "contradiction", "It does not."),
        ("CONTRADICTION", "contradiction", ""),
        ('Entailment. "Cold feet" is fear.', "entailment", '"Cold feet" is fear.'),
        ("Contradiction. Entailment would need more.", "contradiction", "Entailment would need more."),
    ],
)
def test_the_opening_label_is_split_from_the_explanation(answer, label, explanation):
    assert labels.read_answer(answer) == (label, explanation)


@pytest.mark.parametrize(
    "answer", ["", "Yes", "Not entailment.", "Entailment or contradiction?", "entailment/contradiction", "Entailments"]
)
def test_an_unclear_label_is_never_guessed(answer):
    assert labels.read_answer(answer) == (None, answer)


@given(st.lists(st.tuples(st.sampled_from([*labels.LABELS, None]), st.sampled_from(labels.LABELS)), min_size=1))
def test_scores_equal_scikit_learn_with_unreadable_labels_wrong(pairs):
    predicted, golds = map(list, zip(*pairs, strict=True))
    found = {key: METRICS[key].value(column) for key, column in labels.statistics(predicted, golds).items()}
    named = [label or "unreadable" for label in predicted]
    present = sorted({*predicted, *golds} - {None})
    macro = f1_score(golds, named, labels=present, average="macro")
    assert found == pytest.approx({"accuracy": accuracy_score(golds, named), "macro_f1": macro})
