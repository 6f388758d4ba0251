import json

import pytest

from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.plan import Planner
from idiomgrid.pipeline.sweeping import plan_trials, with_default_metric
from idiomgrid.spec.sweep import Sweep
from idiomgrid.store.artifacts import Store
from tests import admire_files, grids

RANKER = {"task": "admire", "data": {"path": "admire"}, "models": ["some/encoder"], "variants": ["idiomranker_x"]}
WRITER = {"data": {"path": "idioms.csv"}, "models": ["some/model"], "variants": ["finetune"]}


@pytest.mark.parametrize(
    ("benchmark", "named", "expected"),
    [(RANKER, {}, "top1"), (RANKER, {"metric": "validation_loss"}, "validation_loss"), (WRITER, {}, "validation_loss")],
)
def test_a_sweep_of_rankers_is_not_decided_by_their_loss_unasked(tmp_path, benchmark, named, expected):
    grids.corpus(tmp_path)
    admire_files.release(tmp_path / "admire", more=True)
    (tmp_path / "mine.yaml").write_text(json.dumps(benchmark))
    sweep = Sweep(name="ranks", benchmark="mine.yaml", space={"lora.rank": [2, 4]}, **named)
    grid, planner = Grid(find_document(str(tmp_path / "mine.yaml"))), Planner(Store(tmp_path / "store"), ask_hub=False)
    trials = plan_trials(sweep, grid, [{"lora.rank": 2}, {"lora.rank": 4}], {}, planner)
    assert with_default_metric(sweep, trials).metric == expected
