"""A damaged store: the message names the file, reading changes nothing, and a run mends what it can."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord, read_cells, save_cell
from idiomgrid.store.curves import read_curve
from idiomgrid.store.files import UnwritableError


@pytest.fixture
def folder(tmp_path):
    store = Store(tmp_path)
    store.initialise()
    for seed in (0, 1):
        names = dict.fromkeys(["benchmark", "task", "model", "variant", "data_hash"], "x")
        save_cell(store, CellRecord(id=f"cell{seed}", seed=seed, settings={}, revisions={}, steps={}, **names))
    with store.create("train-key", {}) as draft:
        (draft.folder / "curve.json").write_text(json.dumps([{"step": 1, "loss": 2.0}]))
    with store.create("encode-key", {}) as draft:
        draft.meta = {"seconds": 7.0, "gpu_hours": 0.5, "settings": {}}
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def read_all(store):
    return len(read_cells(store)), len(read_curve(store, "train-key")), store.cost("encode-key")["seconds"]


@pytest.mark.parametrize("kept", [0, 9])
@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("store.json", (2, 1, 7)),
        ("cells/cell1.json", (1, 1, 7)),
        ("artifacts/train-key/*/curve.json", (2, 0, 7)),
        ("artifacts/train-key/manifest.json", (2, 0, 7)),
        ("costs/encode-key.json", (2, 1, 7)),
    ],
)
def test_a_cut_off_file_is_named_once_and_left_as_it_is(folder, capsys, pattern, left, kept):
    [file] = folder.glob(pattern)
    file.write_bytes(file.read_bytes()[:kept])
    before, store = contents(folder), Store(folder)
    assert read_all(store) == read_all(store) == left
    [warning] = capsys.readouterr().err.splitlines()
    assert f"{file} is damaged" in warning
    assert "idiomgrid run" in warning
    assert contents(folder) == before


def test_a_run_mends_the_marker_and_has_a_damaged_curve_made_again(folder):
    (folder / "store.json").write_text("")
    next(folder.glob("artifacts/*/*/curve.json")).write_text("[")
    store = Store(folder)
    store.initialise()
    read_curve(store, "train-key")
    assert not store.has("train-key")
    assert not Store(folder).damage


def test_a_cost_outlives_its_cache_and_the_cache_being_filled_again(folder):
    shutil.rmtree(folder / "artifacts/encode-key")
    store = Store(folder)
    assert store.cost("encode-key") == {"seconds": 7.0, "gpu_hours": 0.5}
    with store.create("encode-key", {}) as draft:
        draft.meta = {"seconds": 1.0}
    assert store.cost("encode-key") == {"seconds": 7.0, "gpu_hours": 0.5}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_in_a_step_gives_advice_and_publishes_nothing(folder):
    store = Store(folder)
    with pytest.raises(UnwritableError, match="Free some space") as raised, store.create("key", {}):
        Path("/dev/full").write_bytes(b"weights")
    assert str(folder / "artifacts/key") in str(raised.value)
    assert not store.has("key")


@pytest.mark.parametrize(("number", "advice"), [(errno.ENOSPC, "Free some space"), (errno.EROFS, "Make the store")])
def test_a_file_that_cannot_be_written_is_named_and_keeps_its_old_content(folder, monkeypatch, number, advice):
    def refuse(path, content):
        path.touch()
        raise OSError(number, os.strerror(number))

    before = contents(folder)
    monkeypatch.setattr(Path, "write_bytes", refuse)
    with pytest.raises(UnwritableError, match=f"store.json cannot be written.*{advice}"):
        Store(folder).initialise()
    assert contents(folder) == before
