import csv
import io
import json

import numpy as np
import pytest

from idiomgrid.cli import main
from idiomgrid.engine.scoring.stored import COLUMN_PREFIX
from idiomgrid.report.comparisons import compare
from idiomgrid.report.document import Report
from idiomgrid.report.findings import finding
from idiomgrid.report.leaderboard import boards
from idiomgrid.report.tables import breakdown_table, score_table
from idiomgrid.report.terminal import print_leaderboard
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from tests.report.stores import add_cell, make_items

FLOOR = np.random.default_rng(0).uniform(0.3, 0.5, 40)
NOISE = np.tile([0.2, -0.2], 20)
BASELINES = {"shuffled": {"rougeL": FLOOR - 0.1}, "constant": {"rougeL": FLOOR}, "echo": {"rougeL": FLOOR + 0.4}}
COLLAPSED = "all 40 answers are the same text"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


@pytest.fixture
def report(store, capsys):
    def run(*arguments):
        assert main(["report", "--out", store.files.location, *arguments]) == 0
        return capsys.readouterr().out

    return run


def add(store, variant, gain, **options):
    add_cell(store, variant, {"rougeL": FLOOR + gain}, baselines=BASELINES, **options)


def only_board(store):
    [board] = boards(store, read_cells(store))
    return board


def test_only_a_paired_test_puts_a_score_above_the_best_baseline_that_ignores_the_input(store, report):
    for variant, gain in {"sure": 0.05, "lucky": NOISE + 0.005, "below": -0.05}.items():
        add(store, variant, gain)
    rows = json.loads(report("--format", "json"))
    assert {row["variant"]: row["metrics"]["rougeL"]["above_floor"] for row in rows} == {
        "sure": True,
        "lucky": False,
        "below": False,
    }
    assert [row["metrics"]["rougeL"]["floor"] for row in rows] == pytest.approx([FLOOR.mean()] * 3)
    assert finding(only_board(store)).startswith(
        f"tiny, run in 3 ways, was asked to explain idioms on 40 items, and sure did best, with "
        f"{FLOOR.mean() + 0.05:.3f} in R-L. Only sure is shown to beat the floor ({FLOOR.mean():.3f}), the best score"
    )


def test_a_strict_floor_counts_the_baselines_that_read_the_input(store, report):
    right = np.arange(40) < np.array([[24], [2], [20]])
    baselines = {"constant": {"understood": 1.0 * right[1]}, "echo": {"understood": 1.0 * right[2]}}
    add_cell(store, "finetune", {"understood": 1.0 * right[0]}, baselines=baselines)
    [row] = json.loads(report("--format", "json"))
    score = row["metrics"]["understood"]
    assert (score["floor"], score["floor_baseline"], score["above_floor"]) == (0.5, "echo", False)
    assert finding(only_board(store)).endswith(
        "(0.500 in Understood), the best score of an answer that needs no model."
    )
    assert "ignores the input" not in report()


def test_a_score_on_its_floor_is_marked_and_is_neither_bold_nor_a_win(store, report):
    add(store, "finetune", -0.01)
    add(store, "zero_shot", -0.2)
    board = only_board(store)
    assert [(row[-1].text[-1], row[-1].best) for row in score_table(board).rows] == [("°", False)] * 2
    assert [(test.p_holm < 0.05, test.conclusion) for test in compare(board, "rougeL")] == [
        (True, "not above the floor")
    ]
    for kind in ("table", "markdown"):
        assert "and none is shown to beat the floor" in report("--format", kind).splitlines()[0]
    add(store, "finetune", 0.2, fields={"benchmark": "other", "task": "entail"}, split="validation")
    assert report().startswith("On 1 of these 2 leaderboards (demo), no model is shown to beat the floor")


def test_the_finding_says_what_differs_and_what_the_items_cannot_tell(store):
    for variant, gain in {"zero_shot": 0.1, "finetune": NOISE + 0.3, "hybrid_moe": 0.31}.items():
        add(store, variant, gain)
    assert finding(only_board(store)).split(". ")[2:] == [
        "hybrid_moe is better than zero_shot, though other seeds are untested",
        "These items cannot tell it from finetune; a gap is known to about ±0.092",
        f"But no row beats the baseline echo ({FLOOR.mean() + 0.4:.3f}), which needs no model.",
    ]


def test_baselines_are_rows_for_people_always_and_for_programs_on_request(store, report):
    add(store, "finetune", 0.1)
    add(store, "zero_shot", 0.0)
    assert all(
        name in report("--format", kind) for name in BASELINES for kind in ("table", "markdown", "latex", "html")
    )
    assert len(json.loads(report("--format", "json"))) == 2
    rows = json.loads(report("--format", "json", "--baselines", "--by", "language"))[2:]
    assert [(row["variant"], row["rank"], row["baseline"]) for row in rows] == [
        (name, None, True) for name in BASELINES
    ]
    assert rows[2]["by"]["language"]["hi"]["rougeL"]["value"] == pytest.approx(FLOOR[::3].mean() + 0.4)
    lines = list(csv.DictReader(io.StringIO(report("--format", "csv", "--baselines"))))
    assert [line["rougeL_above_floor"] for line in lines] == ["True", "False", "", "", ""]


def test_a_warning_stands_beside_its_row_in_run_and_in_every_format(store, report, capsys):
    add(store, "finetune", 0.1, warnings=[COLLAPSED])
    add(store, "finetune", 0.1, seed=1)
    add(store, "zero_shot", 0.0)
    print_leaderboard(store, read_cells(store))
    printed = capsys.readouterr().out
    for text in (
        printed,
        *(report("--format", kind) for kind in ("table", "json", "csv", "markdown", "latex", "html")),
    ):
        assert f"seed 0: {COLLAPSED[:20]}" in text
    assert [row["warnings"] for row in json.loads(report("--format", "json"))] == [[f"seed 0: {COLLAPSED}"], []]


def test_any_column_splits_the_scores_with_tests_in_each_part(store, report, capsys):
    sources = ["novel"] * 20 + ["news"] * 19 + ["poem"]
    items = [item | {f"{COLUMN_PREFIX}source": source} for item, source in zip(make_items(40), sources, strict=True)]
    add(store, "finetune", np.repeat([0.5, 0.1], 20), items=items)
    add(store, "hybrid_moe", np.repeat([0.1, 0.4], 20), items=items)
    first, second = json.loads(report("--format", "json", "--by", "source"))
    assert {name: part["rank"] for name, part in first["parts"]["source"].items()} == {
        "news": 2,
        "novel": 1,
        "poem": None,
    }
    [test] = second["parts"]["source"]["news"]["comparisons"]
    assert (test["difference"], test["verdict"]) == (pytest.approx(0.3), "better, seeds untested")
    novel = first["by"]["source"]["novel"]["rougeL"]
    assert novel["low"] < novel["value"] < novel["high"] and novel["floor"] == pytest.approx(FLOOR[:20].mean())
    poem = [row for row in breakdown_table(only_board(store), "source").rows if row[0].text == "poem (1)"]
    assert len(poem) == 3 and not any(entry.best for row in poem for entry in row)
    assert "Differences in R-L, by source" in report("--by", "source")
    assert main(["report", "--out", store.files.location, "--by", "sorce"]) == 2
    assert "did you mean 'source'" in capsys.readouterr().err


def test_a_suite_ends_in_one_table_of_models_by_test_set(store):
    for name, count in (("fig-qa", 40), ("impli", 60)):
        for model, wrong in (("small", 2), ("large", 10), ("api", 20)):
            right = [number % wrong > 0 for number in range(count)]
            baselines = {"chance": {"solved": [0.5] * count}, "options_only": {"solved": [wrong / 40] * count}}
            options = {"signature": "letter" if model == "api" else "likelihood", "baselines": baselines}
            add_cell(
                store, "zero_shot", {"solved": right}, fields={"benchmark": f"suite/{name}", "model": model}, **options
            )
    found = boards(store, read_cells(store))
    assert [[row.record.model for row in board.rows] for board in found] == [["small", "large"], ["api"]] * 2
    table = Report(found).tables()[-1]
    assert table.header == ["Test set", "Items", "Floor", "large", "small", "api"]
    assert [[entry.text for entry in row] for row in table.rows] == [
        ["fig-qa", "40", "0.500", "0.900", "0.500°", "0.950¶"],
        ["impli", "60", "0.500", "0.900", "0.500°", "0.950¶"],
        ["Mean: all sets", "", "0", "0.800", "0.000°", "0.900¶"],
    ]
    assert table.finding.splitlines() == [
        "3 models were asked to explain idioms on 2 test sets, and large did best.",
        "All sets: large (0.800) is better than small.",
    ]
    assert table.rows[0][3].best and table.rows[0][3].details == ("[0.763, 0.972]",)


def test_a_share_of_mistakes_is_said_to_be_above_at_or_below_chance(store, report):
    for variant, literal in {"trapped": 30, "guessing": 11, "knowing": 0}.items():
        shares = {"literal_share": [1.0] * literal + [0.0] * (40 - literal)}
        add_cell(store, variant, shares, baselines={"chance": {"literal_share": [0.25] * 40}})
    text = report()
    assert "trapped: Literal share is above chance (0.250)." in text
    assert "guessing: Literal share is not shown to differ from chance (0.250)." in text
    assert "knowing: Literal share is below chance (0.250)." in text
