import pytest

from idiomgrid.builtin.entail.records import Claim
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.data.predictions import read_predictions
from idiomgrid.errors import InputError
from tests.data.saving import WAYS, save_lines, save_text

GOLD = [
    Idiom(id="a", idiom="น้ำตาตกใน", language="th", meaning="m", split="train"),
    Idiom(id="b", idiom="NA", language="en", meaning="m", split="test"),
    Idiom(id="c", idiom="cold feet", language="en", meaning="m", split="test"),
]


def read(folder, table, gold=GOLD):
    return read_predictions(save_text(folder / "p.csv", table), gold)


def refusal(folder, table, gold=GOLD):
    with pytest.raises(InputError) as caught:
        read(folder, table, gold)
    return str(caught.value)


@pytest.mark.parametrize("way", WAYS)
def test_predictions_are_matched_by_idiom_and_may_be_empty_or_nonsense(tmp_path, way):
    path = WAYS[way](tmp_path, [["idiom", "prediction"], ["Cold Feet", "one\ntwo"], ["NA", ""], ["น้ำตาตกใน", "????"]])
    assert list(read_predictions(path, GOLD).items()) == [("a", "????"), ("b", ""), ("c", "one\ntwo")]


def test_exactly_one_split_is_enough(tmp_path):
    assert read(tmp_path, [["id", "prediction"], ["c", "x"], ["b", "y"]]) == {"b": "y", "c": "x"}
    message = refusal(tmp_path, [["id", "prediction"], ["c", "x"]])
    assert "'NA' (id b) is missing" in message and "id a" not in message


def test_missing_unknown_and_repeated_rows_are_refused_by_name(tmp_path):
    table = [["idiom", "prediction"], ["NA", "x"], ["NA", "y"], ["hot feet", "z"], ["น้ำตาตกใน", "w"]]
    repeated, unknown, missing = refusal(tmp_path, table).splitlines()
    assert "row 3: 'NA' (id b) is repeated" in repeated
    assert "row 4: idiom 'hot feet' is not in the gold file" in unknown
    assert "'cold feet' (id c) is missing" in missing


def test_ids_beside_idioms_must_agree_unless_they_are_the_writers_own(tmp_path):
    header = ["id", "idiom", "prediction"]
    assert read(tmp_path, [header, ["1", "NA", "x"], ["2", "cold feet", "y"]]) == {"b": "x", "c": "y"}
    assert "id 'c' is 'cold feet'" in refusal(tmp_path, [header, ["c", "NA", "x"], ["b", "cold feet", "y"]])


def test_an_idiom_that_gold_repeats_needs_a_language_or_an_id(tmp_path):
    gold = [GOLD[1], GOLD[1].model_copy(update={"id": "d", "language": "hi"})]
    assert "has 'NA' 2 times" in refusal(tmp_path, [["idiom", "prediction"], ["NA", "x"], ["NA", "y"]], gold)
    table = [["idiom", "language", "prediction"], ["NA", "Hindi", "x"], ["NA", "en", "y"]]
    assert read(tmp_path, table, gold) == {"b": "y", "d": "x"}


def test_claims_are_not_matched_by_idiom(tmp_path):
    gold = [Claim(id="a", language="en", claim="c", label="entailment", explanation="e", idiom="i")]
    assert read(tmp_path, [["id", "idiom", "prediction"], ["a", "i", "x"]], gold) == {"a": "x"}
    assert "needs a column id" in refusal(tmp_path, [["idiom", "prediction"], ["i", "x"]], gold)


def test_a_missing_key_a_list_or_garbled_text_is_no_answer(tmp_path):
    garbled = "दिल टूटना".encode().decode("latin-1")
    for answer, cause in [
        ({"output": "x"}, "is missing or null"),
        ({"prediction": None}, "is missing or null"),
        ({"prediction": ["x", "y"]}, "is a list"),
        ({"prediction": {"text": "x"}}, "holds an object"),
        ({"prediction": "#N/A"}, "spreadsheet error"),
        ({"prediction": "??? ?????"}, "was damaged"),
        ({"prediction": garbled}, "was damaged"),
    ]:
        path = save_lines(tmp_path / "p.jsonl", [{"id": "b", "prediction": "x"}, {"id": "c"} | answer])
        with pytest.raises(InputError) as caught:
            read_predictions(path, GOLD)
        [problem] = caught.value.problems
        assert "row 2" in problem and cause in problem


def test_answers_without_a_word_are_counted_aloud(tmp_path):
    warnings = []
    read_predictions(
        save_text(tmp_path / "p.csv", [["id", "prediction"], ["a", "x"], ["b", ""], ["c", "?"]]), GOLD, warnings
    )
    assert len(warnings) == 1 and warnings[0].startswith("2 of 3 predictions hold no word")


CLAIMS = [
    Claim(id=id_, language="en", claim="He hit the roof.", premise=premise, label=label, explanation="e")
    for id_, premise, label in [("1", "He raged.", "entailment"), ("2", "He smiled.", "contradiction")]
]


def test_the_layout_of_flutes_shared_task_is_matched_on_its_sentences(tmp_path):
    header = ["id", "premise", "hypothesis", "label", "predicted_label", "model_explanation"]
    rows = [
        ["1", "He smiled.", "He hit the roof.", "Contradiction", "Entailment", "Why not."],
        ["1", "He raged.", "He hit the roof", "Entailment", "Contradiction", ""],
    ]
    assert read(tmp_path, [header, *rows], CLAIMS) == {"1": "Contradiction", "2": "Entailment. Why not."}
    rows[1][0] = "2"
    assert "id '1' is 'He raged.' in the gold file" in refusal(tmp_path, [header, *rows], CLAIMS)


def test_a_copy_of_the_gold_label_is_never_taken_for_the_prediction(tmp_path):
    assert "needs a column 'prediction'" in refusal(tmp_path, [["id", "label"], ["1", "entailment"]], CLAIMS)


def test_a_predicted_label_that_is_none_is_counted_aloud(tmp_path):
    warnings, table = [], [["id", "predicted_label"], ["1", "neutral"], ["2", "ENTAILMENT."]]
    read_predictions(save_text(tmp_path / "p.csv", table), CLAIMS, warnings)
    assert warnings == [f"1 predicted labels are not entailment or contradiction: {tmp_path / 'p.csv'}, row 2"]


def test_reasoning_is_not_scored_and_without_an_end_is_no_answer(tmp_path):
    table = [["id", "prediction"], ["b", "<think>\nA place?\n</think>\n\nnone"], ["c", "Toes? No.\n</think>\nfear"]]
    assert read(tmp_path, table) == {"b": "none", "c": "fear"}
    table[2][1] = "<think>\nIt means fear, or"
    assert "row 3: 'cold feet' (id c): prediction is reasoning that never ends" in refusal(tmp_path, table)
