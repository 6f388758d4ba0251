"""Reads a data set as the store keeps it: records, pictures named by their content, and the user's other columns."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

R = TypeVar("R", bound=Any)

RECORDS_FILE = "records.parquet"
COLUMNS_FILE = "columns.json"
PICTURES_FILE = "pictures.json"
PICTURES_FOLDER = "pictures"


class StoredData(Generic[R]):
    """The records and pictures of a data set in the store.

    Args:
        folder: The files of the data's artifact.
        record_type: The task's subclass of Record.
        columns: The files of the artifact with the user's other columns, if the records are to have them.
    """

    def __init__(self, folder: Path, record_type: type[R], columns: Path | None = None) -> None:
        self.folder = folder
        self._record_type = record_type
        self._columns = columns

    @cached_property
    def records(self) -> list[R]:
        """All records, of every split, in the order of their ids."""
        import pyarrow.parquet as pq

        rows = pq.read_table(self.folder / RECORDS_FILE).to_pylist()
        columns = json.loads((self._columns / COLUMNS_FILE).read_bytes()) if self._columns else {}
        return [self._record_type.model_validate(row | columns.get(row["id"], {})) for row in rows]

    def split(self, name: str) -> list[R]:
        """The records of the split `train`, `validation` or `test`."""
        return [record for record in self.records if record.split == name]

    def picture(self, name: str) -> Path:
        """The file of a picture that a record names. The file's own name is the digest of its bytes."""
        return self.folder / PICTURES_FOLDER / self._digests[name]

    @cached_property
    def _digests(self) -> dict[str, str]:
        return json.loads((self.folder / PICTURES_FILE).read_text(encoding="utf-8"))
