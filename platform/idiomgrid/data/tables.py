"""The one reader of tables: finds the header, and gives each row's cells by our column names."""

import ast
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from idiomgrid.data.embedded import REFERENCE, is_picture
from idiomgrid.data.headers import BLIND, Columns, Header, find_headers
from idiomgrid.data.labels import Features
from idiomgrid.data.problems import Problems
from idiomgrid.data.sheets import Line, Sheet, objects_sheet, read_sheets
from idiomgrid.data.text import check_intact, clean, match_key
from idiomgrid.data.workbooks import Unreadable, has_drawings
from idiomgrid.errors import InputError

MAX_ROWS = 1_000_000
MAX_CELL_CHARACTERS = 20_000
_SPREADSHEET_ERROR = re.compile(r"#(NAME\?|N/A|(REF|VALUE|DIV/0|ERROR|NUM|NULL|SPILL|CALC)!)|Err:5\d\d")
_ENTRY = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|None"""
_ARRAY = re.compile(rf"(?:array\()?\[((?:{_ENTRY}|np\.str_\((?:{_ENTRY})\)|nan|[\s,])+)\](?:,\s*dtype=[^)]*\)|\))?")


@dataclass(frozen=True, slots=True)
class TableRow:
    """One row of a table, as `read_table` gives it."""

    file: Path
    sheet: str | None
    where: str
    """The file and the row, numbered as a spreadsheet shows it."""
    cells: dict[str, str]
    """Cleaned text for every column asked for; empty where the cell is, or where the file lacks the column."""
    header: Sequence[str]
    """The file's own header, untouched."""
    raw: Sequence[str]
    """The row's own cells, untouched, one for each entry of `header`."""
    positions: Mapping[str, int]
    """Where in `header` each of our columns lies, for those that the file has."""
    ignored: Collection[int] = ()
    """Where the columns lie that `data.ignore` names."""
    labelled: Collection[int] = ()
    """Where the columns lie whose numbers were replaced with their labels' names."""

    def texts(self, name: str) -> list[str]:
        """The entries of a cell that holds a list, or else its one text, each on one line. Empty ones are dropped."""
        cell = self.cells[name]
        listed = self.listed(name)
        entries = [cell] if listed is None else listed
        if any(isinstance(entry, list | dict) for entry in entries):
            raise InputError(f"{name} holds nested data, where text or a list of texts is expected: {cell[:60]}")
        texts = [clean(str(entry)) for entry in entries if entry is not None]
        return [text.replace("\n", " ") for text in texts if text]

    def text(self, name: str) -> str:
        """The cell on one line. A list of several texts is refused."""
        texts = self.texts(name)
        if len(texts) > 1:
            raise InputError(f"{name} is a list of {len(texts)} texts, where one is expected")
        return texts[0] if texts else ""

    def listed(self, name: str) -> list[Any] | None:
        """The untouched entries of a cell that holds a list, as JSON, Python or NumPy writes one. Otherwise None."""
        return as_list(self.cells[name])

    @staticmethod
    def is_picture(text: str) -> bool:
        """Whether a cell's text is a picture's path, or stands for an embedded picture."""
        return is_picture(text)

    def check_filled(self, names: Sequence[str]) -> None:
        """Raises InputError if any of these cells is empty."""
        empty = [name for name in names if not self.cells[name]]
        if empty:
            raise InputError(f"{', '.join(empty)} {'is' if len(empty) == 1 else 'are'} empty")

    def check_intact(self, name: str) -> None:
        """Raises InputError for a cell that an export in the wrong encoding has damaged, as in `????`."""
        for text in self.texts(name):
            check_intact(text)

    def line_breaks(self) -> dict[str, str]:
        """The texts that have several lines, by their form on one line."""
        texts = [text for cell in self.cells.values() for text in as_list(cell) or [cell] if isinstance(text, str)]
        cleaned = [clean(text) for text in texts if "\n" in text]
        return {text.replace("\n", " "): text for text in cleaned if "\n" in text}

    def other_cells(self) -> dict[str, str]:
        """The cells of the columns that were not asked for, by heading."""
        used = {*self.positions.values(), *self.ignored}
        others = ((clean(self.header[at]), cell) for at, cell in enumerate(self.raw) if at not in used)
        return {
            heading: clean(cell[:MAX_CELL_CHARACTERS])
            for heading, cell in others
            if heading and not REFERENCE.fullmatch(cell)
        }


def as_list(cell: str) -> list[Any] | None:
    """The list in a cell, as JSON, Python or NumPy writes one. Other text in brackets is text."""
    array = _ARRAY.fullmatch(cell)
    if array:
        # NumPy puts no commas between texts, and Python would join them into one.
        cell = f"[{', '.join(re.findall(_ENTRY, array[1]))}]"
    if cell[:1] + cell[-1:] in ("[]", "()"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                entries = parse(cell)
                if isinstance(entries, list):
                    return entries
                if isinstance(entries, tuple) and entries and all(isinstance(entry, str) for entry in entries):
                    return list(entries)
    return None


def read_table(
    path: Path,
    *,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] = {},
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
    sheets: Sequence[str] | None = None,
    answers: Sequence[str] = (),
    unread: Sequence[str] = (),
    problems: Problems | None = None,
    objects: Sequence[Mapping[str, Any]] | None = None,
    ignore: Sequence[str] | None = None,
    unless_pictured: Sequence[str] = (),
    features: Features | None = None,
) -> list[TableRow]:
    """The rows of a text, workbook, JSON, Parquet or Arrow file. `required` columns must exist, but may be empty.

    `columns`, `sheets` and `ignore` are the user's settings; `columns` maps our names to theirs, and overrides names
    and aliases. A table of pictures may lack the columns in `unless_pictured`.
    An embedded picture's cell holds a reference to it. `features` are the types that a data set's card gives.
    A file that lacks only the `answers` columns, or has nothing in the first of them, is refused as blind.
    `unread` columns are located, but their cells are neither checked nor given.
    With `problems`, unreadable rows are noted there and left out, so that the caller can add its own findings.
    With `objects`, those are the rows, and `path` only names them.
    """
    mapping = {name: heading for name, heading in (columns or {}).items() if isinstance(heading, str | None)}
    several = [name for name in columns or () if name not in mapping]
    if several:
        raise InputError(f"data.columns.{several[0]}: takes one heading, not a list")
    found = problems or Problems()
    if path.stem == "metadata":
        aliases = _with_file_name_columns(aliases, [*required, *optional])
    wanted = Columns(
        required, optional, aliases, None if columns is None else mapping, answers, ignore or (), unless_pictured
    )
    nested = [heading for heading in mapping.values() if heading and "." in heading]
    if objects is None:
        held = read_sheets(path, nested, features)
    else:
        held = [objects_sheet(path, [*enumerate(objects, 1)], nested)]
    headers = find_headers(path, held, wanted, sheets, found.warnings)
    rows = [row for header in headers for row in _rows(path, header, wanted, unread, found)]
    if answers and rows and not any(row.cells[answers[0]] for row in rows):
        raise InputError(f"{path}: {answers[0]} is empty in every row: {BLIND}")
    if not headers[0].sheet.shows_errors:
        empty = [row.where for row in rows if not all(row.cells[name] for name in row.positions)]
        if empty:
            found.warnings.append(
                f"{len(empty)} rows have an empty cell (the first is {empty[0]}). In this format an error such as "
                "#N/A also reads as empty; save the workbook as xlsx to have such cells named"
            )
    if has_drawings(path):
        found.warnings.append(f"{path}: the pictures pasted into it are not read; give their paths in a column instead")
    if problems is None:
        found.check()
    return rows


def _with_file_name_columns(aliases: Mapping[str, Sequence[str]], names: Sequence[str]) -> dict[str, list[str]]:
    """An image folder's metadata has its pictures under `file_name`, and those of a column X under `X_file_name`."""
    extended = {}
    for name in names:
        known = list(aliases.get(name, ()))
        prefixes = [f"{spelling}_" for spelling in (name, *known)] + ([""] if name == "image" else [])
        extended[name] = known + [prefix + ending for prefix in prefixes for ending in ("file_name", "file_names")]
    return extended


def _rows(path: Path, header: Header, wanted: Columns, unread: Sequence[str], problems: Problems) -> Iterator[TableRow]:
    sheet, lines, width = header.sheet, _lines_below(header), len(header.cells)
    if not lines:
        raise InputError(f"{sheet.name}: has a header but no rows")
    positions = {name: found[0] for name, found in header.matches.items()}
    read = {name: position for name, position in positions.items() if name not in unread}
    ignored_keys = {match_key(heading) for heading in wanted.ignore}
    ignored = {at for at, heading in enumerate(header.cells) if match_key(heading) in ignored_keys}
    labelled = {at for at, heading in enumerate(header.cells) if hasattr((sheet.features or {}).get(heading), "names")}
    # Some programs end every row with a delimiter. One row that is longer than the others has a stray one.
    widest = max(width, min(len(cells) for _, cells in lines))
    doubtful = []
    for number, cells in lines:
        where = f"{sheet.name}, row {number}"
        raw = cells[:width] + [""] * (width - len(cells))
        too_long = [name for name, position in read.items() if len(raw[position]) > MAX_CELL_CHARACTERS]
        swallowed = _swallowed_rows(cells, width, sheet)
        if swallowed:
            cause = f"a quoted cell runs over {swallowed} lines that each look like a row; is a quotation mark stray?"
            # With two columns, one comma makes a line look like a row.
            if width > 2:
                problems.add(where, f"{cause} If not, save the table as xlsx or JSON")
                continue
            doubtful.append(f"{where}: {cause}")
        if sheet.delimiter and (len(cells) > widest or any(cell.strip() for cell in cells[width:])):
            advice = f"put quotation marks around a cell that holds {sheet.delimiter!r}"
            problems.add(where, f"has {len(cells)} cells but the header has {width}; {advice}")
        elif too_long:
            problems.add(where, f"{too_long[0]} is longer than the limit of {MAX_CELL_CHARACTERS:,} characters")
        else:
            cleaned = {name: clean(raw[read[name]]) if name in read else "" for name in wanted.spellings}
            for name, position in read.items():
                cell = raw[position]
                if isinstance(cell, Unreadable):
                    problems.add(where, f"{name} {cell.cause}")
                elif _SPREADSHEET_ERROR.fullmatch(cleaned[name]):
                    problems.add(where, f"{name} holds the spreadsheet error {cleaned[name]}")
            yield TableRow(path, sheet.title, where, cleaned, header.cells, raw, positions, ignored, labelled)
    if doubtful:
        more = f" The same holds for {len(doubtful) - 1} more rows" if doubtful[1:] else ""
        problems.warnings.append(doubtful[0] + more)


def _swallowed_rows(cells: Sequence[str], width: int, sheet: Sheet) -> int:
    """How many rows there would be without the quotation marks, if every line is one. A comma in prose has a space
    or a closing quotation mark after it.
    """
    if not sheet.delimiter or width < 2 or not any("\n" in cell for cell in cells):
        return 0
    mark = sheet.delimiter
    between = re.compile(mark if sheet.spaced or mark == "\t" else rf"""{mark}(?![ "'”’])""")
    text = mark.join(cell if "\n" in cell else "x" for cell in cells)
    lines = [line for line in text.split("\n") if line.strip()]
    return len(lines) if len(lines) > 1 and all(len(between.findall(line)) >= width - 1 for line in lines) else 0


def _lines_below(header: Header) -> list[Line]:
    """Without empty rows, and without the copies of the header that joining files leaves."""
    lines: list[Line] = []
    for number, cells in header.sheet.lines():
        if number > header.number and cells != header.cells and any(map(clean, cells)):
            if len(lines) == MAX_ROWS:
                raise InputError(f"{header.sheet.name}: has more than the limit of {MAX_ROWS:,} rows")
            lines.append((number, cells))
    return lines
