"""Reads single files of an old artifact, since opening it would fetch all its pictures or weights."""

import json
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.store.manifests import Manifest, StoreReader


def inputs_of(store: StoreReader, manifest: Manifest, *kinds: str) -> list[Manifest]:
    """The artifacts of these kinds that this one was made from, as far as the store still has them."""
    found = (store.manifest(key) for key in manifest.input_keys if key.startswith(kinds))
    return [source for source in found if source]


def stored_curve(store: StoreReader, manifest: Manifest) -> list[dict[str, float]]:
    """A training's loss curve. Empty if it is absent or damaged."""
    try:
        return json.loads(store.files.read(f"{manifest.folder}/curve.json") or b"[]")
    except ValueError:
        return []


def stored_table(
    store: StoreReader, manifest: Manifest, file: str, columns: list[str] | None = None
) -> pa.Table | None:
    """An artifact's Parquet file, named without its suffix. None if it is absent or damaged."""
    if f"{file}.parquet" in manifest.sizes:
        with suppress(pa.ArrowException, OSError):
            content = pa.BufferReader(store.files.read(f"{manifest.folder}/{file}.parquet") or b"")
            return pq.ParquetFile(content).read(columns, use_threads=False)
    return None


def stored_column(store: StoreReader, manifest: Manifest, file: str, name: str) -> list[Any]:
    """One column of an artifact's Parquet file. Empty if it is absent or damaged."""
    table = stored_table(store, manifest, file, [name])
    return table[name].to_pylist() if table is not None and name in table.column_names else []


def column_by_id(store: StoreReader, manifest: Manifest, file: str, name: str) -> dict[str, Any]:
    """One column of an artifact's Parquet file, by the items' ids."""
    return dict(
        zip(stored_column(store, manifest, file, "id"), stored_column(store, manifest, file, name), strict=False)
    )


def stored_replies(store: StoreReader, manifest: Manifest) -> list[str]:
    """All that a model wrote in a predict step. Empty where the step holds numbers."""
    name = manifest.recipe.get("name", "")
    if name == "letters":
        return [reply for pair in stored_column(store, manifest, "predictions", "replies") for reply in pair]
    if name in ("replies", "replies of all prompts", "letters of all prompts"):
        return [
            trial["reply"] for trials in stored_column(store, manifest, "predictions", "trials") for trial in trials
        ]
    if name in ("predictions", "outside predictions"):
        return [text for text in stored_column(store, manifest, "predictions", "prediction") if isinstance(text, str)]
    return []


def is_choice_score(manifest: Manifest) -> bool:
    """Whether this is a cell's own score in the task `choice`."""
    return manifest.recipe.get("name") == "scores" and manifest.recipe["settings"].get("task") == "choice"
