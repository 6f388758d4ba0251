"""Reports of the store that the first release wrote."""

import json

import pytest

from idiomgrid.cli import main
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.plan import Planner
from idiomgrid.report.frames import items
from idiomgrid.report.identity import cell_identity
from idiomgrid.report.sweeps import read_sweeps
from idiomgrid.spec.loading import parse_yaml
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from tests.release.conftest import released  # noqa: F401


@pytest.fixture
def store(released):  # noqa: F811
    return Store(released("0e3d074") / "store")


def test_the_rows_are_the_same_and_corrected_scores_are_marked(store, tmp_path, capsys):
    assert main(["report", "--out", store.files.location, "--format", "json"]) == 0
    rows, before = json.loads(capsys.readouterr().out), json.loads((tmp_path / "0e3d074/report.json").read_bytes())
    for row, old in zip(rows, before, strict=True):
        same = ["benchmark", "model", "variant", "seeds", "board", "rank", "cost", "data", "items", "omitted", "notes"]
        assert [row[name] for name in same] == [old[name] for name in same]
        assert old.keys() <= row.keys() and list(row["metrics"]) == list(old["metrics"])
        assert [test["p_holm"] for test in row["comparisons"]] == [test["p_holm"] for test in old["comparisons"]]
        for key, score in row["metrics"].items():
            kept = old["metrics"][key].keys() - {"low", "high"}  # Intervals are of another kind now.
            assert {name: score[name] for name in kept} == pytest.approx(
                {name: old["metrics"][key][name] for name in kept}
            )
            # chrF is outdated only for the rows whose answers have a character that is now spelt otherwise.
            assert score.get("outdated", False) == (key in ("bertscore", "iv_meaning")) or key == "chrf"


def test_a_released_cell_and_the_same_cell_planned_now_are_one(store, tmp_path):
    """Or scoring it again would repeat its row."""
    grids = [Grid(find_document(str(tmp_path / f"0e3d074/{name}.yaml"))) for name in ("explain", "entail", "ranking")]
    planned = Planner(store, ask_hub=False).plan([cell for grid in grids for cell in grid.cells()])
    stored = {cell_identity(record) for record in read_cells(store) if not record.sweep}
    assert {cell_identity(cell.record) for cell in planned} == stored and len(stored) == 11


def test_the_sweep_has_the_winner_of_best_yaml_and_items_have_their_gold_fields(store):
    [sweep] = read_sweeps(store, read_cells(store))
    best = parse_yaml(store.files.read("sweeps/rates/best.yaml").decode(), "best.yaml")
    assert sweep.trials[sweep.winner][0] == {"training.learning_rate": best["training"]["learning_rate"]}
    explained = items(store.files.location).query("benchmark == 'explain'")
    assert len(explained) and all(map(str.__contains__, explained.gold, explained.meaning))
