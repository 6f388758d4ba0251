"""`ray job submit` on two worker nodes, with the store on S3 and an MLflow server."""

import shutil

import httpx
import pytest
import torch

from idiomgrid.report.leaderboard import cell_scores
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
    return grids.benchmark(tmp_path_factory.mktemp("grid"))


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


def test_a_cell_across_two_nodes_equals_one_worker_in_both_zero_stages(cluster, benchmark):
    assert httpx.get(cluster.urls["jobs"] + "/api/jobs/").status_code == 401
    spread = ["resources.workers=2", "resources.spread=true"]
    ways = {"one": [], "zero2": spread, "zero3": [*spread, "training.zero_stage=3"]}
    for name, changes in ways.items():
        assert "hybrid_moe" in cluster.finish(cluster.submit(*arguments(benchmark, name, *changes)))
        assert mlflow_runs(cluster, name) == ["FINISHED"]
    one = "s3://idioms/one"
    for out in ("s3://idioms/zero2", "s3://idioms/zero3"):
        assert Store(out).manifest(grids.cell(out).artifacts("train")[0]).meta["workers"] == 2
        assert len(curve(out)) == 12
        assert curve(out) == pytest.approx(curve(one), rel=1e-4)
        torch.testing.assert_close(grids.weights(out), grids.weights(one), atol=2e-3, rtol=0)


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


def test_faults_change_neither_weights_nor_scores(cluster, benchmark):
    changes = ["training.epochs=20", "training.checkpoint_seconds=0", "lora.dropout=0.1"]
    out, calm = "s3://idioms/faults", "s3://idioms/calm"
    undisturbed = cluster.submit(*arguments(benchmark, "calm", *changes))
    cluster.finish(undisturbed)

    def after_more_steps(job):
        wanted = len(curve(out)) + 3
        grids.wait_until(lambda: len(curve(out)) >= wanted or cluster.ended(job))
        [(worker, node)] = cluster.running("ray::RayTrainWorker")
        return worker, node

    job = cluster.submit(*arguments(benchmark, "faults", *changes))
    after_more_steps(job)[0].kill()
    cluster.kill(after_more_steps(job)[1])
    after_more_steps(job)
    for driver, _ in cluster.running("python3 jobs/grid.py"):
        driver.kill()
    cluster.finish(job, "FAILED")
    grids.wait_until(cluster.is_idle, seconds=120)

    job = cluster.submit(*arguments(benchmark, "faults", *changes))
    after_more_steps(job)
    cluster.ray_job("stop", job)
    grids.wait_until(cluster.is_idle, seconds=120)

    job = cluster.submit(*arguments(benchmark, "faults", *changes))
    after_more_steps(job)
    cluster.kill(cluster.mlflow)
    assert "the next run publishes what is missing" in cluster.finish(job)
    cluster.start_mlflow()
    grids.wait_until(lambda: answers(cluster.urls["mlflow"] + "/health"))
    cluster.finish(cluster.submit(*arguments(benchmark, "faults", *changes)))

    assert Store(out).manifest(grids.cell(out).artifacts("train")[0]).meta["resumed_at_step"] >= 9
    assert curve(out) == curve(calm)
    torch.testing.assert_close(grids.weights(out), grids.weights(calm), atol=0, rtol=0)
    assert cell_scores(Store(out), grids.cell(out)) == cell_scores(Store(calm), grids.cell(calm)) != {}
    assert mlflow_runs(cluster, "faults") == ["FINISHED"]
