"""Data in a bucket of an S3 server on loopback."""

from functools import partial
from pathlib import Path

import pytest
from huggingface_hub import cached_assets_path
from PIL import Image

from benchmarks.speed.bucket import serving_bucket
from idiomgrid.data.stored import content_digest
from idiomgrid.errors import InputError
from idiomgrid.pipeline.importing import Source
from idiomgrid.spec.data import Data, data_location
from idiomgrid.store.files import Files
from tests.admire_files import row, write
from tests.data.saving import save_text


@pytest.fixture
def bucket(monkeypatch, tmp_path_factory):
    copies = partial(cached_assets_path, assets_dir=tmp_path_factory.mktemp("copies"))
    monkeypatch.setattr("huggingface_hub.cached_assets_path", copies)
    with serving_bucket() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield Files("s3://idioms")


def upload(bucket, folder, key):
    bucket.upload(folder, key)
    return f"s3://idioms/{key}"


def read(task, location):
    return Source(task, Data(path=data_location(location), language="en")).read(decode_pictures=True)


def test_a_table_comes_with_the_pictures_that_it_names_and_follows_the_bucket(bucket, tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("a.png", "other.png"):
        Image.new("RGB", (2, 2)).save(tmp_path / "images" / name)
    table = save_text(tmp_path / "t.csv", [["idiom", "meaning", "image", "notes"], ["a", "m", "Images\\A.png", ""]])
    uri = upload(bucket, tmp_path, "corpus") + "/t.csv"
    dataset = read("explain", uri)
    assert content_digest(dataset) == content_digest(read("explain", table))
    assert [path.name for path in dataset.pictures["images/a.png"].parent.iterdir()] == ["a.png"]
    assert dataset.warnings[0].startswith(f"{uri}: these columns")

    Image.new("RGB", (30, 30), "red").save(tmp_path / "images/a.png")
    upload(bucket, tmp_path, "corpus")
    assert content_digest(read("explain", uri)) == content_digest(read("explain", table))
    bucket.remove("corpus/images/a.png")
    with pytest.raises(InputError, match=f"^{uri}, row 2: picture .* is missing from s3://idioms/corpus$"):
        read("explain", uri)


def test_folders_and_the_names_of_their_files_are_read_as_on_a_disk(bucket, tmp_path):
    write(tmp_path / "admire/PT/subtask_a_dev.tsv", [row(0, "devil's advocate")], pictures=True)
    (tmp_path / "flute").mkdir()
    for name in ("train", "test"):
        save_text(
            tmp_path / f"flute/{name}.csv",
            [["claim", "premise", "label", "explanation"], [name, name, "entailment", "e"]],
        )
    uri = upload(bucket, tmp_path, "sets")
    for task, name in [("admire", "admire"), ("admire", "admire/PT/subtask_a_dev.tsv"), ("entail", "flute/")]:
        assert content_digest(read(task, f"{uri}/{name}")) == content_digest(read(task, Path(tmp_path, name)))


@pytest.mark.parametrize(
    ("uri", "cause"),
    [
        ("s3://idioms/absent.csv", "no such file"),
        ("s3://", "s3://BUCKET/PATH"),
        ("s3://idioms/../a", "s3://BUCKET/PATH"),
    ],
)
def test_what_cannot_be_had_is_named(bucket, uri, cause):
    with pytest.raises(InputError, match=f"^{uri}: .*{cause}"):
        read("explain", uri)
