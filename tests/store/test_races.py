"""Two jobs on one store: in a folder, on a small S3 server of our own, and on SeaweedFS."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from huggingface_hub import constants

from benchmarks.speed.bucket import serving_bucket
from idiomgrid.store import files
from idiomgrid.store.artifacts import Store
from idiomgrid.store.files import Files

JOBS = 3
NEEDS_WEED = pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS's `weed` on the PATH")


@pytest.fixture(scope="module", params=["folder", "bucket", pytest.param("weed", marks=[pytest.mark.slow, NEEDS_WEED])])
def location(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("races")
    if request.param == "folder":
        yield str(folder)
        return
    with pytest.MonkeyPatch.context() as patch, serving_bucket() as bucket:
        patch.setattr(constants, "HF_ASSETS_CACHE", folder / "assets")
        variables = bucket.environment
        if request.param == "weed":
            from tests.cluster.services import Cluster

            cluster = Cluster(folder)
            request.addfinalizer(cluster.stop)
            cluster.start_s3()
            variables = cluster.aws
        for name, value in variables.items():
            patch.setenv(name, value)
        yield "s3://idioms/store"


@pytest.fixture
def slow_writes(monkeypatch):
    """Widens the gap between a job's look at the store and its write."""
    write = Files.write

    def slowly(self, path, content):
        time.sleep(0 if ".lock" in path else 0.2)
        write(self, path, content)

    monkeypatch.setattr(Files, "write", slowly)


def test_of_jobs_that_finish_together_one_is_kept_and_all_read_that_one(location, slow_writes):
    together = threading.Barrier(JOBS)

    def job(number):
        store = Store(location)
        with store.create("raced", {}) as draft:
            (draft.folder / "file").write_text(str(number))
            together.wait()
        return store.manifest("raced").attempt, (store.open("raced") / "file").read_text()

    with ThreadPoolExecutor(JOBS) as jobs:
        [(attempt, _)] = set(jobs.map(job, range(JOBS)))
    left = Files(location).sizes("artifacts/raced")
    assert [name for name in left if name.endswith("/file")] == [f"{attempt}/file"]


def test_a_job_that_is_slow_to_publish_replaces_nothing(location, monkeypatch):
    slower, publish = Store(location), Store._publish

    def overtaken(manifest, draft_of_slower):
        with Store(location).create("overtaken", {}) as draft:
            (draft.folder / "file").write_text("faster")
        publish(slower, manifest, draft_of_slower)

    monkeypatch.setattr(slower, "_publish", overtaken)
    with slower.create("overtaken", {}) as draft:
        (draft.folder / "file").write_text("slower")
    assert (slower.open("overtaken") / "file").read_text() == "faster"


def test_jobs_agree_on_a_file_that_is_written_once(location, slow_writes):
    with ThreadPoolExecutor(JOBS) as jobs:
        [agreed] = set(jobs.map(lambda number: Files(location).write_once("pins/model", b"%d" % number), range(JOBS)))
    assert Files(location).read("pins/model") == agreed


@pytest.mark.slow
def test_the_lock_of_a_job_that_died_is_taken_over(location, monkeypatch):
    if Files(location).is_local:
        pytest.skip("the operating system frees it")
    monkeypatch.setattr(files, "LOCK_SECONDS", 0.3)
    Files(location).write("orphaned/.lock/dead", b"")
    assert Files(location).write_once("orphaned/file", b"mine") == b"mine"
    assert Files(location).names("orphaned/.lock") == []


@pytest.mark.slow
def test_a_lock_that_is_held_for_long_is_not_taken_over(location, monkeypatch):
    monkeypatch.setattr(files, "LOCK_SECONDS", 1)
    monkeypatch.setattr(files, "RENEW_SECONDS", 0.05)
    with ThreadPoolExecutor(1) as other, Files(location).lock("long"):
        waiter = other.submit(Files(location).write_once, "long/file", b"the waiter's")
        time.sleep(0.5 if Files(location).is_local else 3)
        Files(location).write("long/file", b"the holder's")
    assert waiter.result() == b"the holder's"
