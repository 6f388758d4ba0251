"""What is printed agrees with what ran, and with itself."""

import json
import re

import numpy as np
import pytest

from idiomgrid.builtin.explain.tone import calibrate
from idiomgrid.cli import main
from idiomgrid.report.comparisons import compare
from idiomgrid.report.findings import finding
from idiomgrid.report.frames import items
from idiomgrid.report.leaderboard import boards
from idiomgrid.report.sensitivity import sensitivity_note
from idiomgrid.report.terminal import print_leaderboard
from idiomgrid.report.tracking.contents import figures, item_table, result_tags
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import DataDescription, read_cells, save_cell
from tests.report.stores import DATA, add_cell, finish_cell, make_items, start_cell

SCORES = {"solved": [1, 0] * 5}
FOR_PEOPLE = ("table", "markdown", "latex", "html")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def report(store, capsys):
    def run(*arguments):
        capsys.readouterr()
        assert main(["report", "--out", store.files.location, *arguments]) == 0
        return capsys.readouterr().out

    return run


def all_boards(store, headline=None):
    return boards(store, read_cells(store), headline)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ({"split": "dev", "sampled_from": 1094}, "a sample of 10 of the 1,094 dev items"),
        ({"folds": 5, "split_is_ours": True}, "10 items, by 5-fold cross-validation"),
        ({"split_is_ours": True}, "10 test items of our own split"),
        ({"split": "all", "our_protocol": "Decoys are drawn by us."}, "10 items, under our own protocol"),
    ],
)
def test_every_format_says_which_items_were_scored(store, report, tmp_path, data, said):
    add_cell(store, "zero_shot", SCORES, fields={"data": DataDescription(items=10, **data)})
    report("--paper", str(tmp_path / "paper"))
    texts = [*(report("--format", kind) for kind in FOR_PEOPLE), (tmp_path / "paper/methods.tex").read_text()]
    assert all(said in text and data.get("our_protocol", "") in text for text in texts)
    assert all(said in report("--format", kind) for kind in ("json", "csv"))


def test_training_that_stalled_stands_beside_its_row(store, report):
    record = start_cell(store)
    with store.create(record.artifacts("train")[0], {}) as draft:
        draft.meta["stalled"] = True
    finish_cell(store, record, SCORES)
    [[warning]] = [row["warnings"] for row in json.loads(report("--format", "json"))]
    assert warning.startswith("the training loss stayed high")


def test_leakage_and_refusals_stand_beside_their_row(store, report):
    add_cell(store, "finetune", SCORES, fields={"data": DataDescription(near_duplicates=3)})
    add_cell(store, "zero_shot", SCORES, refused=2)
    warnings = [["3 of 10 items have a near-duplicate in train"], ["2 of 10 items were refused by the model"]]
    assert [row["warnings"] for row in json.loads(report("--format", "json"))] == warnings
    assert all(one[:25] in report("--format", kind) for kind in (*FOR_PEOPLE, "csv") for [one] in warnings)


def test_rows_that_learnt_from_different_sets_are_not_one(store):
    for name in ("fig-qa", "impli"):
        record = start_cell(store, "finetune", data=DataDescription(trained_on=name), scoring=name)
        recipes = {key: recipe | {"inputs": {"data": f"data-{name}"}} for key, recipe in record.recipes.items()}
        steps = {DATA: "data", f"data-{name}": "data"} | record.steps
        save_cell(store, finish_cell(store, record.model_copy(update={"recipes": recipes, "steps": steps}), SCORES))
    assert [row.settings for row in all_boards(store)[0].rows] == [("trained on fig-qa",), ("trained on impli",)]


def test_items_show_the_pick_of_the_metric_that_is_shown(store):
    picks = {"prediction": "summed", "prediction.accuracy_mean": "by token"}
    add_cell(store, "zero_shot", {"accuracy_mean": [0] * 3}, items=[item | picks for item in make_items(3)])
    assert set(items(store.files.location).prediction) == {"by token"}
    table = item_table(all_boards(store)[0].newest)
    assert table["data"][0][table["columns"].index("prediction")] == "by token"


def test_no_interval_contradicts_a_floor_or_a_conclusion(store):
    random, seen = np.random.default_rng(0), set()
    for count in (4, 5, 7, 9, 14, 30):
        baselines = {"constant": {"solved": random.random(count) < 0.2}}
        for number, share in enumerate((0.3, 0.6, 0.8, 1)):
            right = (random.random((3, count)) < share).mean(0)
            add_cell(store, f"row{number}", {"solved": right}, baselines=baselines, fields={"benchmark": f"of{count}"})
    for board in all_boards(store):
        for score in (row.scores["solved"] for row in board.rows):
            assert score.above_floor == (score.bounds[0] > score.floor.value) and np.ptp(score.bounds) > 0.1
            seen.add(score.above_floor)
        for test in compare(board, "solved"):
            assert (test.p < 0.05 or test.bounds[0] <= 0) and (test.bounds[0] > 0 or not test.is_win)
    assert seen == {True, False}


def test_a_baseline_that_several_rows_share_names_them_all(store, report):
    for variant, own in {"zero_shot": 0.5, "rank_4": 0.25, "a_variant_with_a_rather_long_name": 0.5}.items():
        baselines = {"chance": {"solved": [0.5] * 10}, "options_only": {"solved": [own] * 10}}
        add_cell(store, variant, SCORES, baselines=baselines)
    assert [row.variant for row in all_boards(store)[0].baselines] == [
        "chance",
        "options_only (for=zero_shot and a_variant_with_a_rather_long_name)",
        "options_only (for=rank_4)",
    ]
    shared = json.loads(report("--format", "json", "--baselines"))[-2]
    assert shared["differences"] == {"for": "zero_shot, a_variant_with_a_rather_long_name"}


def test_the_least_difference_is_given_twice_only_where_the_correction_changes_it(store):
    random = np.random.default_rng(0)
    for variant in ("one", "two", "three"):
        # Where few items vary little, the interval asks for more than the test does, corrected or not.
        add_cell(store, variant, {"solved": random.uniform(0.45, 0.55, 40)}, fields={"benchmark": "few"})
        add_cell(store, variant, {"solved": random.random(1000) < 0.5}, fields={"benchmark": "many"})
    [few], [many] = map(sensitivity_note, all_boards(store))
    assert re.search(r"about 0\.\d+, with or without correction for 3 pairs", few)
    alone, corrected = re.search(r"about (0\.\d+), or (0\.\d+) after correction for 3 pairs", many).groups()
    assert alone < corrected


def test_the_finding_counts_the_items_that_were_scored(store):
    scores = {"solved": [[], [], *[1, 0, 1, 0, 1, 0, 1]]}
    add_cell(store, "zero_shot", scores, baselines={"chance": {"solved": [[], [], *[0.5] * 7]}})
    assert "on 7 scored items" in finding(all_boards(store)[0])


def test_a_judged_metric_shows_one_floor(store, report):
    calibration = calibrate([["Fear"], ["Humor"]], [["Fear"], ["Humor"]])
    baselines = {"majority": {"idio_tone": [0.25] * 4}}
    add_cell(store, "zero_shot", {"idio_tone": [0.5] * 4}, calibration=calibration, baselines=baselines)
    assert all(f"{calibration.floor:.3f}" not in report("--format", kind) for kind in ("table", "markdown"))
    assert "floor" not in json.loads(report("--format", "json"))[0]["calibration"]


def test_a_wrong_result_is_marked_until_its_cell_is_done_again(store):
    add_cell(store, "zero_shot", SCORES, outdated=["solved"])
    assert [row.scores["solved"].outdated for row in all_boards(store)[0].rows] == [True]
    add_cell(store, "zero_shot", SCORES, fields={"settings": {"separator": ""}})
    assert [row.scores["solved"].outdated for row in all_boards(store)[0].rows] == [False]


def test_boards_of_the_same_items_have_different_headings(store):
    for model in ("likelihood", "letters"):
        add_cell(store, "zero_shot", SCORES, signature=model, fields={"model": model})
    assert [board.title.rpartition("; ")[2] for board in all_boards(store)] == [
        "solved: likelihood)",
        "solved: letters)",
    ]


def test_unread_replies_are_counted_wherever_the_row_is_shown(store, report, tmp_path, capsys):
    for name, count in (("suite/one", 10), ("suite/two", 20)):
        unread = [item | {"unread": int(number in (0, 1, 3))} for number, item in enumerate(make_items(count))]
        options = {"items": unread, "fields": {"benchmark": name}, "unread": 3, "replies": 4 * count}
        add_cell(store, "zero_shot", {"solved": [1, 0] * (count // 2)}, **options)
    said = "3 of 40 replies could not be read"
    assert all(said in report("--format", kind) for kind in (*FOR_PEOPLE, "csv"))
    for benchmark in ("suite", "suite/one"):
        report(benchmark, "--paper", str(tmp_path / "paper"))
        assert said in (tmp_path / "paper/main.tex").read_text()
    print_leaderboard(store, read_cells(store))
    assert "3 unread" in capsys.readouterr().out
    assert "| hi (4) Hindi | 1 | zero_shot 2 replies unread |" in report("--by", "language", "--format", "markdown")
    assert [(row["unread"], row["replies"]) for row in json.loads(report("--format", "json"))] == [(3, 40), (3, 80)]
    row = all_boards(store)[0].rows[0]
    assert figures(row)["unread_replies"] == 3 and said in result_tags(row)["warnings"]
