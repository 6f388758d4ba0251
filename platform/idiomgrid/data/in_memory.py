"""A DataFrame or a `datasets.Dataset` as files, so that it goes through the files' reader and all of its checks."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from idiomgrid.data.arrow import ROWS_AT_ONCE, rows_of
from idiomgrid.data.embedded import reference_to, unpack, write_to_cache
from idiomgrid.data.labels import with_label_names
from idiomgrid.data.pictures import SUFFIXES
from idiomgrid.data.repositories import CARD
from idiomgrid.data.splits import SPLIT_SPELLINGS
from idiomgrid.errors import InputError
from idiomgrid.spec.base import digest

if TYPE_CHECKING:
    import datasets
    import pandas as pd

Table: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | datasets.Dataset | datasets.DatasetDict"
SUFFIX = ".jsonl"


def _with_files_embedded(value: Any) -> Any:
    """A table in memory has no folder, so its pictures' paths start from the working directory."""
    if isinstance(value, list | tuple):
        return [_with_files_embedded(entry) for entry in value]
    if isinstance(value, dict):
        return {key: _with_files_embedded(entry) for key, entry in value.items()}
    # Unlike pathlib, `os.path` takes a text that is too long for a path as no file.
    if isinstance(value, str) and value.lower().endswith(SUFFIXES) and os.path.isfile(value):  # noqa: PTH113
        return reference_to(Path(value).read_bytes())
    return value


def _plain(value: Any) -> Any:
    """Lists in place of NumPy's arrays, and text in place of paths."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    return [_plain(entry) for entry in value] if isinstance(value, list | tuple) else value


def _frame_rows(frame: "pd.DataFrame") -> list[dict[str, Any]]:
    if all(frame.index.names):
        frame = frame.reset_index(drop=not frame.columns.intersection(frame.index.names).empty)
    if not frame.columns.is_unique:
        raise InputError(f"the DataFrame has two columns named {frame.columns[frame.columns.duplicated()][0]!r}")
    cells = frame.astype(object).where(frame.notna(), None)
    rows = cells.itertuples(index=False, name=None)
    return [dict(zip(map(str, cells.columns), (unpack(_plain(cell)) for cell in row), strict=True)) for row in rows]


def _dataset_rows(dataset: "datasets.Dataset") -> list[dict[str, Any]]:
    """As Arrow, so that pictures keep their bytes and are not decoded."""
    batches = dataset.with_format("arrow").iter(ROWS_AT_ONCE)
    return [with_label_names(row, dataset.features) for batch in batches for row in rows_of(batch)]


def _lines(rows: list[dict[str, Any]], *, with_pictures: bool) -> str:
    lines = []
    for row in rows:
        if with_pictures:
            # An id may well be a picture's name, and predictions must still be found by it.
            row = {name: value if name == "id" else _with_files_embedded(value) for name, value in row.items()}
        lines.append(json.dumps(row, default=str) + "\n")
    return "".join(lines)


def as_files(table: Any, name: str, *, with_pictures: bool = True) -> dict[str, str]:
    """The texts of files that hold the table, by path. Their first part, a file or a folder, begins with `name`."""
    if hasattr(table, "itertuples"):
        return {name + SUFFIX: _lines(_frame_rows(table), with_pictures=with_pictures)}
    import datasets

    if isinstance(table, datasets.Dataset) and str(table.split) not in SPLIT_SPELLINGS:
        return {name + SUFFIX: _lines(_dataset_rows(table), with_pictures=with_pictures)}
    if isinstance(table, datasets.Dataset):
        table = {str(table.split): table}
    if not (isinstance(table, Mapping) and table and all(isinstance(one, datasets.Dataset) for one in table.values())):
        raise InputError(f"{name} must be a path, a pandas DataFrame or a datasets.Dataset, not {type(table).__name__}")
    data_files = [{"split": str(split), "path": f"{split}{SUFFIX}"} for split in table]
    configs = [{"config_name": "default", "data_files": data_files}]
    files = {f"{name}/{CARD}": f"---\nconfigs: {json.dumps(configs)}\n---\n"}
    for split, dataset in table.items():
        files[f"{name}/{split}{SUFFIX}"] = _lines(_dataset_rows(dataset), with_pictures=with_pictures)
    return files


def kept_in_cache(table: Any) -> Path:
    """A path for `data.path`. The same rows get the same one, so a stored run's settings can be repeated."""
    files = as_files(table, "data")
    folder = digest(files)
    for name, text in files.items():
        file = write_to_cache(f"{folder}/{name}", text.encode())
    return file if len(files) == 1 else file.parent
