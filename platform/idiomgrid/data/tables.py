"""The one reader of tables: finds the header, and gives each row's cells by our column names."""

import ast
import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

from idiomgrid.data.problems import Problems
from idiomgrid.data.sheets import Line, Sheet, read_sheets
from idiomgrid.data.text import clean, match_key
from idiomgrid.errors import InputError, suggest

MAX_ROWS = 1_000_000
MAX_CELL_CHARACTERS = 20_000
HEADER_WITHIN_ROWS = 30


@dataclass(frozen=True, slots=True)
class Row:
    file: Path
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

    def texts(self, name: str) -> list[str]:
        """The entries of a cell that holds a list, or else its one text, each on one line. Empty ones are dropped."""
        return [text.replace("\n", " ") for text in self._entries(name)]

    def text(self, name: str) -> str:
        """The cell on one line. A list of several texts is refused."""
        if len(texts := self.texts(name)) > 1:
            raise InputError(f"{name} is a list of {len(texts)} texts, where one is expected")
        return texts[0] if texts else ""

    def _entries(self, name: str) -> list[str]:
        cell = self.cells[name]
        entries = as_list(cell)
        if entries is None:
            entries = [cell]
        elif any(isinstance(entry, list | dict) for entry in entries):
            raise InputError(f"{name} holds nested data, where text or a list of texts is expected: {cell[:60]}")
        return list(filter(None, (clean(str(entry)) for entry in entries if entry is not None)))

    def line_breaks(self) -> dict[str, str]:
        """The texts that have several lines, by their form on one line."""
        texts = [text for cell in self.cells.values() for text in as_list(cell) or [cell] if isinstance(text, str)]
        return {lines.replace("\n", " "): lines for text in texts if "\n" in text and "\n" in (lines := clean(text))}

    def other_cells(self) -> dict[str, str]:
        """The cells of the columns that were not asked for, by heading."""
        used = set(self.positions.values())
        others = ((clean(self.header[at]), cell) for at, cell in enumerate(self.raw) if at not in used)
        return {heading: clean(cell[:MAX_CELL_CHARACTERS]) for heading, cell in others if heading}


def as_list(cell: str) -> list[Any] | None:
    """The list in a cell, as JSON or Python writes one. Other text in square brackets is text."""
    if cell.startswith("[") and cell.endswith("]"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if isinstance(entries := parse(cell), list):
                    return entries
    return None


@dataclass(frozen=True)
class _Header:
    sheet: Sheet
    number: int
    cells: list[str]
    matches: dict[str, list[int]]

    @property
    def where(self) -> str:
        return f"{self.sheet.name}, row {self.number}" if self.number else self.sheet.name


def read_table(
    path: Path,
    *,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] = {},
    columns: Mapping[str, str] = {},
    problems: Problems | None = None,
) -> list[Row]:
    """The rows of a CSV, TSV, workbook, JSON Lines or Parquet file. `required` columns must exist, but may be empty.

    `columns` is the user's mapping from our names to theirs, and overrides names and aliases.
    With `problems`, unreadable rows are noted there and left out, so that the caller can add its own findings.
    """
    spellings = _spellings([*required, *optional], aliases, columns)
    header = _find_header(path, spellings, list(dict.fromkeys([*required, *columns])), columns)
    positions = {name: found[0] for name, found in header.matches.items()}
    lines, width = _lines_below(header), len(header.cells)
    if not lines:
        raise InputError(f"{header.sheet.name}: has a header but no rows")
    # Some programs end every row with a delimiter. One row that is longer than the others has a stray one.
    widest = max(width, min(len(cells) for _, cells in lines))
    found, rows = problems or Problems(), []
    for number, cells in lines:
        where = f"{header.sheet.name}, row {number}"
        raw = cells[:width] + [""] * (width - len(cells))
        too_long = [name for name, position in positions.items() if len(raw[position]) > MAX_CELL_CHARACTERS]
        if len(cells) > widest or any(cell.strip() for cell in cells[width:]):
            advice = f"put quotation marks around a cell that holds {header.sheet.delimiter!r}"
            found.add(where, f"has {len(cells)} cells but the header has {width}; {advice}")
        elif too_long:
            found.add(where, f"{too_long[0]} is longer than the limit of {MAX_CELL_CHARACTERS:,} characters")
        else:
            cleaned = {name: clean(raw[positions[name]]) if name in positions else "" for name in spellings}
            rows.append(Row(path, where, cleaned, header.cells, raw, positions))
    if problems is None:
        found.check()
    return rows


def _spellings(
    names: Sequence[str], aliases: Mapping[str, Sequence[str]], columns: Mapping[str, str]
) -> dict[str, list[set[str]]]:
    """For each column, the headings that mean it: first its own name, then, failing that, its aliases."""
    if unknown := [name for name in columns if name not in names]:
        raise InputError(*(f"data.columns: there is no column {name!r}; {suggest(name, names)}" for name in unknown))
    taken = {match_key(theirs) for theirs in columns.values()}
    return {
        name: [{match_key(columns[name])}]
        if name in columns
        else [{match_key(name)} - taken, {match_key(alias) for alias in aliases.get(name, ())} - taken]
        for name in names
    }


def _best_header(sheet: Sheet, spellings: Mapping[str, list[set[str]]]) -> _Header:
    """The first of the top rows that names the most columns."""
    candidates = []
    # Cutting at the wrong delimiter breaks the quoting. A real fault comes up again when the rows are read.
    with suppress(InputError) if sheet.delimiter else nullcontext():
        for number, cells in islice(sheet.lines(), HEADER_WITHIN_ROWS):
            keys = [match_key(cell[:200]) for cell in cells]
            matches = {
                name: found
                for name, choices in spellings.items()
                for choice in reversed(choices)
                if (found := [position for position, key in enumerate(keys) if key in choice])
            }
            candidates.append(_Header(sheet, number, cells, matches))
    filled = (header for header in candidates if any(header.cells))
    return max(filled, key=lambda header: len(header.matches), default=_Header(sheet, 0, [], {}))


def _find_header(
    path: Path, spellings: Mapping[str, list[set[str]]], required: Sequence[str], columns: Mapping[str, str]
) -> _Header:
    headers = [_best_header(sheet, spellings) for sheet in read_sheets(path)]
    complete = [header for header in headers if all(name in header.matches for name in required)]
    if len(sheets := dict.fromkeys(header.sheet.name for header in complete)) > 1:
        raise InputError(f"several sheets hold such a table; keep one, or hide the others: {'; '.join(sheets)}")
    header = max(complete or headers, key=lambda found: (len(found.matches), len(found.cells)), default=None)
    if header is None or not header.cells:
        raise InputError(f"{path}: holds no table; it needs a header with {', '.join(required)}")
    headings, problems = [clean(cell)[:40] for cell in header.cells], Problems()
    for name in required:
        if name not in header.matches:
            wanted = columns.get(name, name)
            unused = [heading for at, heading in enumerate(headings) if [at] not in header.matches.values()]
            near = get_close_matches(wanted.lower(), [heading.lower() for heading in unused], n=1)
            hint = f"is {near[0]!r} meant?" if near else f"the header has {', '.join(map(repr, headings[:20]))}"
            problems.add(header.where, f"there is no column {wanted!r}; {hint}")
    for name, found in header.matches.items():
        if len(found) > 1:
            rivals = " and ".join(f"{headings[position]!r} (column {position + 1})" for position in found)
            problems.add(header.where, f"{rivals} could each be {name!r}; rename or remove one")
    problems.check()
    return header


def _lines_below(header: _Header) -> list[Line]:
    """Without empty rows, and without the copies of the header that joining files leaves."""
    lines: list[Line] = []
    for number, cells in header.sheet.lines():
        if number > header.number and cells != header.cells and any(map(clean, cells)):
            if len(lines) == MAX_ROWS:
                raise InputError(f"{header.sheet.name}: has more than the limit of {MAX_ROWS:,} rows")
            lines.append((number, cells))
    return lines
