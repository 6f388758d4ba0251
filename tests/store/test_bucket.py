"""A store on S3, against a server on loopback."""

import pytest
from huggingface_hub import constants

from benchmarks.speed.bucket import serving_bucket
from idiomgrid.store.artifacts import Store
from idiomgrid.store.files import Files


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
    copy = Store("s3://bucket/store").open("key") / "weights"
    assert copy.read_bytes() == content
    assert sum(method == "GET" and key.endswith("/weights") for method, key in bucket.requests) == 1
    copy.write_bytes(b"junk")
    assert (Store("s3://bucket/store", mends=True).open("key") / "weights").read_bytes() == content
