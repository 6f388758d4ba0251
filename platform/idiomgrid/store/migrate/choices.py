"""Older scores of the task `choice`: which were misread, and the picks that they lack."""

import re
from collections.abc import Sequence

import pyarrow as pa

from idiomgrid.store.manifests import Manifest, StoreReader
from idiomgrid.store.migrate.reading import column_by_id, inputs_of, is_choice_score, stored_column, stored_replies

CHOICE_METRICS = {
    *("accuracy", "accuracy_norm", "accuracy_mean", "accuracy_pmi"),
    *("circular_accuracy", "pair_accuracy", "macro_f1", "macro_f1_pmi"),
}
_PICTURE = re.compile(r"\.(?:png|jpe?g|webp|gif|bmp)\Z", re.IGNORECASE)
_NAMES_OTHER_OPTIONS = re.compile(
    r"(?i:\b(?:all|none|both|neither) of (?:the above|these)\W*$)|\b[A-E]\)? (?:and|or|nor) \(?[A-E]\b"
    r"|उपरोक्त|उपर्युक्त|উপরের (?:সব|কোন)|ทุกข้อ|ไม่มีข้อ"
)
_LONE_CAPITAL = re.compile(r"(?<![A-Za-z])(?!I[ ']|A [a-z]+ )[A-Z](?![A-Za-z])")
_OWN_LANGUAGE_DENIAL = re.compile("नहीं|गलत|নয়|ভুল|ไม่|ผิด")


def misread_choice(store: StoreReader, manifest: Manifest) -> bool:
    """Pictures were chosen by their file names, "Both A and B" was moved, or a reply may now be read otherwise."""
    if not is_choice_score(manifest):
        return False
    sources = inputs_of(store, manifest, "predict")
    if manifest.format > 1 and not any(_shows_letters(store, source) for source in sources):
        return False
    questions = stored_column(store, manifest, "items", "gold.options")
    if manifest.format == 1 and any(all(map(_PICTURE.search, options)) for options in questions):
        return True
    options = {option for question in questions for option in question}
    for source in sources:
        is_ours = source.recipe["name"] != "outside predictions"
        if is_ours and _shows_letters(store, source) and any(map(_NAMES_OTHER_OPTIONS.search, options)):
            return True
        replies = set(stored_replies(store, source)) - options
        if any(_may_be_misread(reply) for reply in replies):
            return True
        if any(reply.strip() for reply in replies) and _has_unread_replies(store, source, manifest):
            return True
    return False


def _shows_letters(store: StoreReader, predictions: Manifest) -> bool:
    """Whether the options stood in the prompt, so that a model could reply with a letter."""
    name, settings = predictions.recipe["name"], predictions.recipe["settings"]
    if name.startswith(("letters", "replies", "outside")) or settings.get("protocol", {}).get("rotates"):
        return True
    return any(_shows_letters(store, part) for part in inputs_of(store, predictions, "predict"))


def _may_be_misread(reply: str) -> bool:
    """The last letter that a reply named was taken for its pick, and only English denials were known."""
    letters = set(_LONE_CAPITAL.findall(reply))
    return len(letters) > 1 or bool(letters and _OWN_LANGUAGE_DENIAL.search(reply))


def _has_unread_replies(store: StoreReader, predictions: Manifest, score: Manifest) -> bool:
    if any(None in picks for picks in stored_column(store, predictions, "predictions", "picks")):
        return True
    return any("(no option)" in text for text in stored_column(store, score, "items", "prediction"))


def pick_columns(store: StoreReader, manifest: Manifest) -> dict[str, pa.Array]:
    """f10e343 showed the pick by summed likelihood, whichever rule a metric had scored."""
    options = dict(sorted(column_by_id(store, manifest, "items", "gold.options").items()))
    columns = {}
    for source in inputs_of(store, manifest, "predict"):
        summed = column_by_id(store, source, "predictions", "log_probability")
        if not summed:
            continue
        by_token = column_by_id(store, source, "predictions", "mean_log_probability")
        by_character = {}
        for id_, totals in summed.items():
            by_character[id_] = [total / len(text) for total, text in zip(totals, options[id_], strict=True)]
        for key in manifest.meta["signatures"]:
            values = {"accuracy_norm": by_character, "accuracy_mean": by_token}.get(key, summed)
            columns[f"prediction.{key}"] = pa.array([_highest(values[id_], each) for id_, each in options.items()])
        columns["prediction"] = columns[f"prediction.{manifest.meta['headline']}"]
    return columns


def picks_from_texts(options: Sequence[str], prediction: str | None) -> list[int | None]:
    """The index of each option that an older score's item names as picked, once each. None stands for no option."""
    texts = [prediction] if prediction in options else (prediction or "").split(" / ")
    return [options.index(text) if text in options else None for text in texts]


def _highest(values: Sequence[float], options: Sequence[str]) -> str:
    return options[values.index(max(values))] if values.count(max(values)) == 1 else "(a tie)"
