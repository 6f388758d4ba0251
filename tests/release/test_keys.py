import json
from pathlib import Path

import pytest

from idiomgrid.pipeline.grid import Grid, find_document
from tests.release.keys import step_keys

KEYS = {
    commit: json.loads((Path(__file__).parent / f"{commit}-keys.json").read_text()) for commit in ("0e3d074", "f10e343")
}
TRAINED = ["idiomranker_x", "random_negatives", "full_tuning", "ensemble"]
AS_RELEASED = {
    "quickstart": {"data.path": "starter/idioms.csv"},
    "admire-cv": {"admire.fold_extended": False},
    "admire-small": {
        "admire.fold_extended": False,
        "models": [{"id": "sentence-transformers/all-MiniLM-L6-v2", "variants": TRAINED}],
    },
}
"""The settings of benchmarks that have since been changed to ask for other work."""


@pytest.mark.parametrize(("commit", "name"), [(commit, name) for commit in KEYS for name in KEYS[commit]])
def test_a_shipped_benchmark_keeps_every_released_step(commit, name, released, request):
    is_public = Grid(find_document(name)).settings().task == "choice"
    suite = request.getfixturevalue("real_data") / "suite" if is_public else None
    # A store that holds the data keeps its split, and this one is empty.
    changes = {"data.split_version": 1} | AS_RELEASED.get(name, {})
    found = step_keys(name, released(commit), suite, in_file_order=commit == "0e3d074", changes=changes)
    # The records' key is inside every other. A published set's spare columns have one too, which only scoring reads.
    assert {key for key in KEYS[commit][name] if not (is_public and key.startswith("data-"))} <= set(found)
