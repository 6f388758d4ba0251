import json

import pytest

from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.plan import Planner
from idiomgrid.pipeline.sweeping import plan_trials, with_default_metric
from idiomgrid.spec.sweep import Sweep
from idiomgrid.store.artifacts import Store
from idiomgrid.store.curves import write_live_curve
from tests import admire_files, grids

RANKER = {"task": "admire", "data": {"path": "admire"}, "models": ["some/encoder"], "variants": ["idiomranker_x"]}
WRITER = {"data": {"path": "idioms.csv"}, "models": ["some/model"], "variants": ["finetune"]}


def planned(tmp_path, benchmark, **named):
    grids.corpus(tmp_path)
    admire_files.release(tmp_path / "admire", more=True)
    (tmp_path / "mine.yaml").write_text(json.dumps(benchmark))
    sweep = Sweep(name="ranks", benchmark="mine.yaml", space={"lora.rank": [2, 4]}, **named)
    grid, planner = Grid(find_document(str(tmp_path / "mine.yaml"))), Planner(Store(tmp_path / "store"), ask_hub=False)
    return sweep, plan_trials(sweep, grid, [{"lora.rank": 2}, {"lora.rank": 4}], {}, planner)


@pytest.mark.parametrize(
    ("benchmark", "named", "expected"),
    [(RANKER, {}, "top1"), (RANKER, {"metric": "validation_loss"}, "validation_loss"), (WRITER, {}, "validation_loss")],
)
def test_a_sweep_of_rankers_is_not_decided_by_their_loss_unasked(tmp_path, benchmark, named, expected):
    assert with_default_metric(*planned(tmp_path, benchmark, **named)).metric == expected


@pytest.mark.parametrize(("benchmark", "expected"), [(RANKER, [0.8, 0.3]), (WRITER, [0.5, 0.9])])
def test_asha_compares_rankers_by_their_ranks_and_others_by_their_loss(tmp_path, benchmark, expected):
    store, (_, (trial, _)) = Store(tmp_path / "store"), planned(tmp_path, benchmark)
    collapsed = {"loss": 0.5, "validation_loss": 0.5, "validation_mrr": 0.2}
    learning = {"loss": 0.4, "validation_loss": 0.9, "validation_mrr": 0.7}
    for key in trial.training_keys:
        write_live_curve(store, key, [{"loss": 1.0}, collapsed, learning])
    assert trial.validation_errors(store) == pytest.approx(expected)
