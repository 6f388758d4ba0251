"""A data set as the store keeps it: records, pictures named by their content, and the user's other columns."""

import json
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any, Generic

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.data.records import Dataset, R
from idiomgrid.spec.base import Settings, digest
from idiomgrid.store.steps import Job

RECORDS_FILE = "records.parquet"
_COLUMNS_FILE = "columns.json"


class Content(Settings):
    digest: str


def content_digest(dataset: Dataset[Any]) -> str:
    """Changes with any record, split or picture, and with the records' order, by which caches are indexed."""
    return digest([list(dataset.records), dataset.picture_digests])


def save(dataset: Dataset[Any], folder: Path) -> None:
    rows = [record.model_dump(mode="json") for record in dataset.records]
    pq.write_table(pa.Table.from_pylist(rows), folder / RECORDS_FILE)
    digests = dataset.picture_digests
    (folder / "pictures.json").write_text(json.dumps(digests), encoding="utf-8")
    (folder / "pictures").mkdir()
    for name, path in dataset.pictures.items():
        shutil.copyfile(path, folder / "pictures" / digests[name])


def other_columns(dataset: Dataset[Any]) -> dict[str, dict[str, dict[str, str]]]:
    """What is kept apart from each record, by its id."""
    return {
        record.id: {"columns": record.columns, "line_breaks": record.line_breaks}
        for record in dataset.records
        if record.columns or record.line_breaks
    }


def save_columns(dataset: Dataset[Any], folder: Path) -> None:
    (folder / _COLUMNS_FILE).write_text(json.dumps(other_columns(dataset)), encoding="utf-8")


class StoredData(Generic[R]):
    def __init__(self, folder: Path, record_type: type[R], columns: Path | None = None) -> None:
        self.folder = folder
        self._record_type = record_type
        self._columns = columns

    @staticmethod
    def of(job: Job[Any], record_type: type[R]) -> "StoredData[R]":
        """The job's data, with the user's columns if they are among its inputs."""
        return StoredData(
            job.input("data"), record_type, job.input("columns") if "columns" in job.step.inputs else None
        )

    @cached_property
    def records(self) -> list[R]:
        rows = pq.read_table(self.folder / RECORDS_FILE).to_pylist()
        columns = json.loads((self._columns / _COLUMNS_FILE).read_bytes()) if self._columns else {}
        return [self._record_type.model_validate(row | columns.get(row["id"], {})) for row in rows]

    def split(self, name: str) -> list[R]:
        return [record for record in self.records if record.split == name]

    @cached_property
    def _digests(self) -> dict[str, str]:
        return json.loads((self.folder / "pictures.json").read_text(encoding="utf-8"))

    def picture(self, name: str) -> Path:
        """The picture's file. Its own name is the digest of its bytes."""
        return self.folder / "pictures" / self._digests[name]
