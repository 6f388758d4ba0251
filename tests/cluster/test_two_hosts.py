"""A cell across two hosts with Debian's /etc/hosts, submitted as docs/deploying.md says."""

import json
import shutil
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
import torch
from PIL import Image

from idiomgrid.report.leaderboard import cell_scores
from idiomgrid.store.artifacts import Store
from tests import grids, tiny
from tests.cluster.hosts import Hosts, are_allowed

pytestmark = pytest.mark.slow
S3_AWAY_SECONDS = 60
UPLOAD = """
import os, sys
from pyarrow import fs
bucket = fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"])
fs.copy_files(sys.argv[1], "idioms/corpus", destination_filesystem=bucket)
"""
UNTIL_THE_NEXT_CHECKPOINT = """
import fnmatch, sys, time
from idiomgrid.store.files import Files
files = Files(f"s3://idioms/{sys.argv[1]}")
def checkpoints():
    return [files.read(f"artifacts/{key}/manifest.json") for key in fnmatch.filter(files.names("artifacts"), "check*")]
before = checkpoints()
while not any(now := checkpoints()) or now == before:
    time.sleep(0.5)
"""


def with_large_corpus(folder):
    """A checkout in which the corpus lies, with more bytes of pictures than Ray takes in a working directory."""
    checkout, noise = folder / "checkout", np.random.default_rng(0)
    for name in ("platform", "jobs", "benchmarks"):
        shutil.copytree(grids.REPOSITORY / name, checkout / name)
    shutil.copy(grids.REPOSITORY / ".rayignore", checkout)
    grids.corpus(checkout / "corpus")
    for picture in (checkout / "corpus/images").iterdir():
        Image.fromarray(noise.integers(256, size=(1300, 1300, 3), dtype=np.uint8)).save(picture, compress_level=0)
    assert sum(picture.stat().st_size for picture in (checkout / "corpus/images").iterdir()) > 150e6
    return checkout


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    if not are_allowed():
        pytest.skip("needs the right to make network namespaces, iproute2, and SeaweedFS's `weed` on the PATH")
    hosts = Hosts(tmp_path_factory.mktemp("hosts"))
    grids.benchmark(
        hosts.folder,
        variants=["finetune"],
        training={"epochs": 10, "batch_size": 8, "learning_rate": 0.01, "checkpoint_seconds": 0},
        judges={"tone": {"model": tiny.nli(hosts.folder / "nli"), "replicas": 1}},
        scoring={"metrics": ["rougeL", "idio_tone"]},
        resources={"workers": 2, "spread": True},
    )
    checkout = with_large_corpus(hosts.folder)
    try:
        hosts.start()
        hosts.run("head", "python", "-c", UPLOAD, checkout / "corpus")
        yield hosts
    finally:
        hosts.stop()


def submit(hosts, name, *changes, job=("jobs/grid.py", "tiny.yaml")):
    places = ["--data", "s3://idioms/corpus/idioms.csv", "--out", f"s3://idioms/{name}"]
    command = ["ray", "job", "submit", "--working-dir", hosts.folder / "checkout", "--", job[0], hosts.folder / job[1]]
    log = hosts.folder / f"{name}.log"
    return hosts.launch("head", *command, *places, *(f"--set={change}" for change in changes), log=log), log


def until_the_next_checkpoint(name):
    return ["timeout", "600", "python", "-c", UNTIL_THE_NEXT_CHECKPOINT, name]


def results(hosts, name, job, log):
    """Only the hosts reach the bucket, so one of them copies the store out."""
    assert job.wait(1200) == 0, log.read_text()
    out = hosts.folder / name
    hosts.run("worker", "python", "-m", "idiomgrid", "store", "merge", f"s3://idioms/{name}", "--out", out)
    record = grids.cell(out, "finetune")
    training = Store(out).manifest(record.artifacts("train")[0]).meta
    return training, grids.weights(out, "finetune"), cell_scores(Store(out), record)


@pytest.fixture(scope="module")
def calm(hosts):
    return results(hosts, "calm", *submit(hosts, "calm"))


def test_a_cell_trains_across_two_hosts_and_is_judged_on_serve(hosts, calm):
    training, _, scores = calm
    assert (training["workers"], training["resumed_at_step"]) == (2, 0)
    assert scores.keys() == {"rougeL", "idio_tone"}
    with closing(sqlite3.connect(hosts.folder / "mlflow.db")) as database:
        published = dict(database.execute("select key, value from latest_metrics"))
    assert published["rougeL"] == pytest.approx(scores["rougeL"])


def test_a_lost_host_and_an_absent_s3_change_neither_weights_nor_scores(hosts, calm):
    job, log = submit(hosts, "faults")
    hosts.run("head", *until_the_next_checkpoint("faults"))
    hosts.cut_off_worker()
    grids.wait_until(lambda: "more minutes for nodes that hold 2 worker(s)" in log.read_text() or job.poll())
    resumed = hosts.launch("head", *until_the_next_checkpoint("faults"))
    hosts.replace_worker()
    assert resumed.wait() == 0, log.read_text()
    hosts.s3_server().suspend()
    time.sleep(S3_AWAY_SECONDS)
    hosts.s3_server().resume()

    training, weights, scores = results(hosts, "faults", job, log)
    assert training["resumed_at_step"] > 0
    torch.testing.assert_close(weights, calm[1], atol=0, rtol=0)
    assert scores == calm[2]


@pytest.mark.optin
def test_zero_3_goes_on_after_the_head_is_lost(hosts, calm):
    submit(hosts, "head", "training.zero_stage=3")
    hosts.run("head", *until_the_next_checkpoint("head"))
    hosts.lose_ray()
    hosts.start_cluster()
    training, weights, _ = results(hosts, "head", *submit(hosts, "head", "training.zero_stage=3"))
    assert training["resumed_at_step"] > 0
    torch.testing.assert_close(weights, calm[1], atol=2e-2, rtol=0)


@pytest.mark.optin
def test_a_sweep_runs_its_trials_on_both_hosts(hosts):
    sweep = {"benchmark": "tiny.yaml", "space": {"training.learning_rate": [1e-7, 0.01]}}
    (hosts.folder / "rates.yaml").write_text(json.dumps(sweep))
    changes = ["resources={}", "training.epochs=2", "scoring.metrics=[rougeL]"]
    job, log = submit(hosts, "sweep", *changes, job=("jobs/sweep.py", "rates.yaml"))
    assert job.wait(1200) == 0, log.read_text()
    best = "from idiomgrid.store.files import Files; print(Files('s3://idioms/sweep').read('sweeps/rates/best.yaml'))"
    hosts.run("worker", "python", "-c", best, log=log)
    assert "learning_rate: 0.01" in log.read_text()
