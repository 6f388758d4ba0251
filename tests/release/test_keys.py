import json
from pathlib import Path

import pytest

from idiomgrid.pipeline.grid import Grid, find_document
from tests.release.keys import step_keys

SPLIT_VERSIONS = {"0e3d074": 1, "f10e343": 1, "9da3074": 2}
KEYS = {commit: json.loads((Path(__file__).parent / f"{commit}-keys.json").read_text()) for commit in SPLIT_VERSIONS}
TRAINED = ["idiomranker_x", "random_negatives", "full_tuning", "ensemble"]
AS_RELEASED = {
    "quickstart": {"data.path": "starter/idioms.csv"},
    "admire-cv": {"admire.fold_extended": False},
    "admire-small": {
        "admire.fold_extended": False,
        "models": [{"id": "sentence-transformers/all-MiniLM-L6-v2", "variants": TRAINED}],
    },
}
"""The settings of benchmarks that were changed after f10e343 to ask for other work."""
CONSTANT_RATE = {"training.schedule": "constant", "training.warmup": 0}
EARLIER_TRAINING = {
    "admire": CONSTANT_RATE | {"training.epochs": 3},
    "admire-ablation": CONSTANT_RATE | {"training.epochs": 3},
    "admire-small": CONSTANT_RATE | {"training.epochs": 6, "admire.idiomranker.max_tokens": 48},
}
"""With `HARDEST`, the changelog's settings for IdiomRanker-X as it was trained up to 9da3074."""
HARDEST = {"admire.idiomranker.negative": "hardest"}


def is_public(name):
    """Whether a shipped benchmark is planned on its real set, and not on the released project's data."""
    return Grid(find_document(name)).raw().get("task") == "choice"


def cases():
    for commit, benchmarks in KEYS.items():
        for name, keys in benchmarks.items():
            # Of a benchmark that trains nothing, the latest release's key of its records says all.
            if commit == "9da3074" or any(key.startswith("train-") for key in keys):
                is_quick = commit == "9da3074" and not is_public(name)
                yield pytest.param(commit, name, marks=[] if is_quick else pytest.mark.slow)


@pytest.mark.parametrize(("commit", "name"), list(cases()))
def test_a_shipped_benchmark_keeps_its_released_records_and_trainings(commit, name, tmp_path, shared_project, request):
    suite = request.getfixturevalue("real_data") / "suite" if is_public(name) else None
    # A store that holds the data keeps its split, and this one is empty.
    changes = {"data.split_version": SPLIT_VERSIONS[commit]}
    if commit != "9da3074":
        changes |= AS_RELEASED.get(name, {})
    recipes = [{}]
    if name in EARLIER_TRAINING:
        recipes += [EARLIER_TRAINING[name], EARLIER_TRAINING[name] | HARDEST]
    project, found = shared_project(commit), set()
    options = {"store": tmp_path, "in_file_order": commit == "0e3d074"}
    for recipe in recipes:
        found.update(step_keys(name, project, suite, changes=changes | recipe, **options))
    assert {key for key in KEYS[commit][name] if key.startswith("train-")} <= found
    # The records' key is inside every other. A set's spare columns have one too, which may change.
    assert {key for key in KEYS[commit][name] if key.startswith("data-")} & found
