"""The scores of 0e3d074, which describe no metric, lack the gold's fields, and were in part wrong."""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import regex

from idiomgrid.store.manifests import DamagedArtifactError, Manifest, StoreReader
from idiomgrid.store.migrate.reading import (
    stored_column,
    stored_table,
)

_LABEL = r"(?:entail|contradict)\w*"
_OPENING_LABEL = re.compile(rf"[\W_]*(?:(?:label|answer)[\W_]+)?{_LABEL}[\s.,:;!*_\-–—]*", re.IGNORECASE)
_CLOSING_LABEL = re.compile(rf"{_LABEL}\W*$", re.IGNORECASE | re.MULTILINE)
_HAS_A_PLAIN_FORM = re.compile("[‘’‛ʼ´′\uff01-\uffe6\u0307]")
_OF_OUR_SCRIPTS = regex.compile(r"[\p{Devanagari}\p{Bengali}\p{Thai}]")
_INVISIBLE = regex.compile(r"[\x00-\x08\x0e-\x1b\x7f\p{Cf}]")


@lru_cache
def first_descriptions() -> dict[str, dict[str, Any]]:
    """Of the metrics that 0e3d074 had, by key."""
    return json.loads(Path(__file__).with_name("first_metrics.json").read_bytes())


def corrected_after_0e3d074(store: StoreReader, manifest: Manifest) -> list[str]:
    """BERTScore lacked its prefix space, some spellings were unequal, and a label had to come first."""
    keys = list(manifest.meta["signatures"])
    if "top1" in keys:
        return []
    golds, predictions = (stored_column(store, manifest, "items", name) for name in ("gold", "prediction"))
    # The manifest does not name the task, but only a claim's gold opens with a label.
    is_entailment = all(gold.startswith(("Entailment. ", "Contradiction. ")) for gold in golds)
    if is_entailment and any(_CLOSING_LABEL.search(text) and not _OPENING_LABEL.match(text) for text in predictions):
        return keys
    pairs = list(zip(golds, predictions, strict=True))
    corrected = ["bertscore"]
    if any(_spelt_differently(*pair) or _invisible_in_shared_words(*pair) for pair in pairs):
        corrected += ["rouge", "bleu", "chrf", "iv_literal"]
    if any(_INVISIBLE.search(gold + prediction) for gold, prediction in pairs):
        corrected += ["chrf"]
    return [key for key in keys if key.startswith(tuple(corrected)) or key in ("iv", "iv_meaning")]


def _spelt_differently(gold: str, prediction: str) -> bool:
    """Whether the texts may have two spellings of what is now read as one character."""
    if _HAS_A_PLAIN_FORM.search(gold + prediction):
        return True
    return gold != prediction and bool(_OF_OUR_SCRIPTS.search(gold) and _OF_OUR_SCRIPTS.search(prediction))


def _invisible_in_shared_words(gold: str, prediction: str) -> bool:
    """Whether the texts have invisible characters, which are now left out, and any word in common that they affect."""

    def shared(first: str, second: str) -> set[str]:
        return set(re.findall(r"\w+", first.lower())) & set(re.findall(r"\w+", second.lower()))

    if not _INVISIBLE.search(gold + prediction):
        return False
    return bool(shared(gold, prediction) or shared(_INVISIBLE.sub("", gold), _INVISIBLE.sub("", prediction)))


def lacks_further_references(score: Manifest) -> bool:
    """Whether a score's items list one gold answer each, even where the data has more."""
    return "descriptions" not in score.meta


def gold_columns(store: StoreReader, manifest: Manifest) -> dict[str, pa.Array]:
    """0e3d074 kept the records' fields in the data alone."""
    data = store.required(manifest.recipe["inputs"]["data"])
    records = stored_table(store, data, "records")
    if records is None:
        raise DamagedArtifactError(f"{store.files.shown(data.folder)} is damaged; `idiomgrid run` makes it again")
    places = {id_: place for place, id_ in enumerate(records["id"].to_pylist())}
    records = records.take([places[id_] for id_ in sorted(stored_column(store, manifest, "items", "id"))])
    fields = [name for name in records.column_names if name not in ("id", "language", "split")]
    return {f"gold.{name}": records[name].combine_chunks() for name in fields}
