"""The stores that earlier releases wrote, in today's hands."""

import json
import threading
from http.server import ThreadingHTTPServer

import pytest

from idiomgrid.engine.scoring.stored import read_items, read_summary
from idiomgrid.pipeline.plan import missing_steps
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from tests import grids
from tests.release import write
from tests.release.hub import tiny_hub
from tests.release.rerun import run_commands

BENCHMARKS = ["explain", "entail", "ranking"]
F10E343_PORT = 18791


def attempts(store):
    return {name: store.manifest(name).attempt for name in store.files.names("artifacts")}


def report(project):
    return json.loads(grids.printed("report", "--format", "json", "--out", project / "store"))


def to_do(project, benchmark, **changes):
    store, cells = Store(project / "store"), grids.planned(project / f"{benchmark}.yaml", project / "store", **changes)
    return {(cell.cell.model.name, step.kind) for cell in cells for step in missing_steps(cell, store)}


@pytest.mark.parametrize(("commit", "count"), [("0e3d074", 13), ("f10e343", 20), ("9da3074", 32)])
def test_every_cell_and_artifact_opens(released, commit, count):
    store = Store(released(commit) / "store")
    cells = read_cells(store)
    assert len(cells) == len(store.files.names("cells")) == count
    assert all(store.open(key).is_dir() for cell in cells for key in cell.steps)
    assert all(len(read_items(store, cell.score)) == read_summary(store, cell.score).items for cell in cells)
    assert not store.damage


@pytest.mark.parametrize("benchmark", BENCHMARKS)
@pytest.mark.parametrize("rows", ["as they were", "reversed"])
def test_nothing_but_scoring_is_left_to_do_after_0e3d074(released, benchmark, rows):
    project = released("0e3d074")
    for name in ("idioms.csv", "claims.csv") if rows == "reversed" else ():
        header, *lines = (project / name).read_text(encoding="utf-8").splitlines()
        (project / name).write_text("\n".join([header, *lines[::-1]]), encoding="utf-8")
    expected = {"predict", "score"} if benchmark == "ranking" else {"score"}
    assert {kind for _, kind in to_do(project, benchmark, **{"scoring.baselines": "none"})} == expected


@pytest.mark.parametrize(
    ("benchmark", "expected"),
    [
        # Each task now has its own list of text baselines.
        ("explain", {("vlm", "score")}),
        ("entail", {("lm", "score")}),
        ("ranking", {("bert", "predict"), ("bert", "score")}),
        ("hosted", {("blank", "predict"), ("blank", "score"), ("whole", "score")}),
        ("choice", {("blank", "predict"), ("blank", "score"), ("whole", "score"), ("lm", "score")}),
        ("unspaced", {("lm", "predict"), ("lm", "score")}),
    ],
)
def test_only_wrong_results_and_scoring_are_left_to_do_after_f10e343(released, benchmark, expected):
    assert to_do(released("f10e343"), benchmark) == expected


@pytest.mark.slow
def test_a_run_scores_0e3d074_again_and_redoes_no_other_work(released, tmp_path):
    project = released("0e3d074")
    store, as_released, marked = (
        Store(project / "store"),
        json.loads((project / "report.json").read_bytes()),
        report(project),
    )
    before = attempts(store)
    grids.idiomgrid("run", project / "explain.yaml", "--out", project / "store", **tiny_hub(tmp_path / "hub"))
    after, rows = attempts(store), report(project)
    assert before.items() <= after.items()
    assert {name.partition("-")[0] for name in after.keys() - before.keys()} <= {"score", "judge"}  # of the baselines

    old, opened, new = (
        {row["variant"]: row for row in each if row["benchmark"] == "explain"} for each in (as_released, marked, rows)
    )
    assert len(rows) == len(as_released)
    for name, row in new.items():
        assert row["seeds"] == old[name]["seeds"]
        assert not any(score.get("outdated") for score in row["metrics"].values())
        sound = {key for key, score in opened[name]["metrics"].items() if not score.get("outdated")}
        assert sound >= {"rougeL", "bleu", "iv_literal", "idio_tone"}
        for key in sound:
            assert row["metrics"][key]["value"] == pytest.approx(old[name]["metrics"][key]["value"])


@pytest.mark.slow
def test_a_run_heals_what_f10e343_got_wrong(released, tmp_path):
    def by_name(rows):
        return {(row["benchmark"], row["model"], row["variant"]): row["metrics"] for row in rows}

    project, environment = released("f10e343"), tiny_hub(tmp_path / "hub")
    store, as_released = Store(project / "store"), json.loads((project / "report.json").read_bytes())
    before = attempts(store)
    with ThreadingHTTPServer(("127.0.0.1", F10E343_PORT), write.Endpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        run_commands(project, ["hosted", "choice", "unspaced"], environment)
        server.shutdown()
    changed = {key for key, attempt in attempts(store).items() if before.get(key) != attempt}
    assert {key.partition("-")[0] for key in changed} == {"predict", "score"}

    rows = report(project)
    assert len(rows) == len(as_released)
    old, new = by_name(as_released), by_name(rows)
    assert not any(score.get("outdated") for scores in new.values() for score in scores.values())
    for (benchmark, model, variant), scores in old.items():
        right = old[benchmark, "whole", variant] if model == "blank" else scores
        for key in scores if benchmark != "unspaced" else ():
            assert new[benchmark, model, variant][key]["value"] == pytest.approx(right[key]["value"])
