"""The artifacts that a run must make again: trainings and predictions that were wrong, and what came of them."""

import math
import re
from statistics import fmean
from typing import Any

import regex

from idiomgrid.store.manifests import Manifest, StoreReader
from idiomgrid.store.migrate.model_files import chat_template, model_type
from idiomgrid.store.migrate.reading import inputs_of, is_choice_score, stored_column, stored_curve, stored_replies


def is_outdated(store: StoreReader, manifest: Manifest) -> bool:
    """Whether a run must make this artifact again, though its key is still the right one."""
    if manifest.format == 1 and is_choice_score(manifest):
        return True  # It lacks each metric's picks, even where it is sound.
    if manifest.format <= 2 and manifest.recipe.get("name") == "picture features" and not manifest.sizes:
        return True  # Only six families' features were cached, and the others got an empty cache.
    return is_wrong(store, manifest)


def is_wrong(store: StoreReader, manifest: Manifest) -> bool:
    """Whether this training or these predictions, or any that this artifact rests on, had a fault."""
    if manifest.format > 2:
        return False
    if manifest.key.startswith("train"):
        return _kept_a_collapsed_epoch(store, manifest) or (manifest.format == 1 and _diverged(store, manifest))
    for source in inputs_of(store, manifest, "train", "predict"):
        # A newer input has replaced the one that this was made from.
        if source.format > manifest.format or is_wrong(store, source):
            return True
    if _skipped_part_of_model(manifest):
        return True
    if manifest.format > 1:
        return False
    return _misread_endpoint(store, manifest) or _misprompted(store, manifest) or _holds_reasoning(store, manifest)


def _skipped_part_of_model(manifest: Manifest) -> bool:
    """These models were given embeddings in place of tokens, and then leave out a part of their computation."""
    backbone = manifest.meta.get("settings", {}).get("architecture", {}).get("backbone")
    if not (backbone and manifest.key.startswith("predict")):
        return False
    return model_type(backbone["id"], backbone["revision"]) in ("falcon_h1", "gemma3n_text")


_NEARLY_BLIND = 0.95


def _kept_a_collapsed_epoch(store: StoreReader, manifest: Manifest) -> bool:
    """A ranker's best epoch was the one of least loss. That was wrong where no epoch beat a constant scorer's loss."""
    settings = manifest.recipe.get("settings", {})
    if settings.get("training", {}).get("keep") != "best":
        return False
    if "margin" in settings:
        blind_loss = settings["margin"]
    elif manifest.recipe["name"] == "cross-encoder":
        questions = _field_of_records(store, manifest, "options")
        blind_loss = fmean(math.log(len(options)) for options in questions) if questions else math.inf
    else:
        return False
    losses = [point["validation_loss"] for point in stored_curve(store, manifest) if "validation_loss" in point]
    return len(losses) > 1 and min(losses) >= _NEARLY_BLIND * blind_loss


def _diverged(store: StoreReader, manifest: Manifest) -> bool:
    """The last update went unchecked, but Adam moves every weight by about the learning rate."""
    training, curve = manifest.recipe.get("settings", {}).get("training"), stored_curve(store, manifest)
    if not (training and curve):
        return False
    bound = 2 * abs(curve[0]["loss"]) + 1
    kept = curve if training["keep"] == "best" else curve[-1:]
    if any(point.get("validation_loss", math.inf) <= bound for point in kept):
        return False
    return training["learning_rate"] >= 1 or min(point["loss"] for point in curve[-3:]) > bound


def _misread_endpoint(store: StoreReader, manifest: Manifest) -> bool:
    """A missing answer was kept as a blank, and reasoning could use up the answer's allowance."""
    if not manifest.key.startswith("predict") or "endpoint" not in manifest.recipe.get("settings", {}):
        return False
    blank = any(not text.strip() for text in stored_replies(store, manifest))
    return blank or manifest.meta.get("diagnostics", {}).get("cut_off_share", 0) > 0


_REASONING_TAG = re.compile(r"</?think(?:ing)?>|\[/?THINK\]")


def _holds_reasoning(store: StoreReader, manifest: Manifest) -> bool:
    return manifest.key.startswith("predict") and any(map(_REASONING_TAG.search, stored_replies(store, manifest)))


_TAKES_NO_SPACE = regex.compile(
    r"[\s\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}、。，：；！？]\Z"
)


def _misprompted(store: StoreReader, manifest: Manifest) -> bool:
    """The model answered inside a block that its template had opened, or its options followed a wrong space."""
    settings = manifest.meta.get("settings", {})
    if not manifest.key.startswith(("predict", "score")) or "prompt" not in settings or "architecture" not in settings:
        return False
    backbone, layout = settings["architecture"]["backbone"], settings["architecture"].get("layout") or {}
    template = chat_template(backbone["id"], backbone["revision"]) if layout.get("chat", True) else ""
    if template:
        opening = template.rpartition("add_generation_prompt")[2]
        return "<think>" in opening and "</think>" not in opening
    if manifest.recipe["name"] != "likelihoods" or template is None:
        return False
    endings = [settings["prompt"]]
    last_field = re.search(r"\{(\w+)\}\Z", settings["prompt"])
    if last_field:
        field = "context" if last_field[1] == "text" else last_field[1]
        endings = _field_of_records(store, manifest, field)
    return any(isinstance(text, str) and _TAKES_NO_SPACE.search(text) for text in endings)


def _field_of_records(store: StoreReader, manifest: Manifest, field: str) -> list[Any]:
    """The field's value in each record of the data that this artifact was made from."""
    values = []
    for data in inputs_of(store, manifest, "data"):
        values += stored_column(store, data, "records", field)
    return values
