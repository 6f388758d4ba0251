import json
import shutil
import sys

import pytest

from idiomgrid.cli import main
from idiomgrid.report.leaderboard import cell_scores
from idiomgrid.store import leases
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord, read_cells, save_cell
from idiomgrid.store.leases import holding
from tests import grids
from tests.judges.scripted import completion, scripted_endpoint


def add_cell(folder, variant, weights="w" * 1000, kinds=("data", "encode", "train", "predict", "score")):
    """Cells share their data and features."""
    store, steps, last = Store(folder), {}, None
    store.initialise()
    for kind in ("data", "encode", "train", "predict", "score"):
        key = f"{kind}-{'shared' if kind in ('data', 'encode') else variant}"
        if kind in kinds:
            with store.create(key, {"inputs": {"last": last} if last else {}}) as draft:
                (draft.folder / "file").write_text(weights if kind == "train" else kind)
                draft.meta = {"seconds": 7.0}
        steps[key], last = kind, key
    names = dict.fromkeys(["benchmark", "task", "model", "data_hash"], "x")
    save_cell(
        store, CellRecord(id=f"id{variant}", variant=variant, seed=0, settings={}, revisions={}, steps=steps, **names)
    )


@pytest.fixture
def out(tmp_path):
    for variant in "ab":
        add_cell(tmp_path / "store", variant)
    return tmp_path / "store"


def command(out, *arguments):
    return main(["store", *map(str, arguments), "--out", str(out)])


def keys(out):
    return set(Store(out).files.names("artifacts"))


def test_list_gives_ids_states_and_sizes(out, capsys):
    Store(out).discard("score-b")
    assert command(out, "list", "--json") == 0
    a, b = json.loads(capsys.readouterr().out)
    assert [(row["id"], row["state"]) for row in (a, b)] == [("ida", "done"), ("idb", "unfinished")]
    sizes = {path: path.stat().st_size for path in out.glob("artifacts/**/*") if path.is_file()}
    assert a["own_bytes"] == sum(size for path, size in sizes.items() if "-a/" in path.as_posix()) > 1000
    assert a["bytes"] + b["own_bytes"] == sum(sizes.values())


def test_remove_says_what_will_go_and_leaves_what_another_cell_needs(out, capsys, monkeypatch):
    before = keys(out)
    assert command(out, "remove", "--only", "variant=a", "--dry-run") == 0
    said = capsys.readouterr().out
    assert [name for name in sorted(before) if name in said] == ["predict-a", "score-a", "train-a"]
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda question: "")
    assert command(out, "remove", "--only", "variant=a") == 0
    assert keys(out) == before
    assert command(out, "remove", "--only", "cell=ida", "--yes") == 0
    assert keys(out) == {key for key in before if not key.endswith("-a")}
    assert [record.id for record in read_cells(Store(out))] == ["idb"]


@pytest.mark.parametrize("arguments", [["clean", "--caches"], ["remove", "--only", "variant=a"]])
def test_a_dry_run_writes_nothing_so_it_needs_no_write_access(out, arguments):
    def everything():
        return {path: path.stat().st_mtime_ns for path in [out, *out.rglob("*")]}

    before = everything()
    assert command(out, *arguments, "--dry-run") == 0
    assert everything() == before


def test_what_a_running_job_needs_stays_until_its_lease_ends(out, capsys, monkeypatch):
    with holding(Store(out), ["train-a", "score-b"]):
        assert command(out, "remove", "--only", "variant=b") == 2
        assert "a running job needs idb" in capsys.readouterr().err
        assert command(out, "remove", "--only", "variant=a") == command(out, "clean") == 0
        assert {key for key in keys(out) if key.endswith("-a")} == {"train-a"}
        monkeypatch.setattr(leases, "LEASE_SECONDS", 0)
        assert command(out, "clean") == 0
        assert "train-a" not in keys(out)


def test_clean_frees_drafts_and_orphans_but_no_unfinished_training(out):
    add_cell(out, "c", kinds=())
    store = Store(out)
    kept = ["artifacts/checkpoint-train-c/manifest.json", "progress/predict-c/status.json"]
    gone = ["artifacts/train-a/killed/weights", "artifacts/checkpoint-train-z/one/weights", "ray/job/state"]
    for path in kept + gone:
        store.files.write(path, b"x")
    assert command(out, "clean") == 0
    assert [path for path in kept + gone if (out / path).exists()] == kept
    assert all(map(store.has, grids.cell(out, "a").steps))
    assert command(out, "clean", "--caches") == 0
    assert [key for key in grids.cell(out, "a").steps if not store.has(key)] == ["encode-shared"]


@pytest.mark.parametrize("arguments", [["clean"], ["remove", "--only", "variant=b"]])
def test_nothing_is_deleted_while_a_cells_file_is_damaged(out, arguments):
    before = keys(out)
    (out / "cells/ida.json").write_text("{")
    assert command(out, *arguments) == 2
    assert keys(out) == before


@pytest.mark.parametrize("arguments", [["remove"], ["remove", "--only", "variant=z"], ["merge", "nowhere"]])
def test_a_request_that_names_nothing_is_refused(out, arguments):
    assert command(out, *arguments) == 2


def test_merge_takes_no_answers_that_were_made_with_other_weights(out, tmp_path, capsys):
    add_cell(tmp_path / "mine", "a", weights="mine", kinds=("data", "train"))
    assert command(tmp_path / "mine", "merge", out) == 0
    store = Store(tmp_path / "mine")
    assert (store.open("train-a") / "file").read_text() == "mine"
    assert keys(tmp_path / "mine") == {"data-shared", "train-a", "train-b", "predict-b", "score-b"}
    assert store.cost("encode-shared") == {"seconds": 7.0}
    assert "2 artifacts were left out" in capsys.readouterr().err


def test_a_merged_store_has_both_stores_rows_and_nothing_left_to_run(tmp_path):
    with scripted_endpoint(lambda body: completion(f"to see {body['model']}")) as url:
        models = [{"id": name, "base_url": url} for name in ("far", "ahead")]
        file = grids.benchmark(tmp_path, models=models, variants=["zero_shot"])
        cells = [
            grids.run_here(file, tmp_path / "stores" / model["id"], models=[model])["zero_shot"] for model in models
        ]
    expected = [cell_scores(Store(tmp_path / "stores" / cell.cell.model.id), cell.record) for cell in cells]
    assert command(tmp_path / "stores/far", "merge", tmp_path / "stores/ahead") == 0
    shutil.rmtree(tmp_path / "stores/ahead")
    store = Store(tmp_path / "stores/far")
    assert [cell_scores(store, record) for record in read_cells(store)] == expected
    assert expected[0] != expected[1]
    assert grids.to_do(file, tmp_path / "stores/far") == []
