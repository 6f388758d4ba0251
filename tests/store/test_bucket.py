"""A store on S3, against a server on loopback."""

import shutil

import pytest
from huggingface_hub import constants

from benchmarks.speed.bucket import serving_bucket
from idiomgrid.spec.base import Settings
from idiomgrid.store import progress
from idiomgrid.store.artifacts import Store
from idiomgrid.store.files import Files
from idiomgrid.store.steps import Job, Step


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path, raising=False)
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", tmp_path)
    with serving_bucket() as bucket:
        for name, value in bucket.environment.items():
            monkeypatch.setenv(name, value)
        yield bucket


@pytest.mark.slow
def test_throttling_that_outlasts_the_clients_own_tries_fails_nothing(bucket):
    files = Files("s3://bucket/store")
    bucket.throttled = 4
    files.write("file", b"content")
    bucket.throttled = 4
    assert files.read("file") == b"content"


def test_a_download_takes_few_requests_and_a_damaged_local_copy_discards_nothing(bucket):
    content = bytes(range(256)) * 2**15
    with Store("s3://bucket/store").create("key", {}) as draft:
        (draft.folder / "weights").write_bytes(content)
    shutil.rmtree(Store("s3://bucket/store").open("key"))  # As on another node.
    copy = Store("s3://bucket/store").open("key") / "weights"
    assert copy.read_bytes() == content
    assert sum(method == "GET" and key.endswith("/weights") for method, key in bucket.requests) == 1
    copy.write_bytes(b"junk")
    assert (Store("s3://bucket/store", repairs=True).open("key") / "weights").read_bytes() == content


def test_a_withdrawn_claim_that_arrives_late_does_not_hold_up_its_own_process(bucket):
    files = Files("s3://bucket/store")
    with files.lock("folder"):
        [claim] = files.names("folder/.lock")
    files.write(f"folder/.lock/{claim}", b"late")
    before = len(bucket.requests)
    with files.lock("folder"):
        assert claim not in files.names("folder/.lock")
    assert bucket.requests[before:].count(("GET", f"store/folder/.lock/{claim}")) == 1


def test_features_are_sent_once_and_stay_on_the_node_that_made_them(bucket, monkeypatch):
    monkeypatch.setattr(progress, "SAVE_SECONDS", 0)
    store, step = Store("s3://bucket/store"), Step("encode", "features", "", Settings())
    features = {f"{number}.bin": bytes([number]) * 2**20 for number in range(3)}
    with store.create(step.key, {}) as draft:

        def work(names):
            (draft.folder / names[0]).write_bytes(features[names[0]])

        progress.in_parts(Job(step, step.settings, store, draft), {name: name for name in features}, work, "pictures")
    assert bucket.received_bytes < 3.1 * 2**20
    folder = store.manifest(step.key).folder
    assert {name: bucket.objects[f"store/{folder}/{name}"] for name in features} == features
    assert {file.name: file.read_bytes() for file in Store("s3://bucket/store").open(step.key).iterdir()} == features
    assert not [key for method, key in bucket.requests if method == "GET" and key.endswith(".bin")]


@pytest.mark.slow
def test_a_lost_connection_is_tried_again_once_the_store_has_answered(bucket, capsys):
    bucket.dropped = 1000
    with pytest.raises(OSError, match="NETWORK_CONNECTION"):
        Files("s3://bucket/store").read("file")
    bucket.dropped = 0
    (store := Store("s3://bucket/store")).initialise()
    bucket.dropped = 8
    store.files.write("file", b"content")
    assert bucket.objects["store/file"] == b"content"
    assert "s3://bucket/store does not answer; trying for" in capsys.readouterr().err
