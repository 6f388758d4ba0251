"""A score of any release, as today's would have written it."""

import re
from typing import Any

import pyarrow as pa

from idiomgrid.store.manifests import Manifest, StoreReader
from idiomgrid.store.migrate.choices import CHOICE_METRICS, misread_choice, pick_columns
from idiomgrid.store.migrate.first_scores import corrected_after_0e3d074, first_descriptions, gold_columns
from idiomgrid.store.migrate.outdated import is_wrong
from idiomgrid.store.migrate.reading import column_by_id, inputs_of, is_choice_score

_IV_KEYS = {"iv", "iv_literal", "iv_visual", "iv_meaning"}
_IV_TERM = {"IV": "Idiomatic Validation, a score that joins literal translation (λ), picture (δ) and meaning (ρ)."}


def summary(store: StoreReader, manifest: Manifest) -> dict[str, Any]:
    """A score's summary as it is written today, with `outdated` naming the metrics whose values were wrong."""
    meta = _summary_of_format_1(store, manifest) if manifest.format == 1 else dict(manifest.meta)
    keys = list(meta["signatures"])
    # Only the tone judge was calibrated. A new score may have this from the baselines of an older release.
    if meta.get("calibration") and not meta["calibration"].get("judge") and "idio_tone" in keys:
        meta["calibration"] = meta["calibration"] | {"judge": "tone"}
    if manifest.format > 2:
        return meta

    if _IV_KEYS.intersection(keys):
        meta["terms"] = _IV_TERM
    if is_wrong(store, manifest) or _stale_baselines(store, manifest) or misread_choice(store, manifest):
        meta["outdated"] = keys
    elif is_choice_score(manifest):
        # A user's metric was given another pick than the headline's, and had no floor.
        meta["outdated"] = [key for key in keys if key not in CHOICE_METRICS]
    return meta


def _summary_of_format_1(store: StoreReader, manifest: Manifest) -> dict[str, Any]:
    meta = dict(manifest.meta)
    keys = list(meta["signatures"])
    if "descriptions" not in meta:
        described = first_descriptions()
        calibration = meta["calibration"]
        meta |= {
            # Version 0 lets any later score of the same answers replace these.
            "descriptions": {key: described[key] | {"version": 0} for key in keys},
            "omitted_labels": {key: described[key]["label"] for key in meta["omitted"]},
            "headline": next((key for key in ("top1", "accuracy", "rougeL", *keys) if key in keys), ""),
            "unreliable": ["idio_tone"] if calibration and not calibration["reliable"] else [],
            "outdated": corrected_after_0e3d074(store, manifest),
        }
    for key in meta["descriptions"].keys() & {"bertscore", "iv_meaning", "iv_visual"}:
        meta["descriptions"] = meta["descriptions"] | {key: meta["descriptions"][key] | {"smooth": True}}
    if "top1" in keys:
        meta.setdefault("parts", {"sense": (), "seen": ("seen compound", "seen candidate", "unseen")})
    if is_choice_score(manifest):
        renamed = re.compile(r"\A(?:likelihood:summed|given)\|")
        meta["signatures"] = {key: renamed.sub("highest|", text) for key, text in meta["signatures"].items()}
    return meta


def _stale_baselines(store: StoreReader, manifest: Manifest) -> bool:
    """A plug-in task's baselines outlasted an edit of its gold."""
    task = manifest.recipe.get("settings", {}).get("task")
    if manifest.format > 1 or task in (None, "explain", "entail", "choice", "admire"):
        return False
    stored = (column_by_id(store, one, "baselines", "answer.gold") for one in inputs_of(store, manifest, "score"))
    return any(golds and golds != column_by_id(store, manifest, "items", "gold") for golds in stored)


def added_columns(store: StoreReader, manifest: Manifest) -> dict[str, pa.Array]:
    """What an old score's items lack or have wrong, in the order of their ids."""
    if manifest.format > 1:
        return {}
    if "descriptions" not in manifest.meta:
        return gold_columns(store, manifest)
    if is_choice_score(manifest) and manifest.meta["signatures"].keys() & {"accuracy_norm", "accuracy_mean"}:
        return pick_columns(store, manifest)
    return {}
