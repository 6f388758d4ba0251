"""Each file format as numbered lines of text cells, before anything is known about their meaning."""

import csv
import io
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from pathlib import Path
from typing import Any, TypeVar

from idiomgrid.data.arrow import read_arrow_rows
from idiomgrid.data.embedded import unpack, unpacked_file
from idiomgrid.data.labels import Features, with_label_names
from idiomgrid.data.problems import Problems
from idiomgrid.data.text import MAX_FILE_BYTES, check_file
from idiomgrid.data.workbooks import Worksheet, read_xls_or_ods, read_xlsx, unreadable
from idiomgrid.errors import InputError

Line = tuple[int, list[str]]
T = TypeVar("T")
_LARGE_FILE_BYTES = 16 * 2**20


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
    features: Features | None = None
    """The types by which numbers were replaced with their labels' names."""


class _Absent(str):
    pass


ABSENT = _Absent()
"""The empty cell that a missing key or a null gives, told from an empty text with `is`."""


@lru_cache(maxsize=256)
def _remembered(read: Callable[[Path], Any], path: Path, _size: int, _changed: int) -> Any:
    return read(path)


def _read_once(read: Callable[[Path], T], path: Path) -> T:
    """Planning reads its data several times. A large file's pictures are unpacked the first time only."""
    if path.is_file() and path.stat().st_size > _LARGE_FILE_BYTES:
        return _remembered(read, path.absolute(), path.stat().st_size, path.stat().st_ctime_ns)
    return read(path)


def _cell(value: Any) -> str:
    value = unpack(value)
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


def _with_named_labels(lines: Callable[[], Iterator[Line]], features: Features) -> Iterator[Line]:
    """A file that a card describes has its header in the first row."""
    header: list[str] = []
    for number, cells in lines():
        if header:
            named = [with_label_names(cell, features.get(name)) for cell, name in zip(cells, header, strict=False)]
            cells = [*map(_cell, named), *cells[len(header) :]]
        header = header or cells
        yield number, cells


def _delimited(path: Path, _nested: Sequence[str], features: Features | None) -> list[Sheet]:
    text = _read_once(unpacked_file, path)
    csv.field_size_limit(MAX_FILE_BYTES)
    sheets = []
    for mark in ",;\t":
        lines: Callable[[], Iterator[Line]] = partial(_delimited_lines, path, text, mark)
        if features:
            lines = partial(_with_named_labels, lines, features)
        spaced = text.count(mark) == text.count(f"{mark} ")
        sheets.append(Sheet(str(path), lines, mark, spaced=spaced, features=features))
    return sheets


def _at(entry: Any, name: str) -> Any:
    """The value under a key, or at a dotted path such as `questions.0.options`."""
    if name in entry:
        return entry[name]
    try:
        return reduce(lambda node, key: node[int(key) if isinstance(node, list) else key], name.split("."), entry)
    except (LookupError, TypeError, ValueError):
        return None


def objects_sheet(
    name: object,
    objects: Sequence[tuple[int, Mapping[str, Any]]],
    nested: Sequence[str],
    features: Features | None = None,
) -> Sheet:
    """Numbered objects as a table. Each of the `nested` paths that leads to a value is a column too."""
    if features:
        objects = [(number, with_label_names(entry, features)) for number, entry in objects]
    found = [path for path in nested if any(_at(entry, path) is not None for _, entry in objects)]
    header = list(dict.fromkeys([*(key for _, entry in objects for key in entry), *found]))

    def lines() -> Iterator[Line]:
        yield 0, header
        for number, entry in objects:
            yield number, [_cell(_at(entry, key)) for key in header]

    return Sheet(str(name), lines, features=features)


def _json(path: Path, nested: Sequence[str], features: Features | None) -> list[Sheet]:
    text, problems = _read_once(unpacked_file, path), Problems()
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
    return [objects_sheet(path, values, nested, features)]


def _arrow(path: Path, nested: Sequence[str], features: Features | None) -> list[Sheet]:
    """A card may name labels that the file stores as plain numbers. It has the last word, as on the Hub."""
    rows, own_features = _read_once(read_arrow_rows, path)
    merged = {**(own_features or {}), **(features or {})}
    return [objects_sheet(path, list(enumerate(rows, 1)), nested, merged)]


def _worksheet_lines(sheet: Worksheet) -> Iterator[Line]:
    for number, row in sheet.rows:
        cells = ["" if value is None else _cell(value) for value in row]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells


def _workbook(path: Path, _nested: Sequence[str], _features: Features | None) -> list[Sheet]:
    check_file(path)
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


FORMATS: dict[str, Callable[[Path, Sequence[str], Features | None], list[Sheet]]] = {
    **dict.fromkeys([".csv", ".tsv"], _delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], _workbook),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], _json),
    **dict.fromkeys([".parquet", ".arrow"], _arrow),
}


def read_sheets(path: Path, nested: Sequence[str] = (), features: Features | None = None) -> list[Sheet]:
    """A file with another ending, such as Excel's "Unicode Text" (.txt), is delimited text."""
    return FORMATS.get(path.suffix.lower(), _delimited)(path, nested, features)


def is_table(file: Path) -> bool:
    """By its name. Hidden files and Excel's lock files are none."""
    return file.suffix.lower() in FORMATS and file.name[0] not in ".~"


def tables_among(paths: Iterable[Path]) -> list[Path]:
    """Those that are tables, in order."""
    files = [file for file in sorted(paths) if is_table(file)]
    # Plain .json files beside other tables are metadata.
    return [file for file in files if file.suffix.lower() != ".json"] or files
