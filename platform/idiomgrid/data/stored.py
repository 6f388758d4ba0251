"""A data set as the store keeps it: records, and pictures named by their content."""

import json
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any, Generic

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.data.records import Dataset, R
from idiomgrid.spec.base import digest


def content_digest(dataset: Dataset[Any]) -> str:
    """Changes with any record, split or picture, and with nothing else."""
    return digest([list(dataset.records), dataset.picture_digests])


def save(dataset: Dataset[Any], folder: Path) -> None:
    rows = [record.model_dump(mode="json") for record in dataset.records]
    pq.write_table(pa.Table.from_pylist(rows), folder / "records.parquet")
    digests = dataset.picture_digests
    (folder / "pictures.json").write_text(json.dumps(digests), encoding="utf-8")
    (folder / "pictures").mkdir()
    for name, path in dataset.pictures.items():
        shutil.copyfile(path, folder / "pictures" / digests[name])


class StoredData(Generic[R]):
    def __init__(self, folder: Path, record_type: type[R]) -> None:
        self.folder = folder
        self._record_type = record_type

    @cached_property
    def records(self) -> list[R]:
        rows = pq.read_table(self.folder / "records.parquet").to_pylist()
        return [self._record_type.model_validate(row) for row in rows]

    def split(self, name: str) -> list[R]:
        return [record for record in self.records if record.split == name]

    @cached_property
    def _digests(self) -> dict[str, str]:
        return json.loads((self.folder / "pictures.json").read_text(encoding="utf-8"))

    def picture(self, name: str) -> Path:
        """The picture's file. Its own name is the digest of its bytes."""
        return self.folder / "pictures" / self._digests[name]
