import json
import sqlite3
from contextlib import closing

import pytest
import ray
from ray.util import placement_group_table

from idiomgrid.cli import main
from idiomgrid.cluster.connection import connect
from idiomgrid.cluster.tune import draw_points
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.spec.sweep import Sweep
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from idiomgrid.store.curves import read_curve
from tests import grids

RATE = "training.learning_rate"


def test_random_points_follow_from_the_seed_and_stay_in_range():
    space = {RATE: {"low": 1e-5, "high": 1e-2, "log": True}, "lora.rank": {"low": 1, "high": 2}, "precision": ["bf16"]}
    sweep = Sweep(name="s", benchmark="b", space=space, search="random", trials=12)
    points = draw_points(sweep)
    assert points == draw_points(sweep) != draw_points(sweep.model_copy(update={"search_seed": 1}))
    assert len(points) == 12
    assert all(1e-5 <= point[RATE] <= 1e-2 for point in points)
    assert {point["lora.rank"] for point in points} == {1, 2}


def test_a_sweep_cannot_choose_on_test_data():
    with pytest.raises(ValueError, match="cannot be swept"):
        Sweep(name="s", benchmark="b", space={"evaluation.split": ["test"]})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("sweep.trials=3", "trials needs `search: random`"),
        ("sweep.space={resources.workers: [1, 2]}", "changes no result"),
        ("sweep.asha.grace_epochs=4", "asha can stop no trial"),
        (f"{RATE}=0.5", "the sweep sets it for each trial"),
        ("evaluation.split=test", "the sweep sets it for each trial"),
    ],
)
def test_a_setting_that_a_sweep_would_ignore_is_refused(tmp_path, capsys, change, cause):
    grids.benchmark(tmp_path, variants=["finetune"])
    (tmp_path / "rates.yaml").write_text(json.dumps({"benchmark": "tiny.yaml", "space": {RATE: [0.1, 0.2]}}))
    assert main(["sweep", str(tmp_path / "rates.yaml"), "--out", str(tmp_path / "store"), "--set", change]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_asha_stops_a_poor_trial_and_more_trials_than_places_finish(tmp_path, capsys):
    grids.benchmark(tmp_path, variants=["finetune"], training={"epochs": 80, "batch_size": 8})
    sweep = {"benchmark": "tiny.yaml", "space": {RATE: [0.003, 1e-7]}, "asha": {"grace_epochs": 2}}
    (tmp_path / "rates.yaml").write_text(json.dumps(sweep))
    command = ["sweep", str(tmp_path / "rates.yaml"), "--out", str(tmp_path / "store")]
    capsys.readouterr()  # Saving the tiny models prints.
    with connect():
        assert main(command) == 0
        table = capsys.readouterr().out
        grids.wait_until(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"], seconds=30)
        assert {group["state"] for group in placement_group_table().values()} == {"REMOVED"}

        store = Store(tmp_path / "store")
        cells = {record.settings[RATE]: record for record in read_cells(store)}
        steps = {rate: len(read_curve(store, record.artifacts("train")[0])) for rate, record in cells.items()}
        assert steps[0.003] == 240 > steps[1e-7] >= 6
        assert "stopped early" in table
        assert {record.settings["evaluation.split"] for record in cells.values()} == {"validation"}

        assert main(command) == 0
        assert capsys.readouterr().out == table
        assert len(read_curve(store, cells[1e-7].artifacts("train")[0])) == steps[1e-7]

    with closing(sqlite3.connect(tmp_path / "store/mlflow/mlflow.db")) as database:
        children = "select status from runs join tags using (run_uuid) where key = 'mlflow.parentRunId'"
        assert sorted(database.execute(children)) == [("FINISHED",), ("KILLED",)]
    best = Grid(find_document(str(tmp_path / "store/sweeps/rates/best.yaml"))).cells()[0].settings
    assert (best.training.learning_rate, best.training.epochs, best.evaluation.split) == (0.003, 80, "test")
    assert best.data.path == tmp_path / "idioms.csv"
    assert (tmp_path / "store/sweeps/rates/trials.png").read_bytes().startswith(b"\x89PNG")
