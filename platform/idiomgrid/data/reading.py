"""From a user's table to checked and split records, for any task."""

import hashlib
import os
import re
import runpy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, get_args, get_origin

from pydantic import ValidationError

from idiomgrid.data.checks import PictureFolder, check_filled, odd_characters
from idiomgrid.data.downloads import find
from idiomgrid.data.languages import language_code
from idiomgrid.data.problems import Problems
from idiomgrid.data.records import Dataset, R, Record, SplitName
from idiomgrid.data.selection import split_records
from idiomgrid.data.sheets import table_files
from idiomgrid.data.splits import SPLIT_SPELLINGS, parse_split
from idiomgrid.data.tables import TableRow, read_table
from idiomgrid.data.text import check_file, check_intact
from idiomgrid.errors import InputError, reason
from idiomgrid.spec.data import Data, PublishedFile


@dataclass(frozen=True)
class Layout(Generic[R]):
    """How a task's table becomes its records. `id`, `language`, `split` and `image` are read for every task."""

    record_type: type[R]
    required: Sequence[str] | None = None
    """Columns that the file must have. By default, the record's own fields that have no default."""
    optional: Sequence[str] | None = None
    """By default, the record's other fields."""
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Other headings that mean a column."""
    parse: Callable[[TableRow], Mapping[str, Any]] | None = None
    """A row's fields; raises InputError with the causes. By default each cell goes to the field of its name."""
    language: str | None = None
    """The language of rows for which neither the file nor `data.language` names one."""
    may_be_empty: Sequence[str] = ()
    """Required columns whose empty cells are left to `parse`."""
    answers: Sequence[str] = ()
    """The columns that a blind file lacks, the main one first."""
    pictures: Sequence[str] = ()
    """Fields besides `image` in which `parse` gives a list of pictures' paths."""

    def columns(self) -> tuple[list[str], list[str]]:
        """The required and the optional ones."""
        own = {name: info for name, info in self.record_type.model_fields.items() if name not in Record.model_fields}
        required = [name for name in own if own[name].is_required()] if self.required is None else self.required
        optional = ["id", "language", "split", *(own if self.optional is None else self.optional)]
        return list(required), [name for name in dict.fromkeys(optional) if name not in required]

    def fields(self, row: TableRow) -> Mapping[str, Any]:
        if self.parse:
            return self.parse(row)
        return {
            name: row.texts(name) if _is_sequence(info.annotation) else row.text(name)
            for name, info in self.record_type.model_fields.items()
            if name not in (*Record.model_fields, "image") and row.cells.get(name)
        }


def _is_sequence(annotation: Any) -> bool:
    return any(get_origin(option) in (tuple, list) for option in (annotation, *get_args(annotation)))


def read_records(path: Path, settings: Data, layout: type[R] | Layout[R], *, decode_pictures: bool) -> Dataset[R]:
    """Checked and split records, from a table or from all the tables in a folder. Every mistake is listed by row.

    A record type is enough for a table with a column for each field. Its `links` say which rows must stay together.
    """
    layout = layout if isinstance(layout, Layout) else Layout(layout)
    table = TableReader(path, settings, layout, decode_pictures=decode_pictures)
    table.take_splits_from_names()
    table.problems.check()
    return table.dataset(table.records)


class TableReader(Generic[R]):
    """The stages of `read_records`, for a reader that has checks of its own to put between them."""

    def __init__(self, path: Path, settings: Data, layout: Layout[R], *, decode_pictures: bool) -> None:
        self.problems = Problems()
        self.warnings = self.problems.warnings
        self.rows: list[TableRow] = []
        self.parsed: list[tuple[TableRow, R]] = []
        """Less the rows whose mistakes leave no record to check further."""
        self._settings, self._layout = settings, layout
        named = find(path, settings, self.warnings) if settings.files else {one.name: one for one in table_files(path)}
        self._published = {named[file.name]: file for file in settings.files if file.name in named}
        self.files = [settings.reader] if settings.reader else list(named.values())
        folder = Path(os.path.commonpath([file.absolute().parent for file in named.values()]))
        self.pictures = PictureFolder(folder, self.problems, strict=decode_pictures, by_content=bool(settings.files))
        self._language = settings.language and language_code(settings.language, setting="data.language")
        required, optional = layout.columns()
        known = self._language or layout.language or settings.sheets or any(file.language for file in settings.files)
        if not known and "language" not in required:
            required.append("language")
        for file in self.files:
            with self.problems.at():
                self.rows += read_table(
                    file,
                    required=required,
                    optional=[*optional, *["where"] * bool(settings.reader)],
                    aliases=layout.aliases,
                    columns=settings.columns,
                    sheets=settings.sheets,
                    answers=layout.answers,
                    problems=self.problems,
                    objects=_run_reader(file, named) if settings.reader else None,
                )
        self.rows = [replace(row, where=row.cells["where"]) if row.cells.get("where") else row for row in self.rows]
        filled = [name for name in required if name not in layout.may_be_empty]
        for row in self.rows:
            with self.problems.at(row.where):
                self._parse(row, filled)
        if decode_pictures:
            self.pictures.decode()
        self.warnings += odd_characters(self.rows)
        if self._language and (others := sum(record.language != self._language for record in self.records)):
            self.warnings.append(
                f"{others} rows name another language than data.language, and keep it; data.languages leaves rows out"
            )

    @property
    def records(self) -> list[R]:
        return [record for _, record in self.parsed]

    def _published_file(self, row: TableRow) -> PublishedFile | None:
        """A reader's row is from the only file, or from the one that its `where` names."""
        if not self._settings.reader:
            return self._published.get(row.file)
        named = (file for path, file in self._published.items() if row.where.startswith(f"{path},"))
        return next(iter(self._published.values()) if len(self._published) == 1 else named, None)

    def _parse(self, row: TableRow, filled: Sequence[str]) -> None:
        """A mistake in a cell that every task has is noted and passed over, so that the other cells are checked too."""
        check_filled(row, filled, self.problems)
        shared: dict[str, Any] = {"id": row.cells["id"], "language": "", "columns": row.other_cells()}
        # The names of sheets that are read together may give a language or a split.
        sheet, file = (row.sheet or "") if self._settings.sheets else "", self._published_file(row)
        language = row.cells["language"] or _language_named(sheet) or (file and file.language) or self._language
        with self.problems.at(row.where):
            if language := language or self._layout.language:
                shared["language"] = language_code(language)
            elif "language" not in filled:
                raise InputError("has no language; give it in a column, or with --set data.language=CODE")
        with self.problems.at(row.where):
            split = row.cells["split"] or (file and file.split)
            shared["split"] = parse_split(split) if split else _split_named(sheet)
        if row.cells.get("image"):
            with self.problems.at(row.where):
                listed = row.texts("image") if self._layout.pictures else [row.text("image")]
                shared["image"] = next((self.pictures.add(row, name) for name in listed if name), None)
        if file and file.subset:
            shared["columns"].setdefault("subset", file.subset)
        shared["line_breaks"] = row.line_breaks()
        with self.problems.at(row.where):
            for name in sorted(row.positions.keys() - {"id", "where", "image"}):
                if name in filled or row.cells[name] != "?":
                    check_intact(row.cells[name], in_earnest=True)
        if not all(row.cells[name] for name in filled if name != "language"):
            return
        fields = {**shared, **self._layout.fields(row)}
        fields["columns"] = shared["columns"] | fields["columns"]
        for name in filter(fields.get, self._layout.pictures):
            fields[name] = [self.pictures.add(row, written) for written in fields[name]]
        try:
            self.parsed.append((row, self._layout.record_type.model_validate(fields)))
        except ValidationError as error:
            raise InputError(*_causes(error)) from None

    def take_splits_from_names(self) -> None:
        """A row without a split takes the one that its file's name gives."""
        self.parsed = [
            (row, record if record.split else record.model_copy(update={"split": _split_named(row.file.stem)}))
            for row, record in self.parsed
        ]
        self.check_splits()

    def check_splits(self) -> None:
        unsplit = [row for row, record in self.parsed if record.split is None]
        if 0 < len(unsplit) < len(self.parsed):
            advice = "put train, validation or test in each file's or sheet's name, or in a split column"
            cause = f"{len(unsplit)} rows from here on have no split, while others do; {advice}"
            self.problems.add(unsplit[0].where, cause)

    def dataset(self, records: Sequence[R], *, add_splits: bool = True) -> Dataset[R]:
        """The file's ids are kept if every record has one of its own. Otherwise ids are made from content."""
        if len({record.id for record in records} - {""}) < len(records):
            records = with_content_ids(records)
        given = {record.split for record in records} | ({"test"} if self._settings.held_out_language else set())
        records = split_records(records, self._settings, self.warnings, add_splits=add_splits)
        made = {record.split for record in records}
        seeded = frozenset(made - given if len(made) > 1 else ())
        named = {name for record in records for name in record.picture_names}
        files = {name: path for name, path in self.pictures.files.items() if name in named}
        return Dataset(records, files, self.warnings, lacks_pictures=self.pictures.incomplete, seeded_splits=seeded)


def _run_reader(reader: Path, files: Mapping[str, Path]) -> list[Mapping[str, Any]]:
    """Its rows are the data, which is hashed, so its code need not be. Nor does any worker need it."""
    check_file(reader)
    try:
        rows = list(runpy.run_path(str(reader))["read"](files))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{reader}: its read(files) failed:\n{reason(error)}") from error
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise InputError(f"{reader}: its read(files) must yield a dict for each row, and at least one")
    return rows


def _causes(error: ValidationError) -> Iterator[str]:
    for found in error.errors():
        cause = found["msg"].removeprefix("Value error, ")
        yield f"{found['loc'][0]} is {found['input']!r:.60}: {cause}" if found["loc"] else cause


def name_words(name: str) -> set[str]:
    return set(re.findall("[a-z]+", name.lower()))


def _language_named(name: str) -> str | None:
    # Many plain words, such as `dev` and `all`, are the code of a rare language. Those have three letters.
    with suppress(InputError):
        if name and len((code := language_code(name)).partition("-")[0]) == 2:
            return code
    return None


def _split_named(name: str) -> SplitName | None:
    splits = {SPLIT_SPELLINGS[word] for word in name_words(name) if word in SPLIT_SPELLINGS}
    return splits.pop() if len(splits) == 1 else None


def with_content_ids(records: Iterable[R]) -> list[R]:
    """Gives unique ids that ignore the order of rows. Records of one identity are numbered by their other fields."""
    named, seen = list(records), Counter[str]()
    for at in sorted(
        range(len(named)), key=lambda at: (named[at].model_dump_json(), sorted(named[at].columns.items()))
    ):
        # The letter keeps a spreadsheet from reading an id as a number.
        stem = "r" + hashlib.sha256(named[at].identity.encode()).hexdigest()[:11]
        seen[stem] += 1
        named[at] = named[at].model_copy(update={"id": stem if seen[stem] == 1 else f"{stem}-{seen[stem]}"})
    return named
