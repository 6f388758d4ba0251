import zipfile

import pytest

import idiomgrid
from idiomgrid.errors import InputError
from tests.admire_files import row, write

GOLD = [row(number) for number in range(3)]


def score(folder, submitted, gold=GOLD):
    return idiomgrid.score("admire", write(folder / "gold.tsv", gold), write(folder / "mine.tsv", submitted))


def test_the_official_scorers_figures(real_data):
    folder = real_data / "admire" / "scoring"
    scores = idiomgrid.score("admire", folder / "a_en_test_targets.tsv", folder / "submission_en.tsv")
    official = {
        **{"top1": 0.266667, "top1_literal": 0.142857, "top1_idiomatic": 0.375},
        **{"dcg": 2.450589, "dcg_literal": 2.135317, "dcg_idiomatic": 2.726452},
    }
    assert {key: round(scores[key], 6) for key in official} == official


@pytest.mark.parametrize(
    ("submitted", "message"),
    [
        (GOLD[1:], "no row for 'amber amber'"),
        ([*GOLD, GOLD[0]], "'amber amber' is repeated"),
        ([GOLD[0] | {"expected_order": GOLD[0]["expected_order"].replace("00b", "x")}, *GOLD[1:]], "unknown.*'x.png'"),
        ([GOLD[0] | {"expected_order": GOLD[0]["expected_order"].replace("00b", "00a")}, *GOLD[1:]], "repeats.*00a"),
    ],
)
def test_a_faulty_submission_is_refused_by_name(tmp_path, submitted, message):
    with pytest.raises(InputError, match=message):
        score(tmp_path, submitted)


def test_repeated_compounds_are_matched_by_sentence_and_then_by_position(tmp_path):
    other = {"expected_order": str([f"00{letter}.png" for letter in "edcba"])}
    gold = [row(0), row(0) | other, row(0) | other | {"sentence": "Another one."}]
    assert score(tmp_path, [gold[2], gold[0], gold[1]], gold)["top1"] == 1
    assert score(tmp_path, [gold[1], gold[0], gold[2]], gold)["top1"] == pytest.approx(1 / 3)


def test_the_gold_files_member_of_a_zip_is_scored(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(write(tmp_path / "en.tsv", [row(9)]), "submission_en.tsv")
        archive.write(write(tmp_path / "xe.tsv", GOLD), "submission_xe.tsv")
    gold = write(tmp_path / "subtask_a_xe.tsv", GOLD)
    assert idiomgrid.score("admire", gold, tmp_path / "all.zip", metrics=["top1"])["top1"] == 1
