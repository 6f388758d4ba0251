"""Reports of a choice that a tiny model really made."""

import csv
import json

import pytest

from idiomgrid.cli import main
from idiomgrid.report.frames import items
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
