"""The shipped GPU benchmarks, end to end on tiny models."""

import csv
import json

import pyarrow.parquet as pq
import pytest

from idiomgrid.cli import main
from idiomgrid.cluster.connection import connect
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from tests import grids, tiny

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    grids.corpus(folder)
    settings = {
        "models": [tiny.qwen(folder / "qwen")],
        "seeds": [0],
        "signal_encoders": {"image": tiny.vit(folder / "vit"), "text": tiny.bert(folder / "bert")},
        "resources": {},
        "training.epochs": 1,
        "generation.max_new_tokens": 4,
    }
    return folder, settings


@pytest.fixture(scope="module")
def on_ray(small):
    folder, settings = small
    with connect():
        yield folder, settings | {"resources": {"cpus_per_worker": 1}}


def run(benchmark, data, out, settings):
    changes = [part for name, value in settings.items() for part in ("--set", f"{name}={json.dumps(value)}")]
    return main(["run", benchmark, "--data", str(data), "--out", str(out), *changes])


def items(out, record):
    return pq.read_table(Store(out).open(record.score) / "items.parquet").to_pylist()


def test_cross_lingual_tests_on_the_held_out_language_alone(small, tmp_path):
    folder, settings = small
    changes = {"variants": ["zero_shot"], "scoring.metrics": ["rougeL"], "evaluation.shuffle_pictures": True}
    assert run("cross-lingual", folder / "idioms.csv", tmp_path, settings | changes) == 0
    tested = {
        cell.benchmark: [item["language"] for item in items(tmp_path, cell)] for cell in read_cells(Store(tmp_path))
    }
    names = {"hindi": "hi", "bengali": "bn", "thai": "th"}
    assert tested == {f"cross-lingual/{name}": [code] * 10 for name, code in names.items()}


def test_v_flute_finishes_its_other_cells_when_one_diverges(on_ray, tmp_path, capsys):
    folder, settings = on_ray
    with (folder / "v-flute.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["id", "source_dataset", "phenomenon", "path", "claim", "label", "explanation"])
        for row in range(20):
            label = ["entailment", "contradiction"][row % 2]
            table.writerow([row, "memecap", "humor", f"images/{row}.png", f"Claim {row}.", label, "It shows so."])
    [model] = settings["models"]
    wild = {"id": model, "name": "wild", "variants": ["finetune"], "set": {"training.learning_rate": 1e38}}
    changes = {"models": [wild, {"id": model, "variants": ["hybrid_moe"]}], "scoring.metrics": ["accuracy", "rougeL"]}

    assert run("v-flute", file.name, tmp_path, settings | changes) == 1
    assert "failed: wild finetune seed 0: the loss or its gradient stopped" in capsys.readouterr().err
    assert len(items(tmp_path, grids.cell(tmp_path))) == 2


def test_a_cell_that_the_cluster_cannot_hold_is_refused_before_anything_runs(on_ray, tmp_path, capsys):
    folder, settings = on_ray
    changes = {"scoring.metrics": ["idio_tone"], "resources": {"workers": 4096}}
    changes["judges.tone"] = {"engine": "vllm", "model": settings["models"][0], "replicas": 4096}
    assert run("paper", folder / "idioms.csv", tmp_path, settings | changes) == 2
    errors = capsys.readouterr().err
    assert "needs 4096 worker(s)" in errors
    assert "the tone judge needs 4096 replica(s)" in errors
    assert [name.partition("-")[0] for name in Store(tmp_path).files.names("artifacts")] == ["data"]
