"""Each file format as numbered lines of text cells, before anything is known about their meaning."""

import csv
import io
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.data.problems import Problems
from idiomgrid.data.text import MAX_FILE_BYTES, check_file, read_text
from idiomgrid.data.workbooks import Worksheet, read_xls_or_ods, read_xlsx, unreadable
from idiomgrid.errors import InputError

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    """One place where a table may lie: a worksheet, or a text file cut at one of the delimiters."""

    name: str
    lines: Callable[[], Iterator[Line]]
    delimiter: str | None = None
    title: str | None = None
    """Only in a file that can hold several tables."""
    hidden: bool = False
    shows_errors: bool = True
    """False where an error cell cannot be told from an empty one."""
    spaced: bool = False
    """Whether a space follows every delimiter."""


class _Absent(str):
    pass


ABSENT = _Absent()
"""The empty cell that a missing key or a null gives, told from an empty text with `is`."""


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ABSENT
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list | dict):
        text = json.dumps(value, ensure_ascii=False, default=str)
        return text if isinstance(value, list) else unreadable(text, f"holds an object, not text: {text[:60]}")
    return value if isinstance(value, str) else str(value)


def _delimited_lines(path: Path, text: str, delimiter: str) -> Iterator[Line]:
    # Strict, because otherwise a quotation mark left open swallows the rows below it.
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1}: a cell opens with a quotation mark but does not end with one; "
            'put the whole cell in quotation marks and double those inside it, as in """so"" it goes"'
        ) from error


def _delimited(path: Path, _nested: Sequence[str]) -> list[Sheet]:
    text = read_text(path)
    csv.field_size_limit(MAX_FILE_BYTES)
    return [
        Sheet(
            str(path),
            partial(_delimited_lines, path, text, mark),
            mark,
            spaced=text.count(mark) == text.count(f"{mark} "),
        )
        for mark in ",;\t"
    ]


def _at(entry: Any, name: str) -> Any:
    """The value under a key, or at a dotted path such as `questions.0.options`."""
    if name in entry:
        return entry[name]
    try:
        return reduce(lambda node, key: node[int(key) if isinstance(node, list) else key], name.split("."), entry)
    except (LookupError, TypeError, ValueError):
        return None


def objects_sheet(name: object, objects: Sequence[tuple[int, Mapping[str, Any]]], nested: Sequence[str]) -> Sheet:
    """Numbered objects as a table. Each of the `nested` paths that leads to a value is a column too."""
    found = [path for path in nested if any(_at(entry, path) is not None for _, entry in objects)]
    header = list(dict.fromkeys([*(key for _, entry in objects for key in entry), *found]))

    def lines() -> Iterator[Line]:
        yield 0, header
        for number, entry in objects:
            yield number, [_cell(_at(entry, key)) for key in header]

    return Sheet(str(name), lines)


def _json(path: Path, nested: Sequence[str]) -> list[Sheet]:
    text, problems = read_text(path), Problems()
    is_array = text.lstrip().startswith("[")
    values: list[tuple[int, Any]] = []
    for number, line in enumerate([text] if is_array else text.split("\n"), 1):
        try:
            if line.strip():
                values.append((number, json.loads(line.lstrip("\ufeff"))))
        except (ValueError, RecursionError) as error:
            row = number + getattr(error, "lineno", 1) - 1
            problems.add(f"{path}, row {row}", f"is not valid JSON ({getattr(error, 'msg', error)})")
    if is_array and values:
        values = list(enumerate(values[0][1], 1))
    for number, value in values:
        if not isinstance(value, dict):
            problems.add(f"{path}, row {number}", "is not a JSON object")
    problems.check()
    return [objects_sheet(path, values, nested)]


def _parquet(path: Path, nested: Sequence[str]) -> list[Sheet]:
    try:
        with pq.ParquetFile(path) as file:
            # Embedded pictures stay on disk.
            table = file.read([field.name for field in file.schema_arrow if "binary" not in str(field.type)])
        return [objects_sheet(path, list(enumerate(table.to_pylist(), 1)), nested)]
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: is not a readable Parquet file ({error})") from error


def _worksheet_lines(sheet: Worksheet) -> Iterator[Line]:
    for number, row in sheet.rows:
        cells = ["" if value is None else _cell(value) for value in row]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells


def _workbook(path: Path, _nested: Sequence[str]) -> list[Sheet]:
    is_xlsx = path.suffix.lower() in (".xlsx", ".xlsm")
    sheets = read_xlsx(path) if is_xlsx else read_xls_or_ods(path)
    return [
        Sheet(
            f"{path}, sheet {sheet.title!r}" if len(sheets) > 1 else str(path),
            partial(_worksheet_lines, sheet),
            title=sheet.title,
            hidden=sheet.hidden,
            shows_errors=is_xlsx,
        )
        for sheet in sheets
    ]


FORMATS: dict[str, Callable[[Path, Sequence[str]], list[Sheet]]] = {
    **dict.fromkeys([".csv", ".tsv"], _delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], _workbook),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], _json),
    ".parquet": _parquet,
}


def read_sheets(path: Path, nested: Sequence[str] = ()) -> list[Sheet]:
    """A file with another ending, such as Excel's "Unicode Text" (.txt), is delimited text."""
    check_file(path)
    return FORMATS.get(path.suffix.lower(), _delimited)(path, nested)


def table_files(path: Path) -> list[Path]:
    """The file itself, or the tables directly inside the folder, less hidden files and Excel's lock files."""
    if not path.is_dir():
        return [path]
    files = [file for file in sorted(path.iterdir()) if file.suffix.lower() in FORMATS and file.name[0] not in ".~"]
    # Plain .json files beside other tables are metadata.
    files = [file for file in files if file.suffix.lower() != ".json"] or files
    if not files:
        raise InputError(f"{path}: holds no table ({', '.join(FORMATS)})")
    return files
