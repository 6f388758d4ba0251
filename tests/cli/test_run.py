"""One tiny grid on an embedded Ray, and what users do with it afterwards."""

import csv
import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing

import psutil
import pyarrow.parquet as pq
import pytest
import torch

from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.cli import main
from idiomgrid.data.pictures import open_picture
from idiomgrid.models.export import load
from idiomgrid.report.results import read_result
from idiomgrid.store.artifacts import Store
from idiomgrid.store.curves import checkpoint_key, read_curve
from idiomgrid.store.records import StoredData
from tests import grids, tiny

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def benchmark(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid")
    return grids.benchmark(
        folder,
        variants=["zero_shot", "hybrid_moe"],
        judges={"tone": {"model": tiny.nli(folder / "nli")}},
        scoring={"metrics": ["rougeL", "chrf", "idio_tone"]},
        training={"epochs": 100, "batch_size": 8, "learning_rate": 0.01, "checkpoint_seconds": 0},
        resources={"cpus_per_worker": 1},
    )


@pytest.fixture(scope="module")
def interrupted(benchmark):
    """Presses Ctrl-C in the middle of training. Gives the processes that the run had, and what they listened on."""
    out = benchmark.with_name("store")
    process = grids.start("run", benchmark, "--out", out)
    try:
        grids.wait_until(lambda: process.poll() is not None or any(out.glob("artifacts/checkpoint-*/manifest.json")))
        family = psutil.Process(process.pid).children(recursive=True)
        pids = {process.pid, *(child.pid for child in family)}
        listening = {c.laddr.ip for c in psutil.net_connections() if c.pid in pids and c.status == psutil.CONN_LISTEN}
        os.killpg(process.pid, signal.SIGINT)
    finally:
        grids.finish(process, status=130)
    return family, listening


@pytest.fixture(scope="module")
def finished(benchmark, interrupted):
    out = benchmark.with_name("store")
    return out, *grids.idiomgrid("run", benchmark, "--out", out)


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "store")


def attempts(out, kind=""):
    return {path.parent.name: json.loads(path.read_text())["attempt"] for path in out.glob(f"artifacts/{kind}*/*.json")}


def mlflow_runs(out):
    with closing(sqlite3.connect(out / "mlflow/mlflow.db")) as database:
        return sorted(database.execute("select run_uuid, status from runs where lifecycle_stage = 'active'"))


def predictions(out):
    table = pq.read_table(Store(out).open(grids.cell(out).artifacts("predict")[0]) / "predictions.parquet")
    return dict(zip(table["id"].to_pylist(), table["prediction"].to_pylist(), strict=True))


def evaluated(out):
    data = StoredData(Store(out).open(grids.cell(out).artifacts("data")[0]), Idiom)
    return [(record, data.picture(record.image)) for record in data.split("test")]


def test_the_embedded_ray_listens_on_loopback_only(interrupted):
    assert interrupted[1]
    assert interrupted[1] <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_ctrl_c_leaves_no_process_and_the_next_run_resumes(interrupted, finished):
    alive = psutil.wait_procs(interrupted[0], timeout=30)[1]
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    store, [key] = Store(finished[0]), grids.cell(finished[0]).artifacts("train")
    assert store.manifest(key).meta["resumed_at_step"] > 0
    assert store.manifest(checkpoint_key(key)) is None
    curve = read_curve(store, key)
    assert [point["step"] for point in curve] == list(range(1, 301))
    assert curve[-1]["loss"] < curve[0]["loss"] * 0.8


def test_results_go_to_standard_output_and_a_few_lines_of_progress_to_standard_error(finished):
    out, table, progress = finished
    assert "hybrid_moe" in table
    assert "zero_shot" in table
    # Indented lines come with the clock, so their number depends on the machine.
    assert sum(not line.startswith(" " * 8) for line in progress.splitlines()) < 25, progress
    assert [status for _, status in mlflow_runs(out)] == ["FINISHED"] * 2
    result = read_result(Store(out), grids.cell(out))
    [panel] = result.panels
    assert {language: sum(shares) for language, *shares, _ in panel.rows} == pytest.approx(
        dict.fromkeys(grids.WORDS, 1)
    )
    assert result.figures == {f"gate_entropy/{row[0]}": row[-1] for row in panel.rows}


def test_running_again_makes_nothing_and_adds_no_mlflow_run(benchmark, finished, capsys):
    out = finished[0]
    before = attempts(out), mlflow_runs(out)
    assert grids.idiomgrid("run", benchmark, "--out", out)[0] == finished[1]
    assert (attempts(out), mlflow_runs(out)) == before
    assert main(["plan", str(benchmark), "--out", str(out), "--json"]) == 0
    assert [row["done"] for row in json.loads(capsys.readouterr().out)["cells"]] == [True, True]


def test_another_judge_judges_again_damage_is_repaired_and_nothing_trains(benchmark, out):
    trained, judged, expected = attempts(out, "train"), attempts(out, "judge"), predictions(out)
    file = Store(out).open(grids.cell(out).artifacts("predict")[0]) / "predictions.parquet"
    file.write_bytes(file.read_bytes()[::-1])
    key = file.parents[1].name
    # With nothing to train and no cores to reserve, Ray is not started.
    changes = ["--set=judges.tone.threshold=0.9", "--set=resources.cpus_per_worker=null"]
    grids.printed("run", benchmark, "--out", out, *changes)
    assert attempts(out, "train") == trained
    assert len(attempts(out, "judge")) == 2 * len(judged)
    assert pq.read_table(Store(out).open(key) / file.name)["prediction"].to_pylist() == list(expected.values())


def test_explain_and_an_exported_cell_give_the_leaderboards_answers(out, tmp_path, capsys):
    cell = ["--out", str(out), "--only", "variant=hybrid_moe"]
    record, picture = evaluated(out)[0]
    assert main(["explain", record.idiom, "--image", str(picture), *cell]) == 0
    assert capsys.readouterr().out == predictions(out)[record.id] + "\n"

    assert main(["export", str(tmp_path / "exported"), *cell]) == 0
    model = load(tmp_path / "exported", device=torch.device("cpu"))
    answers = {record.id: model.explain(record.idiom, open_picture(picture)) for record, picture in evaluated(out)}
    assert answers == predictions(out)
    assert all(answers.values())


def test_outside_predictions_join_the_leaderboard(benchmark, out, tmp_path, capsys):
    with (tmp_path / "theirs.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "prediction"), *((r.id, r.description) for r, _ in evaluated(out))])
    files = ["--gold", benchmark.with_name("idioms.csv"), "--pred", file.name, "--benchmark", benchmark]
    scores = grids.printed(
        "score", "explain", *files, "--name", "oracle", "--metrics", "rougeL", "--json", "--out", out
    )
    assert json.loads(scores) == {"rougeL": 1}
    assert main(["report", "--format", "json", "--out", str(out)]) == 0
    rows = {row["model"]: row["metrics"]["rougeL"]["value"] for row in json.loads(capsys.readouterr().out)}
    assert rows["oracle"] == 1 > rows["vlm"]


def test_data_shows_which_tokens_are_supervised(benchmark, capsys):
    corpus = str(benchmark.with_name("idioms.csv"))
    assert main(["data", "explain", corpus, "--show-prompt", "--benchmark", str(benchmark)]) == 0
    prompt, answer = capsys.readouterr().out.split("⟦")
    assert "आँख 0" in prompt
    assert answer.strip().startswith("Literally: an eye. Meaning: to see ahead")
