import numpy as np
import pytest

from idiomgrid.engine.scoring.stored import COLUMN_PREFIX, GOLD_PREFIX
from idiomgrid.errors import InputError
from idiomgrid.report.frames import items, results
from idiomgrid.store.artifacts import Store
from tests.report.stores import add_cell, make_items

VALUES = np.linspace(0.2, 0.6, 9)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("store"))
    fields = {f"{GOLD_PREFIX}meaning": "to flee", f"{COLUMN_PREFIX}source": "novel", f"{COLUMN_PREFIX}model": "theirs"}
    options = {"items": [item | fields for item in make_items(9)], "baselines": {"constant": {"rougeL": VALUES / 2}}}
    for seed in (0, 1):
        add_cell(store, "zero_shot", {"rougeL": VALUES / 2}, seed, **options)
        add_cell(store, "finetune", {"rougeL": VALUES + seed / 10}, seed, **options)
        scores = {"rougeL": VALUES + seed / 10, "gap": [None, *range(8)]}
        add_cell(store, "finetune", scores, seed, fields={"scoring": "again"}, **options)
    return store.files.location


def test_results_has_a_line_for_each_row_and_metric(out):
    frame = results(out)
    assert list(frame.columns[:7]) == ["benchmark", "model", "variant", "metric", "value", "low", "high"]
    assert frame[["variant", "metric"]].to_numpy().tolist() == [
        ["finetune", "rougeL"],
        ["finetune", "gap"],
        ["zero_shot", "rougeL"],
    ]
    assert frame.value.tolist() == pytest.approx([0.45, 3.5, 0.2])
    assert frame[frame.above_floor].variant.tolist() == ["finetune"]
    assert results(out, baselines=True).variant.tolist()[-1] == "constant"


def test_items_has_a_line_for_each_cell_and_item(out):
    frame = items(out)
    assert len(frame) == len(frame.drop_duplicates(["variant", "seed", "id"])) == 4 * 9
    assert frame.groupby("variant").rougeL.mean().tolist() == pytest.approx([0.45, 0.2])
    line = frame.set_index(["variant", "seed", "id"]).loc["finetune", 1, "item0003"]
    assert line[["prediction", "meaning", "source", "model", "data.model", "gap"]].tolist() == [
        *("an answer 3", "to flee", "novel", "tiny", "theirs"),
        2,
    ]


def test_an_empty_store_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no scored cell"):
        results(tmp_path)
