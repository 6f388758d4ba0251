"""A cell across two hosts with Debian's /etc/hosts, submitted as docs/deploying.md says."""

import time

import pytest
import torch

from idiomgrid.report.leaderboard import cell_scores
from idiomgrid.store.artifacts import Store
from tests import grids, tiny
from tests.cluster.hosts import Hosts, are_allowed

pytestmark = pytest.mark.optin
S3_AWAY_SECONDS = 60
UNTIL_THE_NEXT_CHECKPOINT = """
import fnmatch, time
from idiomgrid.store.files import Files
files = Files("s3://idioms/faults")
def checkpoints():
    return [files.read(f"artifacts/{key}/manifest.json") for key in fnmatch.filter(files.names("artifacts"), "check*")]
before = checkpoints()
while not any(now := checkpoints()) or now == before:
    time.sleep(0.5)
"""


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
    try:
        hosts.start()
        yield hosts
    finally:
        hosts.stop()


def submit(hosts, name):
    job = ["jobs/grid.py", hosts.folder / "tiny.yaml", "--out", f"s3://idioms/{name}"]
    log = hosts.folder / f"{name}.log"
    return hosts.launch("head", "ray", "job", "submit", "--working-dir", ".", "--", *job, log=log), log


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


def test_a_cell_trains_across_two_hosts_and_is_judged_on_serve(calm):
    training, _, scores = calm
    assert (training["workers"], training["resumed_at_step"]) == (2, 0)
    assert scores.keys() == {"rougeL", "idio_tone"}


def test_a_lost_host_and_an_absent_s3_change_neither_weights_nor_scores(hosts, calm):
    job, log = submit(hosts, "faults")
    until_the_next_checkpoint = ["timeout", "600", "python", "-c", UNTIL_THE_NEXT_CHECKPOINT]
    hosts.run("head", *until_the_next_checkpoint)
    hosts.cut_off_worker()
    grids.wait_until(lambda: "more minutes for nodes that hold 2 worker(s)" in log.read_text() or job.poll())
    resumed = hosts.launch("head", *until_the_next_checkpoint)
    hosts.replace_worker()
    assert resumed.wait() == 0, log.read_text()
    hosts.s3_server().suspend()
    time.sleep(S3_AWAY_SECONDS)
    hosts.s3_server().resume()

    training, weights, scores = results(hosts, "faults", job, log)
    assert training["resumed_at_step"] > 0
    torch.testing.assert_close(weights, calm[1], atol=0, rtol=0)
    assert scores == calm[2]
