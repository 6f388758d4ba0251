"""Reads an idiom corpus."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.builtin.explain.tones import parse_tones
from idiomgrid.data.checks import some
from idiomgrid.data.folders import Tables, find_tables
from idiomgrid.data.problems import Problems
from idiomgrid.data.reading import Layout, TableReader, split_named
from idiomgrid.data.records import Dataset, Record
from idiomgrid.data.tables import TableRow
from idiomgrid.data.text import check_intact, match_key
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data

_FORM_OF = re.compile(
    r"(\([^)]*\) )?((abstract|verbal) noun|(alternat\w+|obsolete|archaic|dated|short\w*|variant) (form|spelling)"
    r"|synonym|variant|plural|abbreviation|clipping|ellipsis|misspelling|short(?= for)) (of|for) (?!an? )[^:;“\"]+$",
    re.IGNORECASE,
)
_SEE = re.compile(
    r"(?:see also|see|cf\.?|compare|same as|=|→|देखें|देखिए|दे[.०]|দ্র\.|ดูที่|ดู|bk\.|bkz\.):? ?(.+)", re.IGNORECASE
)


def _fields(row: TableRow) -> dict[str, Any]:
    problems = Problems()
    fields: dict[str, Any] = {}
    with problems.at():
        fields["tones"] = parse_tones(row.cells["tones"])
    for name in ("idiom", "literal", "pronunciation"):
        with problems.at():
            fields[name] = row.text(name) or None
            check_intact(row.cells[name])
    with problems.at():
        meanings = list(dict.fromkeys(row.texts("meaning") + row.texts("other_meanings")))
        if not meanings:
            raise InputError("meaning is empty")
        for meaning in meanings:
            check_intact(meaning)
        fields |= {"meaning": meanings[0], "other_meanings": meanings[1:] or None}
    if "idiom" not in row.positions:
        fields["idiom"] = ""
        if not row.cells["image"]:
            problems.add(None, "image is empty, and the table has no idioms")
    problems.check()
    return fields


LAYOUT = Layout(
    Idiom,
    aliases={
        "language": ("lang",),
        "meaning": ("Idiomatic Understanding", "idiomatic meaning", "figurative meaning", "meanings"),
        "literal": ("Literal Translation", "literal meaning"),
        "tones": ("Ground Truth", "tone"),
        "image": ("picture", "image path", "image file"),
    },
    parse=_fields,
    answers=["meaning"],
    unless_pictured=["idiom"],
)


def read_corpus(path: Path, settings: Data, *, decode_pictures: bool, split: bool = True) -> Dataset[Idiom]:
    """Checked and split idioms, in the files' order. A folder holds one table, or one for each split.

    Without `split`, all idioms are given, with no split but the files' own.
    """
    if not (settings.files or settings.reader):
        _check_is_one_corpus(find_tables(path, settings, []))
    table = TableReader(path, settings, LAYOUT, decode_pictures=decode_pictures)
    if not settings.files and len({file.table for file in table.files.values()}) > 1:
        table.take_splits_from_names()
    _check_ids_and_splits(table)
    if not settings.cross_validation:
        _check_leaks(table)
    table.problems.check()
    table.check_splits()
    table.problems.check()
    table.warnings += _warnings(table.tables.files[0].path, table.rows, table.records)
    return table.dataset(_with_blank_tones(table.rows, table.records, table.warnings), add_splits=False, split=split)


def _check_is_one_corpus(tables: Tables) -> None:
    """Other tables beside a corpus may as well be its drafts, or somebody's predictions."""
    names = {file.table for file in tables.files}
    splits = {split_named(name) for name in names} - {None}
    formats = {file.path.suffix for file in tables.files}
    if not tables.is_one_set and (len(formats) > 1 or len(names) > max(len(splits), 1)):
        listed = ", ".join(file.path.name for file in tables.files)
        raise InputError(f"{tables.folder}: holds several tables; name one of {listed}")


def _check_ids_and_splits(table: TableReader[Idiom]) -> None:
    """Either column is used for every row, or for none. Each split's table may number its rows afresh."""
    own = [name for name in ("id", "split") if any(row.cells[name] for row in table.rows)]
    first_with_id: dict[tuple[str, str], TableRow] = {}
    for row in table.rows:
        for name in own:
            if not row.cells[name]:
                table.problems.add(row.where, f"{name} is empty")
        first = first_with_id.setdefault((table.files[row.file].table, row.cells["id"]), row)
        if row.cells["id"] and first is not row:
            table.problems.add(row.where, f"id {row.cells['id']!r} is already used ({first.where})")


def _check_leaks(table: TableReader[Idiom]) -> None:
    parsed = [(row, idiom) for row, idiom in table.parsed if idiom.split]
    first_of_group: dict[str, tuple[TableRow, Idiom]] = {}
    for (row, idiom), group in zip(parsed, Record.groups([idiom for _, idiom in parsed]), strict=True):
        first_row, first = first_of_group.setdefault(group, (row, idiom))
        if first.split != idiom.split:
            spelling = "" if first.idiom == idiom.idiom else f", as {first.idiom!r}"
            cause = f"{idiom.idiom or idiom.image!r} is in two splits: {idiom.split} here, and {first.split}{spelling}"
            table.problems.add(row.where, f"{cause} ({first_row.where})")


def _with_blank_tones(rows: Sequence[TableRow], idioms: Sequence[Idiom], warnings: list[str]) -> list[Idiom]:
    """In a language that has tones, an empty cell says that no tone applies."""
    labelled = {idiom.language for idiom in idioms if idiom.tones}
    blank = [at for at, row in enumerate(rows) if not row.cells["tones"] and idioms[at].language in labelled]
    filled = list(idioms)
    for at in blank:
        filled[at] = idioms[at].model_copy(update={"tones": ()})
    if blank:
        warnings.append(
            f"{len(blank)} rows have an empty tones cell, read as 'no tone applies' (the first is "
            f"{rows[blank[0]].where}). Write 'none' to confirm that, or 'unlabelled' to leave a row unscored"
        )
    return filled


def _warnings(file: Path, rows: Sequence[TableRow], idioms: Sequence[Idiom]) -> Iterator[str]:
    if unread := dict.fromkeys(repr(heading) for idiom in idioms for heading in idiom.columns):
        yield (
            f"{file}: these columns are not read: {', '.join(unread)}. They are kept for `report --by`; "
            "to use one as a field, name it under data.columns"
        )
    for name in ("literal", "image"):
        lacking = [row for row in rows if not row.cells[name]]
        if 0 < len(lacking) < len(rows):
            yield f"{len(lacking)} of {len(rows)} rows have no {name} (the first is {lacking[0].where})"
    copies = Counter((idiom.idiom or idiom.image, idiom.meaning, idiom.language) for idiom in idioms)
    if repeats := len(rows) - len(copies):
        yield f"{file}: {repeats} rows repeat another's idiom and meaning, such as {copies.most_common(1)[0][0][0]!r}"
    if pointers := [f"{idiom.idiom!r} is {idiom.meaning[:60]!r}" for idiom in cross_references(idioms)]:
        advice = "write them out, or remove the rows"
        yield f"{len(pointers)} meanings only refer to another entry; {advice}: {some(pointers)}"


def cross_references(idioms: Sequence[Idiom]) -> list[Idiom]:
    """`see X` counts only if X is an entry, since many meanings begin with that verb."""
    entries = {match_key(idiom.idiom) for idiom in idioms}
    return [
        idiom
        for idiom in idioms
        if _FORM_OF.match(idiom.meaning) or ((see := _SEE.match(idiom.meaning)) and match_key(see[1]) in entries)
    ]
