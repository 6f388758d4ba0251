"""The runner without Ray."""

import json
import os
import random
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest
import torch

from idiomgrid.cli import main, watching
from idiomgrid.cluster import local
from idiomgrid.cluster.assignments import Assignment
from idiomgrid.cluster.runner import Runner
from idiomgrid.report.leaderboard import cell_scores
from idiomgrid.spec.training import Resources
from idiomgrid.store.artifacts import Store
from tests import grids, tiny
from tests.cluster.steps import step
from tests.judges.scripted import completion, faithful, scripted_endpoint


def assigned(*steps, **resources):
    return [Assignment(each, Resources(**resources), each.name, model=each.name) for each in steps]


@pytest.mark.slow
def test_a_run_with_nothing_to_train_never_imports_ray(tmp_path):
    judged = {"judges": {"tone": {"model": tiny.nli(tmp_path / "nli")}}, "scoring": {"metrics": ["chrf", "idio_tone"]}}
    file = grids.benchmark(tmp_path, variants=["zero_shot"], **judged)
    script = "import sys; from idiomgrid.cli import main; sys.exit(main(sys.argv[1:]) or 'ray' in sys.modules)"
    command = [sys.executable, "-c", script, "run", file, "--out", tmp_path / "store"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "zero_shot" in done.stdout
    assert grids.to_do(file, tmp_path / "store") == []


@pytest.mark.parametrize(
    ("assignments", "gpus", "expected"),
    [
        (assigned(step("a"), step("b")), 1, False),
        (assigned(step("a"), step("b", runs_on="driver")), 8, False),
        (assigned(step("a"), step("b")), 2, True),
        (assigned(step("a", runs_on="trainers")), 0, True),
        (assigned(step("a", runs_on="served")), 0, True),
        (assigned(step("a"), gpus_per_worker=0), 1, True),
        (assigned(step("a"), cpus_per_worker=1), 0, True),
    ],
)
def test_ray_starts_only_where_it_has_something_to_do(monkeypatch, assignments, gpus, expected):
    monkeypatch.setattr(local, "_gpus", lambda: gpus)
    assert local.needs_ray(assignments) == expected
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    assert local.needs_ray(assignments)


def test_a_failure_stops_only_what_cannot_do_without_it_and_the_callers_state_stays(tmp_path):
    first = step("first")
    refused, full = step("refused", "refuse", first=first), step("full", "exhaust", first=first)
    orphan = step("orphan", refused=refused)
    scores = step("scores", runs_on="driver", first=first, optional=["extra"], extra=orphan)
    store, order = Store(tmp_path), []

    def state():
        return random.getstate(), torch.get_rng_state().tolist(), torch.get_num_threads(), torch.is_grad_enabled()

    with torch.no_grad():
        before, runner = state(), Runner(store, lambda each, _: order.append(each.label))
        failures = runner.run(assigned(first, refused, full, orphan, scores))
        assert state() == before
    assert order == ["first", "refused", "scores", "full"]
    assert failures.keys() == {refused.key, full.key}
    assert "micro_batch_size" in str(failures[full.key])
    assert store.manifest(first.key).meta["pid"] == os.getpid()


def test_ctrl_c_stops_the_step_itself(tmp_path):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as stopped:
            Runner(Store(tmp_path)).run(assigned(step("slow", "interrupt")))
    finally:
        signal.signal(signal.SIGINT, before)
    assert stopped.traceback[-1].name == "interrupt"


@pytest.mark.slow
def test_a_judge_that_dies_for_good_exits_with_1_and_the_other_scores_are_written(tmp_path, capsys):
    with scripted_endpoint(lambda body: completion("to see ahead")) as url, socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        tone = {"engine": "openai", "base_url": f"http://127.0.0.1:{dead.getsockname()[1]}/v1", "model": "m"}
        changes = {"judges": {"tone": tone | {"retries": 0}}, "scoring": {"metrics": ["rougeL", "idio_tone"]}}
        file = grids.benchmark(tmp_path, models=[{"id": "m", "base_url": url}], variants=["zero_shot"], **changes)
        assert main(["run", str(file), "--out", str(tmp_path / "store")]) == 1
    assert "failed: m zero_shot seed 0" in capsys.readouterr().err
    assert cell_scores(Store(tmp_path / "store"), grids.cell(tmp_path / "store", "zero_shot"))["rougeL"] > 0


@pytest.mark.slow
def test_a_rows_unjudged_scores_are_shown_and_published_before_the_judge_starts(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(watching, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(watching, "SYNC_SECONDS", 0)
    out, before_the_judge = tmp_path / "store", {}

    def published():
        with (
            suppress(sqlite3.Error),
            closing(sqlite3.connect(f"file:{out}/mlflow/mlflow.db?mode=ro", uri=True)) as database,
        ):
            return {key for (key,) in database.execute("select key from metrics")} & {"rougeL", "idio_tone"}

    def serve(body):
        if body["model"] != "judge":
            return completion("Humor, to see ahead")
        if not before_the_judge:
            before_the_judge.update(
                mlflow=grids.wait_until(published), report=cell_scores(Store(out), grids.cell(out, "zero_shot"))
            )
        return faithful(body)

    with scripted_endpoint(serve) as url:
        tone = {"engine": "openai", "base_url": url, "model": "judge", "concurrency": 1}
        changes = {"judges": {"tone": tone}, "scoring": {"metrics": ["rougeL", "idio_tone"]}}
        file = grids.benchmark(tmp_path, models=[{"id": "m", "base_url": url}], variants=["zero_shot"], **changes)
        assert main(["run", str(file), "--out", str(out)]) == 0
    scores = cell_scores(Store(out), grids.cell(out, "zero_shot"))
    assert before_the_judge == {"mlflow": {"rougeL"}, "report": {"rougeL": scores["rougeL"]}}
    assert published() == scores.keys() == {"rougeL", "idio_tone"}
    progress = capsys.readouterr().err
    assert f"scores without the judges done, rougeL {scores['rougeL']:.3f}" in progress.partition("verdicts done")[0]
    assert grids.to_do(file, out) == []


@pytest.mark.slow
def test_one_sets_scores_come_before_the_next_sets_floor(tmp_path, capsys):
    (tmp_path / "questions.csv").write_text("context,option1,option2,answer,split\nhot,fire,ice,fire,test\n")
    settings = {"task": "choice", "data": {"path": "questions.csv"}, "models": [tiny.causal_lm(tmp_path / "lm")]}
    settings |= {"variants": ["zero_shot"], "conditions": {"first": {}, "second": {"chat": False}}}
    (tmp_path / "two.yaml").write_text(json.dumps(settings))
    assert main(["run", str(tmp_path / "two.yaml"), "--out", str(tmp_path / "store")]) == 0
    log = capsys.readouterr().err
    assert log.index("(first): likelihoods done") < log.index("(second): options only done")
