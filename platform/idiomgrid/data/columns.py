"""Accounts for every column of a table, so that nothing in it is dropped in silence."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from pathlib import Path

from idiomgrid.data.embedded import REFERENCE, embedded_file
from idiomgrid.data.headers import set_option
from idiomgrid.data.pictures import SUFFIXES
from idiomgrid.data.problems import Problems
from idiomgrid.data.tables import MAX_CELL_CHARACTERS, TableRow
from idiomgrid.data.text import clean, match_key
from idiomgrid.errors import InputError, suggest
from idiomgrid.store.files import file_digest

Locate = Callable[[TableRow, str], Path]
"""From a row and a path in it to the picture's file. Raises InputError if there is none."""

_QUOTED = re.compile(r"""["']([^"']+)["']""")
_SUFFIX = re.compile("|".join(map(re.escape, SUFFIXES)), re.IGNORECASE)
# What is left of a picture when a table that holds one is saved as text.
_PRINTED_PICTURE = ("{'bytes': b", "<PIL.", "b'\\x89PNG", "b'\\xff\\xd8")


def column_fates(rows: Sequence[TableRow], ignore: Sequence[str] | None) -> list[tuple[str, str]]:
    """Each heading, and what became of its column. Refuses a heading in `data.ignore` that no table has."""
    by_table = defaultdict(list)
    for row in rows:
        by_table[row.file, row.sheet].append(row)
    fates = [fate for its_rows in by_table.values() for fate in _fates_in_one_table(its_rows)]
    headings = {match_key(heading): heading for heading, _ in fates}
    for heading in ignore or ():
        if rows and match_key(heading) not in headings:
            raise InputError(f"data.ignore: there is no column {heading!r}; {suggest(heading, headings.values())}")
    return list(dict.fromkeys(fates))


def _fates_in_one_table(rows: Sequence[TableRow]) -> Iterator[tuple[str, str]]:
    first = rows[0]
    headings = [clean(heading) for heading in first.header]
    for position, heading in enumerate(headings):
        cells = [row.raw[position] for row in rows]
        names = [name for name, place in first.positions.items() if place == position]
        has_pictures = any(REFERENCE.search(cell) for cell in cells)
        if names:
            fate = f"read as {' and '.join(names)}"
            fate += ", from the embedded pictures" if has_pictures else ""
            fate += ", by the names of its labels" if position in first.labelled else ""
        elif position in first.ignored:
            fate = "left out by data.ignore"
        elif not heading:
            if not any(map(clean, cells)):
                continue
            heading, fate = f"(column {position + 1})", "left out, as it has no heading"
        elif heading in headings[position + 1 :]:
            fate = "left out, as a later column has the same heading"
        elif has_pictures:
            fate = "left out, as its pictures are read from another column"
        else:
            fate = "kept for prompts and `report --by`"
            if any(len(cell) > MAX_CELL_CHARACTERS for cell in cells):
                fate += f", cut to {MAX_CELL_CHARACTERS:,} characters"
        yield heading, fate


def _paths_in(cell: str) -> list[str]:
    """The cell if it is a picture's path, or such paths in a list or an object."""
    if not _SUFFIX.search(cell):
        return []
    texts = _QUOTED.findall(cell) if cell[0] in "[{(" else []
    return [text for text in [*texts, clean(cell)] if text.lower().endswith(SUFFIXES)]


def check_pictures_are_used(
    rows: Sequence[TableRow], used: Collection[Path], locate: Locate, problems: Problems
) -> None:
    """Notes each column with a picture that no model would be shown. A second copy of a used picture is no loss."""
    used_files = set(used)
    used_digests = cache(lambda: {file_digest(file) for file in used_files})

    def is_unused(file: Path | None) -> bool:
        return file is not None and file not in used_files and file_digest(file) not in used_digests()

    unused: dict[str, str] = {}
    absent: dict[str, str] = {}
    for row in rows:
        read = set(row.positions.values())
        for position, cell in enumerate(row.raw):
            heading = row.header[position]
            if position in row.ignored or heading in unused:
                continue
            files = [embedded_file(reference[0]) for reference in REFERENCE.finditer(cell)]
            for path in () if position in read else _paths_in(cell):
                try:
                    files.append(locate(row, path))
                except InputError:
                    absent.setdefault(heading, row.where)
            if any(map(is_unused, files)) or cell.startswith(_PRINTED_PICTURE):
                unused[heading] = row.where
    for heading, where in unused.items():
        problems.add(
            where,
            f"the column {clean(heading)!r} holds pictures that no model would be shown. Name it under data.columns, "
            f"as in {set_option('data.columns.image', clean(heading))}, or leave it out with "
            f"{set_option('data.ignore', [clean(name) for name in unused])}",
        )
    if not used_files and not unused:
        problems.warnings += [
            f"{where}: the column {clean(heading)!r} names pictures that are not there, so no model is shown any"
            for heading, where in absent.items()
        ]
