"""The store that the release with format 1 wrote, in today's hands."""

import json

import pytest

from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from tests import grids
from tests.release.hub import tiny_hub

BENCHMARKS = ["explain.yaml", "entail.yaml", "ranking.yaml"]


def work_in(store):
    """The attempt that made each artifact but the scores."""
    names = [name for name in store.files.names("artifacts") if not name.startswith("score-")]
    return {name: store.manifest(name).attempt for name in names}


def test_every_cell_and_artifact_opens(project):
    store = Store(project / "store")
    cells = read_cells(store)
    assert len(cells) == len(store.files.names("cells")) == 13
    assert {cell.task for cell in cells} == {"explain", "entail", "admire"}
    assert all(store.open(key).is_dir() for cell in cells for key in cell.steps)
    assert not store.damage


@pytest.mark.parametrize("benchmark", BENCHMARKS)
@pytest.mark.parametrize("rows", ["as they were", "reversed"])
def test_nothing_but_scoring_is_left_to_do(project, benchmark, rows):
    for name in ("idioms.csv", "claims.csv") if rows == "reversed" else ():
        header, *lines = (project / name).read_text(encoding="utf-8").splitlines()
        (project / name).write_text("\n".join([header, *lines[::-1]]), encoding="utf-8")
    store = Store(project / "store")
    cells = grids.planned(project / benchmark, project / "store", **{"scoring.baselines": "none"})
    assert {step.kind for cell in cells for step in cell.steps if not store.has(step.key)} == {"score"}


@pytest.mark.slow
def test_a_run_scores_again_and_redoes_no_other_work(project, tmp_path):
    store, out = Store(project / "store"), ("--out", project / "store")
    before, released = work_in(store), json.loads((project / "report.json").read_bytes())
    marked = json.loads(grids.idiomgrid("report", "--format", "json", *out)[0])
    grids.idiomgrid("run", project / "explain.yaml", *out, **tiny_hub(tmp_path / "hub"))
    after = work_in(store)
    assert before.items() <= after.items()
    assert {name.partition("-")[0] for name in after.keys() - before.keys()} <= {"judge"}  # of the baselines' texts

    rows = json.loads(grids.idiomgrid("report", "--format", "json", *out)[0])
    old, opened, new = (
        {(row["benchmark"], row["variant"]): row for row in report if row["benchmark"] == "explain"}
        for report in (released, marked, rows)
    )
    assert len(rows) == len(released)
    for name, row in new.items():
        assert row["seeds"] == old[name]["seeds"]
        assert not any(score.get("outdated") for score in row["metrics"].values())
        sound = {key for key, score in opened[name]["metrics"].items() if not score.get("outdated")}
        assert sound >= {"rougeL", "bleu", "iv_literal", "idio_tone"}
        for key in sound:
            assert row["metrics"][key]["value"] == pytest.approx(old[name]["metrics"][key]["value"])
