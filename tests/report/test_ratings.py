import csv
import time

import pytest

from idiomgrid.cli import main
from idiomgrid.report.ratings import CRITERIA, rating_table
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells, save_cell
from tests.report.stores import add_cell, make_items


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store")
    for variant, answer in (("finetune", "=poor"), ("hybrid_moe", "good")):
        add_cell(store, variant, {"rougeL": [0.5] * 12}, items=make_items(12, answer))
    return store


@pytest.fixture
def sheet(store, tmp_path):
    assert (
        main(["ratings", "export", "--out", store.files.location, "--to", str(tmp_path / "a.csv"), "--items", "8"]) == 0
    )
    return tmp_path / "a.csv"


def read(sheet):
    return list(csv.DictReader(sheet.read_text(encoding="utf-8-sig").splitlines()))


def fill(sheet, name, rate):
    rows = [row | dict.fromkeys(CRITERIA, rate(row)) for row in read(sheet)]
    with sheet.with_name(name).open("w", encoding="utf-16", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(reversed(rows))
    return sheet.with_name(name)


def test_the_sheet_is_blind_shuffled_and_on_the_same_items(sheet):
    assert not any(name in sheet.read_text(encoding="utf-8") for name in ("finetune", "hybrid_moe", "tiny"))
    rows = read(sheet)
    authors = [row["explanation"].split()[0] for row in rows]
    assert set(authors) == {"'=poor", "good"}
    assert len(set(authors[:8])) == len(set(authors[::2])) == 2
    assert len(rows) == 2 * len({row["reference"] for row in rows}) == 16


def test_a_sheet_is_never_overwritten(store, sheet):
    sheet.write_text("filled in")
    assert main(["ratings", "export", "--out", store.files.location, "--to", str(sheet)]) == 2
    assert sheet.read_text() == "filled in"


def test_filled_sheets_give_means_and_agreement(store, sheet):
    first = fill(sheet, "first.csv", lambda row: 5 if "good" in row["explanation"] else 1)
    second = fill(sheet, "second.csv", lambda row: 4 if "good" in row["explanation"] else 1)
    table = rating_table(store, [first, second, sheet])
    # Eight outputs have a variance of 1/2 and eight have none; all 32 ratings have one of 102/31.
    alpha = 1 - 0.25 / (102 / 31)
    assert [[entry.text for entry in row[:3]] for row in table.rows] == [
        ["demo: tiny finetune", "8", "1.00"],
        ["demo: tiny hybrid_moe", "8", "4.50"],
        ["Agreement (alpha)", "16", f"{alpha:.2f}"],
    ]


def test_mistakes_are_named_by_row(store, sheet, capsys):
    wrong = fill(sheet, "wrong.csv", lambda row: 7)
    assert main(["ratings", "report", str(wrong), "--out", store.files.location]) == 2
    assert "wrong.csv, row 2: literal_accuracy is '7'" in capsys.readouterr().err
    assert main(["ratings", "report", str(sheet), "--out", str(sheet.parent / "another")]) == 2
    assert "on no sheet that was exported from this store" in capsys.readouterr().err


def test_the_board_that_ran_last_is_exported_not_one_that_was_tried_and_left(store, tmp_path):
    kept = read_cells(store)
    add_cell(store, "finetune", {"rougeL": [0.5] * 5}, items=make_items(5, "left"), fields={"data_hash": "sample"})
    for record in kept:
        save_cell(store, record.model_copy(update={"last_run": time.time()}))
    for name, options, count in (("a.csv", [], 24), ("b.csv", ["--board", "2"], 5)):
        assert main(["ratings", "export", "--out", store.files.location, "--to", str(tmp_path / name), *options]) == 0
        assert len(read(tmp_path / name)) == count
