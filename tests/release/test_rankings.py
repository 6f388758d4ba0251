"""AdMIRe's cells of earlier releases, which were predicted by a step of their own."""

import pytest

from idiomgrid.engine.results import read_results
from idiomgrid.report.identity import cell_identity
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from tests import grids
from tests.release.hub import tiny_hub


@pytest.mark.parametrize(
    ("commit", "name"),
    [("0e3d074", "ranking"), ("f10e343", "ranking"), ("9da3074", "ranking"), ("9da3074", "ranking_llm")],
)
def test_a_rerun_is_the_same_row(released, commit, name):
    project = released(commit)
    stored = {cell_identity(cell) for cell in read_cells(Store(project / "store")) if cell.benchmark == name}
    planned = grids.planned(project / f"{name}.yaml", project / "store")
    assert stored and {cell_identity(cell.record) for cell in planned} == stored


@pytest.mark.slow
@pytest.mark.parametrize(("commit", "variant"), [("0e3d074", "sense_first"), ("9da3074", "idiomranker_x")])
def test_an_old_cell_ranks_its_test_rows_as_it_did(released, tmp_path, commit, variant):
    project = released(commit)
    store, rows = Store(project / "store"), project / "admire" / "test" / "subtask_a_test.tsv"
    [cell] = [cell for cell in read_cells(store) if (cell.benchmark, cell.variant) == ("ranking", variant)]
    arguments = ["--to", tmp_path / "out.tsv", "--out", project / "store", "--only", f"cell={cell.id}"]
    grids.idiomgrid("rank", rows, *arguments, **tiny_hub(tmp_path / "hub"))
    stored = read_results(store.open(cell.artifacts("predict")[0]))
    written = [line.split("\t")[3] for line in (tmp_path / "out.tsv").read_text().splitlines()[1:]]
    assert written == [str(stored[f"en-test-{number}"]["prediction"]) for number in (1, 2, 3)]
