import json
from collections import Counter
from pathlib import Path

import openpyxl
import pytest

from idiomgrid import Tables
from idiomgrid.builtin.admire.release import read_release
from idiomgrid.builtin.admire.submissions import read_gold, submission_text
from idiomgrid.builtin.admire.tables import NAMES, AdmireTable, identify, submission_name
from idiomgrid.data.problems import Problems
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data
from tests.admire_files import blind, release, row, shuffled, write

ROWS = [row(0, "devil's advocate"), row(1, "NA"), row(2, "café crème")]


def read(path, **settings):
    return read_release(path, Data(**settings), decode_pictures=True)


def test_the_real_release(real_data):
    dataset = read_release(real_data / "admire", Data(), decode_pictures=False)
    assert Counter(question.part for question in dataset.records) == {"train": 70, "dev": 15, "test": 15}
    assert len(dataset.pictures) == 500
    assert "blind" in dataset.warnings[0]


def test_languages_and_extended_sets_are_told_apart_and_blind_files_left_out(tmp_path):
    release(tmp_path, more=True)
    write(tmp_path / "submission_Turkish.tsv", [blind(row(50))])
    write(tmp_path / "submission_en.tsv", [{"compound": "x", "expected_order": "[]"}])
    dataset = read(tmp_path)
    counts = Counter((question.language, question.part) for question in dataset.records)
    splits = {"train": 12, "dev": 3, "test": 3}
    assert counts == {(code, part): n for code in ("en", "pt") for part, n in splits.items()} | {("en", "extended"): 18}
    assert "submission_Turkish.tsv" in dataset.warnings[0]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("subtask_a_dev", "en"),
        ("PT/test/subtask_a_test", "pt"),
        ("subtask_a_xe", "xe"),
        ("subtask_a_xp", "xp"),
        ("submission_Turkish", "TR"),
        ("submission_Norwegian", "NO"),
        ("submission_Igbo", "IG"),
        ("submission_Portuguese-Brazil", "PT-BR"),
        ("submission_PT-PT", "PT-PT"),
        ("submission_Spanish-Ecuador", "ES-EC"),
        ("submission_blind", "en"),
    ],
)
def test_a_file_name_gives_its_submission_name(name, code):
    assert submission_name(*identify(Path(f"/data/{name}.tsv"), [])) == f"submission_{code}.tsv"


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_files_as_people_save_them(tmp_path, delimiter, encoding):
    expected = read(write(tmp_path / "subtask_a_dev.tsv", ROWS)).records
    rows = [shuffled(cells, 1) | {"sentence_type": cells["sentence_type"].title()} for cells in ROWS]
    rows[0]["expected_order"] = json.dumps(list(expected[0].order))
    rows[2]["compound"] = "cafe\u0301\u00a0cre\u0300me"
    loud = [{f" {name.upper()} ": text for name, text in cells.items()} for cells in rows]
    file = write(tmp_path / "saved" / "Subtask_A_dev.csv", loud, delimiter=delimiter, encoding=encoding)
    file.write_text(f"My rows\n\n{file.read_text(encoding)}\n\n", encoding)
    assert read(file.parent).records == expected


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for cells in [["My rows"], [], list(ROWS[0]), *(list(cells.values()) for cells in ROWS)]:
        book.active.append(cells)
    book.save(tmp_path / "subtask_a_dev.xlsx")
    assert read(tmp_path).records == read(write(tmp_path / "text" / "subtask_a_dev.tsv", ROWS)).records


def test_mistakes_are_listed_together_by_row(tmp_path):
    rows = [row(number) for number in range(7)]
    file = write(tmp_path / "subtask_a_train.tsv", rows, pictures=True)
    rows[0]["sentence_type"] = "figurative"
    rows[1]["expected_order"] = rows[1]["expected_order"].replace("01a", "zzz")
    rows[2]["sentence"] = "???? ????"
    rows[3]["expected_order"] = ""
    (tmp_path / rows[4]["compound"] / "04a.png").unlink()
    (tmp_path / rows[5]["compound"] / "05a.png").write_text("not a picture")
    rows[6]["compound"] = "../elsewhere"
    with pytest.raises(InputError) as caught:
        read(write(file, rows))
    causes = ["figurative", "zzz.png", "legacy", "0 pictures", "is missing", "is broken", "outside the data folder"]
    for number, cause in enumerate(causes, start=2):
        assert any(f"row {number}:" in problem and cause in problem for problem in caught.value.problems), cause


def test_two_copies_of_a_split_are_refused(tmp_path):
    for folder in "ab":
        write(tmp_path / folder / "subtask_a_test.tsv", ROWS)
    with pytest.raises(InputError, match="keep one"):
        read(tmp_path)


@pytest.mark.parametrize("name", ["submission_Turkish.tsv", "ranked.tsv", "subtask_a_test.tsv"])
def test_what_rank_writes_is_gold_only_if_the_user_says_so(tmp_path, name):
    rows = AdmireTable(write(tmp_path / "input.tsv", [blind(cells) for cells in ROWS]), Tables(Data())).rows
    file = tmp_path / name
    file.write_text(submission_text(rows, [[one.cells[column] for column in NAMES] for one in rows]), encoding="utf-8")
    dataset = read(file)
    assert not any(question.order for question in dataset.records) and "answers_are_gold=true" in dataset.warnings[0]
    with pytest.raises(InputError, match="looks like a system's submission"):
        read_gold(file, Data(), [])
    assert all(question.order for question in read(file, answers_are_gold=True).records)
    assert len(read_gold(file, Data(answers_are_gold=True), [])) == 3


def test_a_blind_file_is_no_gold(tmp_path):
    with pytest.raises(InputError, match="this is a blind file"):
        read_gold(write(tmp_path / "subtask_a_test.tsv", [blind(cells) for cells in ROWS]), Data(), [])


def test_a_file_whose_name_shows_no_language_takes_the_setting(tmp_path):
    assert {question.language for question in read(write(tmp_path / "mine.tsv", ROWS), language="Greek").records} == {
        "el"
    }


def test_labels_that_are_not_asked_for_are_not_checked(tmp_path):
    file, problems = write(tmp_path / "t.tsv", [ROWS[0] | {"sentence_type": "#N/A"}]), Problems()
    [found] = AdmireTable(file, Tables(Data(), problems), labels=False).rows
    problems.check()
    assert not found.cells["sentence_type"] and "sentence_type" in found.positions
    with pytest.raises(InputError, match="sentence_type holds the spreadsheet error"):
        read(file)
