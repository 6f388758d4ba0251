"""Reports of a choice that a tiny model really made."""

import csv
import json
import shutil

import pytest

from idiomgrid.cli import main
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.plan import Planner, missing_steps, register
from idiomgrid.report.frames import items
from idiomgrid.spec.benchmark import OUTSIDE, Cell
from idiomgrid.spec.model import ModelEntry
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from idiomgrid.store.steps import run_step
from tests import grids, tiny
from tests.report.test_page import opened, write_page

pytestmark = pytest.mark.slow

WORDS = ["a", "far ahead of the rest", "slow", "to see an eye", "quick as a hare", "no"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("choice")
    with (folder / "questions.csv").open("w", newline="") as file:
        rows = [
            [
                f"q{at}",
                f"Riddle {at} means",
                WORDS[at % 6],
                WORDS[(at + 1 + at // 6) % 6],
                f"option{1 + at % 2}",
                "test",
            ]
            for at in range(30)
        ]
        csv.writer(file).writerows([["id", "context", "option1", "option2", "answer", "split"], *rows])
    settings = {
        "task": "choice",
        "data": {"path": "questions.csv", "language": "en"},
        "models": [tiny.causal_lm(folder / "lm")],
        "variants": ["zero_shot", {"name": "asked", "base": "zero_shot", "set": {"prompt": "Say: {context}"}}],
        "scoring": {"headline": "accuracy_mean"},
    }
    (folder / "riddles.yaml").write_text(json.dumps(settings))
    grids.run_here(folder / "riddles.yaml", folder / "store", **{"data.limit": 16})
    return folder


def report(out, kind, capsys):
    capsys.readouterr()
    assert main(["report", "--out", str(out), "--format", kind]) == 0
    return capsys.readouterr().out


def test_a_row_is_repeated_in_a_new_store_from_the_yaml_alone(folder, tmp_path, capsys):
    (tmp_path / "again.yaml").write_text(report(folder / "store", "yaml", capsys))
    grids.run_here(tmp_path / "again.yaml", tmp_path / "store")
    first, again = (
        {row["variant"]: row for row in json.loads(report(out / "store", "json", capsys))} for out in (folder, tmp_path)
    )
    same = ("benchmark", "model", "metrics", "sample", "data", "prompt", "revisions")
    assert [[again[name][key] for key in same] for name in first] == [
        [row[key] for key in same] for row in first.values()
    ]
    assert (
        first["asked"]["sample"].startswith("a sample of 16 of the 30") and first["asked"]["prompt"] == "Say: {context}"
    )
    assert first["asked"]["origin"]["overrides"] == {"data.limit": 16}
    [revision] = first["asked"]["revisions"].values()
    assert revision in (tmp_path / "again.yaml").read_text()


def test_the_yaml_keeps_what_conditions_models_and_namesakes_set(folder, tmp_path, capsys):
    lm, out = str(folder / "lm"), tmp_path / "store"
    changes = {
        "conditions": {"few": {"data.limit": 4}, "more": {"data.limit": 6}},
        "models": [{"id": lm, "name": "plain", "set": {"chat": False}}, {"id": lm, "name": "chat"}],
        "variants": ["zero_shot"],
        "scoring.baselines": "none",
    }
    for prompt in ("{context}", "So: {context}"):
        grids.run_here(folder / "riddles.yaml", out, **changes, prompt=prompt)
    (tmp_path / "again.yaml").write_text(report(out, "yaml", capsys))
    again = sorted(cell.score.key for cell in grids.planned(tmp_path / "again.yaml", tmp_path / "new"))
    assert again == sorted(record.score for record in read_cells(Store(out))) and len(set(again)) == 8


def test_outside_predictions_join_the_board_with_a_paired_test(folder, tmp_path, capsys):
    out = shutil.copytree(folder / "store", tmp_path / "store")
    items(out).query("variant == 'asked'")[["id", "gold"]].set_axis(["id", "prediction"], axis=1).to_csv(
        tmp_path / "theirs.csv", index=False
    )
    grid, store = Grid(find_document(str(folder / "riddles.yaml")), {"data.limit": 16}), Store(out)
    cell = Cell(grid.settings(), ModelEntry(id="oracle", name="oracle"), OUTSIDE, 0)
    [planned] = Planner(store, ask_hub=True).plan([cell], outside=tmp_path / "theirs.csv")
    register([planned], store)
    for step in missing_steps(planned, store):
        run_step(step, store)
    first, *others = json.loads(report(out, "json", capsys))
    assert (first["model"], first["headline"], [row["board"] for row in others]) == ("oracle", "accuracy_mean", [1, 1])
    gaps = [1 - row["metrics"]["accuracy_mean"]["value"] for row in others]
    assert [test["difference"] for test in first["comparisons"]] == pytest.approx(gaps)


def test_items_have_each_options_log_probability_and_the_headlines_pick(folder):
    frame = items(folder / "store")
    likeliest = [
        options[values.index(max(values))] for options, values in zip(frame.options, frame.log_probability, strict=True)
    ]
    assert ((frame.gold == likeliest) == frame.accuracy).all()
    assert ((frame.gold == frame.prediction) == frame.accuracy_mean).all() and (frame.prediction != likeliest).any()


def test_each_cards_pick_agrees_with_its_score_in_every_metric(folder, page):
    with opened(page, write_page(folder / "store")) as board:
        board.locator("[name=row]").select_option("0")
        found = {}
        for key in board.locator("[name=metric] option").evaluate_all("all => all.map(one => one.value)"):
            board.get_by_label("Metric").select_option(key)
            found[key] = board.locator("article").evaluate_all(
                "all => all.map(one => !!one.querySelector('.gold .pick'))"
            )
            assert [
                text.endswith("1.000") for text in board.locator(".output header small").all_inner_texts()
            ] == found[key]
    assert len(found["accuracy"]) == 16 and found["accuracy"] != found["accuracy_mean"] and "accuracy_norm" in found
