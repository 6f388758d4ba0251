import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score

from idiomgrid.api.metrics.answers import Answers
from idiomgrid.api.metrics.registry import METRICS
from idiomgrid.builtin.entail import metrics as labels
from idiomgrid.builtin.entail.parsing import read_answer
from idiomgrid.builtin.entail.records import Claim


@pytest.mark.parametrize(
    ("answer", "label", "explanation"),
    [
        ("Entailment. It fits.", "entailment", "It fits."),
        (" **Label:** contradiction\nExplanation: It does not.", "contradiction", "It does not."),
        ("CONTRADICTION", "contradiction", ""),
        ('Entailment. "Cold feet" is fear.', "entailment", '"Cold feet" is fear.'),
        ("Contradiction. Entailment would need more.", "contradiction", "Entailment would need more."),
        ("It fits. Label: entailment", "entailment", "It fits."),
        ("it fits label: entailment", "entailment", "it fits"),
        ("It does not fit.\n\n**Contradiction**", "contradiction", "It does not fit."),
        ("Let me see.\nContradiction\nIt does not fit.", "contradiction", "Let me see.\nIt does not fit."),
        ("Explanation: It fits.\nFinal answer:\nEntailment.", "entailment", "It fits."),
        ("It fits. Therefore, the answer is entailment.", "entailment", "It fits."),
        ('He has "cold feet." Contradiction.', "contradiction", 'He has "cold feet."'),
        ("Entailment would need more. Label: contradiction", "contradiction", "Entailment would need more."),
    ],
)
def test_the_label_is_split_from_the_explanation(answer, label, explanation):
    assert read_answer(answer) == (label, explanation)


@pytest.mark.parametrize(
    "answer",
    [
        *["", "Yes", "Not entailment.", "Entailment or contradiction?", "entailment/contradiction", "Entailments"],
        *["It fits. This is not a contradiction.", "Hm. Label: entailment or contradiction", "Hm. Contradiction?"],
        *["One of:\nEntailment\nContradiction", "I doubt that this is a contradiction."],
    ],
)
def test_an_unclear_label_is_never_guessed(answer):
    assert read_answer(answer) == (None, answer)


@given(st.lists(st.tuples(st.sampled_from([*labels.LABELS, None]), st.sampled_from(labels.LABELS)), min_size=1))
def test_scores_equal_scikit_learn_with_unreadable_labels_wrong(pairs):
    predicted, golds = map(list, zip(*pairs, strict=True))
    claims = [Claim(id="", language="en", claim="c", label=gold, explanation="e") for gold in golds]
    answers = Answers(claims, []).saying([label or "" for label in predicted])
    found = {key: METRICS[key].value(METRICS[key].statistics(answers)) for key in ("accuracy", "macro_f1")}
    named = [label or "unreadable" for label in predicted]
    present = sorted({*predicted, *golds} - {None})
    macro = f1_score(golds, named, labels=present, average="macro")
    assert found == pytest.approx({"accuracy": accuracy_score(golds, named), "macro_f1": macro})
