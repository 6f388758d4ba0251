"""`ray job submit` on two worker nodes, with the store on S3 and an MLflow server."""

import shutil

import httpx
import pytest
import torch

from idiomgrid.store.artifacts import Store
from idiomgrid.store.curves import read_curve
from tests import grids
from tests.cluster.services import Cluster, answers

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS's `weed` on the PATH, as the S3 server"),
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in cluster.aws.items():
            patch.setenv(name, value)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture(scope="module")
def benchmark(tmp_path_factory):
    return grids.benchmark(
        tmp_path_factory.mktemp("grid"), training={"epochs": 10, "batch_size": 8, "learning_rate": 0.002}
    )


def curve(out):
    keys = Store(out).files.names("cells") and grids.cell(out).artifacts("train")
    return [point["loss"] for point in read_curve(Store(out), keys[0])] if keys else []


def mlflow_runs(cluster, name):
    api = cluster.urls["mlflow"] + "/api/2.0/mlflow"
    experiment = httpx.get(f"{api}/experiments/get-by-name", params={"experiment_name": name}).json()["experiment"]
    runs = httpx.post(f"{api}/runs/search", json={"experiment_ids": [experiment["experiment_id"]]}).json()["runs"]
    return [run["info"]["status"] for run in runs]


def arguments(benchmark, name, *changes):
    return [benchmark, f"--out=s3://idioms/{name}", *(f"--set={change}" for change in (f"name={name}", *changes))]


@pytest.fixture(scope="module")
def alone(benchmark):
    """The store of one undisturbed worker."""
    grids.run_here(benchmark, benchmark.with_name("alone"))
    return benchmark.with_name("alone")


def test_a_job_that_is_stopped_and_then_loses_mlflow_ends_as_one_worker_would(cluster, benchmark, alone):
    assert httpx.get(cluster.urls["jobs"] + "/api/jobs/").status_code == 401
    changes = ["resources.workers=2", "resources.spread=true", "training.zero_stage=3", "training.checkpoint_seconds=0"]
    out, command = "s3://idioms/faults", arguments(benchmark, "faults", *changes)

    def after_more_steps():
        wanted, job = len(curve(out)) + 3, cluster.submit(*command)
        grids.wait_until(lambda: len(curve(out)) >= wanted or cluster.ended(job))
        return job

    cluster.ray_job("stop", after_more_steps())
    grids.wait_until(cluster.is_idle, seconds=120)

    job = after_more_steps()
    cluster.kill(cluster.mlflow)
    assert "the next run publishes what is missing" in cluster.finish(job)
    cluster.start_mlflow()
    grids.wait_until(lambda: answers(cluster.urls["mlflow"] + "/health"))
    assert "hybrid_moe" in cluster.finish(cluster.submit(*command))
    assert mlflow_runs(cluster, "faults") == ["FINISHED"]

    training = Store(out).manifest(grids.cell(out).artifacts("train")[0]).meta
    assert training["workers"] == 2
    assert training["resumed_at_step"] > 0
    assert curve(out) == pytest.approx(curve(alone), rel=1e-3)
    torch.testing.assert_close(grids.weights(out), grids.weights(alone), atol=1e-2, rtol=0)


def test_a_store_that_a_node_cannot_see_is_refused(cluster, benchmark, tmp_path):
    cluster.environment["AWS_SECRET_ACCESS_KEY"] = "wrong"
    stranger = cluster.start_node()
    cluster.environment |= cluster.aws
    try:
        grids.wait_until(lambda: cluster.cpus() == 3)
        logs = cluster.finish(cluster.submit(*arguments(benchmark, "unseen")), "FAILED")
        assert "cannot be seen from" in logs, logs
    finally:
        cluster.kill(stranger)
        grids.wait_until(lambda: cluster.cpus() == 2)
