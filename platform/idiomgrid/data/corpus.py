"""Reads an idiom corpus."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from idiomgrid.data.checks import Pictures, check_filled, with_content_ids
from idiomgrid.data.languages import language_code
from idiomgrid.data.problems import Problems
from idiomgrid.data.records import Dataset, Idiom
from idiomgrid.data.selection import Placed, select, split_rows
from idiomgrid.data.sheets import table_files
from idiomgrid.data.splits import parse_split
from idiomgrid.data.tables import Row, read_table
from idiomgrid.data.text import check_intact, clean, match_key
from idiomgrid.data.tones import parse_tones
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data

REQUIRED = ("idiom", "language", "meaning")
OPTIONAL = ("id", "literal", "tones", "image", "pronunciation", "split")
ALIASES = {
    "language": ("lang",),
    "meaning": ("Idiomatic Understanding", "idiomatic meaning", "figurative meaning"),
    "literal": ("Literal Translation", "literal meaning"),
    "tones": ("Ground Truth", "tone"),
    "image": ("picture", "image path", "image file"),
}
_PROSE = ("idiom", "meaning", "literal", "pronunciation")


def read_corpus(path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Idiom]:
    """Checked and split idioms, in the file's order. `path` is the table, or a folder that holds one table."""
    file, *others = table_files(path)
    if others:
        raise InputError(f"{path}: holds several tables; name one of {', '.join(f.name for f in [file, *others])}")
    problems = Problems()
    rows = read_table(
        file, required=REQUIRED, optional=OPTIONAL, aliases=ALIASES, columns=settings.columns, problems=problems
    )
    # An id or split column is used for every row, or for none.
    own = [name for name in ("id", "split") if any(row.cells[name] for row in rows)]
    pictures = Pictures(file.parent, problems)
    idioms = []
    for row in rows:
        check_filled(row, [*REQUIRED, *own], problems)
        idioms.append(_idiom(row, pictures.add(row), problems))
    _check_repeats(rows, idioms, problems)
    if decode_pictures:
        pictures.decode()
    problems.check()

    warnings = list(_warnings(file, rows, idioms))
    idioms = _with_blank_tones(rows, idioms, warnings)
    if "id" not in own:
        idioms = with_content_ids(idioms, [f"{idiom.language} {idiom.idiom} | {idiom.meaning}" for idiom in idioms])
    placed = [Placed(idiom, _group(idiom), idiom.language, idiom.split) for idiom in idioms]
    if "split" not in own:
        placed = split_rows(placed, ["train", "test", "validation"], settings)
    records = select(placed, settings, warnings)
    return Dataset(records, {idiom.image: pictures.files[idiom.image] for idiom in records if idiom.image}, warnings)


def _group(idiom: Idiom) -> str:
    return match_key(idiom.idiom) or idiom.idiom


def _idiom(row: Row, image: str | None, problems: Problems) -> Idiom:
    """The row's record. A cell with a mistake is noted and left empty, so that the other cells are checked too."""
    language, tones, split = "", None, None
    with problems.at(row.where):
        language = language_code(row.cells["language"]) if row.cells["language"] else ""
    with problems.at(row.where):
        tones = parse_tones(row.cells["tones"])
    with problems.at(row.where):
        split = parse_split(row.cells["split"]) if row.cells["split"] else None
    # A line break in a cell is only the way it was wrapped.
    prose = {name: row.cells[name].replace("\n", " ") for name in _PROSE}
    with problems.at(row.where):
        for text in prose.values():
            check_intact(text)
    return Idiom(
        id=row.cells["id"],
        language=language,
        split=split,
        idiom=prose["idiom"],
        meaning=prose["meaning"],
        literal=prose["literal"] or None,
        pronunciation=prose["pronunciation"] or None,
        tones=tones,
        image=image,
    )


def _check_repeats(rows: Sequence[Row], idioms: Sequence[Idiom], problems: Problems) -> None:
    first_with_id: dict[str, Row] = {}
    first_of_group: dict[str, tuple[str, Row]] = {}
    for row, idiom in zip(rows, idioms, strict=True):
        if idiom.id and (first := first_with_id.setdefault(idiom.id, row)) is not row:
            problems.add(row.where, f"id {idiom.id!r} is already used ({first.where})")
        if idiom.split and idiom.idiom:
            split, first = first_of_group.setdefault(_group(idiom), (idiom.split, row))
            if split != idiom.split:
                cause = f"{idiom.idiom!r} is in two splits: {idiom.split} here, and {split} ({first.where})"
                problems.add(row.where, cause)


def _with_blank_tones(rows: Sequence[Row], idioms: Sequence[Idiom], warnings: list[str]) -> list[Idiom]:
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


def _warnings(file: Path, rows: Sequence[Row], idioms: Sequence[Idiom]) -> Iterator[str]:
    header, used = rows[0].header, rows[0].positions.values()
    if unread := [repr(clean(heading)) for at, heading in enumerate(header) if at not in used and clean(heading)]:
        yield f"{file}: these columns are not read: {', '.join(unread)}. To use one, name it under data.columns"
    for name in ("literal", "image"):
        lacking = [row for row in rows if not row.cells[name]]
        if 0 < len(lacking) < len(rows):
            yield f"{len(lacking)} of {len(rows)} rows have no {name} (the first is {lacking[0].where})"
    copies = Counter((idiom.idiom, idiom.meaning, idiom.language) for idiom in idioms)
    if repeats := len(rows) - len(copies):
        yield f"{file}: {repeats} rows repeat another's idiom and meaning, such as {copies.most_common(1)[0][0][0]!r}"
