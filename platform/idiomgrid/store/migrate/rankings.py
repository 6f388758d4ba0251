"""AdMIRe's cells up to 9da3074, whose rankers had a predict step of their own in place of an inquiry."""

from collections.abc import Mapping
from typing import Any

from idiomgrid.store.cells import CellRecord
from idiomgrid.store.manifests import StoreReader

_RENAMED = {
    "parts": "evaluated.parts",
    "cross_validation.parts": "evaluated.cross_validation.parts",
    "cross_validation.folds": "evaluated.cross_validation.folds",
    "method": "ranker",
    "digest": "predictions",
}
_OF_A_CROSS_ENCODER = ("backbone", "lora", "max_tokens")


def ranking_identity(record: CellRecord, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A cell's deciding settings, by dotted name, under the names that a rerun gives them. The two are then one row."""
    if record.task != "admire" or "evaluation.split" in settings:
        return dict(settings)
    found = {_RENAMED.get(name, name): value for name, value in settings.items()}
    is_validation = "validation" in str(record.settings.get("split"))
    found["task"] = "admire"
    found["evaluation.split"] = "validation" if is_validation else "test"
    found["evaluation.shuffle_pictures"] = False
    if "digest" in settings:  # The orders were made elsewhere.
        return found

    found["prompt"] = ""
    if "endpoint.model" in settings:
        found["sees_pictures"] = True
    for name in settings:
        if name.partition(".")[0] in _OF_A_CROSS_ENCODER:
            # A training still has these under their old names.
            found[f"encoder.{name}"] = found[name] if "margin" in settings else found.pop(name)
    folds = settings.get("cross_validation.folds")
    if folds:
        # Each fold now has a step, and `fold` also counts the members of an ensemble.
        members = settings.get("fold", [])
        found["fold"] = sorted({*range(folds), *(members if isinstance(members, list) else [members])})
    return found


def asking_settings(store: StoreReader, record: CellRecord) -> dict[str, Any]:
    """The settings of a cell's first step that predicts, as JSON, in the form of a step that puts an inquiry."""
    stored = _settings_of(store, record.artifacts("predict")[0])
    if record.task != "admire" or "evaluation" in stored:
        return stored
    method, endpoint = record.method or record.variant, stored.get("endpoint")
    found = stored | {
        "task": "admire",
        "prompt": "",
        "evaluation": {},
        "limits": {},
        "method": method,
        "ranker": method,
        "engine": "transformers",
    }
    if "architecture" in stored:
        return found | {"engine": "encoder", "encoder": stored["architecture"]}
    if endpoint:
        sampling = {"limits": {"max_new_tokens": endpoint["max_tokens"]}, "samples": bool(endpoint["temperature"])}
        return found | sampling | {"engine": "endpoint", "max_pixels": None, "sees_pictures": True, "layout": None}
    trainings = record.artifacts("train")
    if trainings:
        # The linear rankers kept these with their models alone.
        return found | {"encodings": _settings_of(store, trainings[0]).get("encodings")}
    return found


def _settings_of(store: StoreReader, key: str) -> dict[str, Any]:
    manifest = store.manifest(key)
    assert manifest, "only a finished cell is asked again"
    return dict(manifest.meta["settings"])
