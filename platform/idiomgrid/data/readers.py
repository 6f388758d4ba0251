"""`data.reader`: a user's Python file that turns files of any layout into rows."""

import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from idiomgrid.data.embedded import unpack
from idiomgrid.data.folders import is_pattern, matching_files
from idiomgrid.data.sheets import tables_among
from idiomgrid.data.text import check_file
from idiomgrid.errors import InputError, reason, suggest


class _FilesInFolder(dict[str, Path]):
    """Lists some of a folder's files, and gives any of the others by its path."""

    def __init__(self, folder: Path, listed: list[Path]) -> None:
        super().__init__({file.relative_to(folder).as_posix(): file for file in listed})
        self._folder = folder

    def __missing__(self, name: str) -> Path:
        if not (self._folder / name).is_file():
            raise InputError(f"{self._folder}: has no file {name!r}, which data.reader asks for; {suggest(name, self)}")
        return self._folder / name


def files_for_reader(path: Path) -> tuple[Path, Mapping[str, Path]]:
    """The data's folder, and the `files` of `read(files)`: a folder's tables or, if it has none, all of its files."""
    if is_pattern(path):
        folder, files = matching_files(path)
    elif path.is_dir():
        folder, files = path, tables_among(path.iterdir()) or _visible_files(path)
    elif path.is_file():
        folder, files = path.parent, [path]
    else:
        raise InputError(f"{path}: no such file or folder")
    if not files:
        raise InputError(f"{path}: holds no files")
    return folder, _FilesInFolder(folder, files)


def _visible_files(folder: Path) -> list[Path]:
    files = [file for file in sorted(folder.rglob("*")) if file.is_file()]
    return [file for file in files if not any(part.startswith(".") for part in file.relative_to(folder).parts)]


def run_reader(reader: Path, files: Mapping[str, Path]) -> list[Mapping[str, Any]]:
    """Its rows are the data, which is hashed, so its code need not be. Nor does any worker need it."""
    check_file(reader)
    try:
        rows = []
        for row in runpy.run_path(str(reader))["read"](files):
            # Row by row, so that pictures which it yields do not pile up in memory.
            rows.append({name: unpack(value) for name, value in row.items()} if isinstance(row, Mapping) else row)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{reader}: its read(files) failed:\n{reason(error)}") from error
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise InputError(f"{reader}: its read(files) must yield a dict for each row, and at least one")
    return rows
