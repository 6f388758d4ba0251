"""Writes a data set into the store. `store/records.py` reads it back."""

import json
import shutil
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.data.records import Dataset
from idiomgrid.spec.base import Settings, digest
from idiomgrid.store.records import COLUMNS_FILE, PICTURES_FILE, PICTURES_FOLDER, RECORDS_FILE


class Content(Settings):
    digest: str


def content_digest(dataset: Dataset[Any]) -> str:
    """Changes with any record, split or picture, and with the records' order, by which caches are indexed."""
    return digest([list(dataset.records), dataset.picture_digests])


def save(dataset: Dataset[Any], folder: Path) -> None:
    rows = [record.model_dump(mode="json") for record in dataset.records]
    pq.write_table(pa.Table.from_pylist(rows), folder / RECORDS_FILE)
    digests = dataset.picture_digests
    (folder / PICTURES_FILE).write_text(json.dumps(digests), encoding="utf-8")
    (folder / PICTURES_FOLDER).mkdir()
    for name, path in dataset.pictures.items():
        shutil.copyfile(path, folder / PICTURES_FOLDER / digests[name])


def other_columns(dataset: Dataset[Any]) -> dict[str, dict[str, dict[str, str]]]:
    """What is kept apart from each record, by its id."""
    return {
        record.id: {"columns": record.columns, "line_breaks": record.line_breaks}
        for record in dataset.records
        if record.columns or record.line_breaks
    }


def save_columns(dataset: Dataset[Any], folder: Path) -> None:
    (folder / COLUMNS_FILE).write_text(json.dumps(other_columns(dataset)), encoding="utf-8")
