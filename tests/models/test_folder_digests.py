import hashlib
import os

import pytest

from idiomgrid.spec import folders


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    file = tmp_path / "model.safetensors"
    file.write_bytes(b"a" * 2**20)
    return file


def digest_of(file):
    return folders.file_digests({"weights": file})["weights"]


def test_a_machine_reads_weights_once(weights, monkeypatch):
    expected = hashlib.sha256(weights.read_bytes()).hexdigest()
    assert digest_of(weights) == expected
    monkeypatch.setattr(hashlib, "file_digest", None)
    assert digest_of(weights) == expected


def test_other_weights_of_the_same_size_and_date_are_noticed(weights):
    digest_of(weights)
    before = weights.stat()
    while weights.stat().st_ctime_ns == before.st_ctime_ns:
        weights.write_bytes(b"b" * 2**20)
        os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digest_of(weights) == hashlib.sha256(b"b" * 2**20).hexdigest()


def test_a_cache_that_cannot_be_written_costs_only_time(weights, tmp_path):
    (tmp_path / "cache").touch()
    assert digest_of(weights) == hashlib.sha256(weights.read_bytes()).hexdigest()
