import pytest

from idiomgrid.data.predictions import read_predictions
from idiomgrid.data.records import Claim, Idiom
from idiomgrid.errors import InputError
from tests.data.saving import WAYS, save_text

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


def test_claims_are_matched_by_id_only(tmp_path):
    gold = [Claim(id="a", language="en", claim="c", label="entailment", explanation="e", idiom="i")]
    assert read(tmp_path, [["id", "idiom", "prediction"], ["a", "i", "x"]], gold) == {"a": "x"}
    assert "needs a column id" in refusal(tmp_path, [["idiom", "prediction"], ["i", "x"]], gold)
