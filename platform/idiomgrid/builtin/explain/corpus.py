"""Reads an idiom corpus."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from idiomgrid import Data, Dataset, InputError, Layout, Problems, Record, TableReader, TableRow
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.builtin.explain.tones import parse_tones
from idiomgrid.text import match_key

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
            row.check_intact(name)
    with problems.at():
        meanings = list(dict.fromkeys(row.texts("meaning") + row.texts("other_meanings")))
        if not meanings:
            raise InputError("meaning is empty")
        row.check_intact("meaning")
        row.check_intact("other_meanings")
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
    is_one_table=True,
)


def read_corpus(path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Idiom]:
    """Checked and split idioms, in the files' order. A folder holds one table, or one for each split."""
    table, idioms = read_idioms(path, settings, decode_pictures=decode_pictures)
    return table.dataset(idioms, add_splits=False)


def read_idioms(path: Path, settings: Data, *, decode_pictures: bool) -> tuple[TableReader[Idiom], list[Idiom]]:
    """All the checked idioms, with no split but the files' own, and the reader that makes a data set of them."""
    table = TableReader(path, settings, LAYOUT, decode_pictures=decode_pictures)
    if not settings.files and len(set(map(table.name_of, table.files))) > 1:
        table.take_splits_from_names()
    _check_ids_and_splits(table)
    if not settings.cross_validation:
        _check_leaks(table)
    table.problems.check()
    table.check_splits()
    table.problems.check()
    table.warnings += _warnings(table.files[0], table.rows, table.records)
    pointers = [f"{idiom.idiom!r} is {idiom.meaning[:60]!r}" for idiom in cross_references(table.records)]
    advice = "write them out, or remove the rows"
    table.problems.warn(f"{len(pointers)} meanings only refer to another entry; {advice}", pointers)
    return table, _with_blank_tones(table.rows, table.records, table.warnings)


def _check_ids_and_splits(table: TableReader[Idiom]) -> None:
    """Either column is used for every row, or for none. Each split's table may number its rows afresh."""
    own = [name for name in ("id", "split") if any(row.cells[name] for row in table.rows)]
    first_with_id: dict[tuple[str, str], TableRow] = {}
    for row in table.rows:
        for name in own:
            if not row.cells[name]:
                table.problems.add(row.where, f"{name} is empty")
        first = first_with_id.setdefault((table.name_of(row.file), row.cells["id"]), row)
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
    unread = dict.fromkeys(repr(heading) for idiom in idioms for heading in idiom.columns)
    if unread:
        yield (
            f"{file}: these columns are not read: {', '.join(unread)}. They are kept for `report --by`; "
            "to use one as a field, name it under data.columns"
        )
    for name in ("literal", "image"):
        lacking = [row for row in rows if not row.cells[name]]
        if 0 < len(lacking) < len(rows):
            yield f"{len(lacking)} of {len(rows)} rows have no {name} (the first is {lacking[0].where})"
    copies = Counter((idiom.idiom or idiom.image, idiom.meaning, idiom.language) for idiom in idioms)
    repeats = len(rows) - len(copies)
    if repeats:
        yield f"{file}: {repeats} rows repeat another's idiom and meaning, such as {copies.most_common(1)[0][0][0]!r}"


def cross_references(idioms: Sequence[Idiom]) -> list[Idiom]:
    """`see X` counts only if X is an entry, since many meanings begin with that verb."""
    entries = {match_key(idiom.idiom) for idiom in idioms}

    def refers_to_another(meaning: str) -> bool:
        see = _SEE.match(meaning)
        return bool(_FORM_OF.match(meaning) or (see and match_key(see[1]) in entries))

    return [idiom for idiom in idioms if refers_to_another(idiom.meaning)]
