"""From a user's table to checked and split records, for any task."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, TypeVar, get_args, get_origin

from pydantic import ValidationError

from idiomgrid.data.checks import PictureFolder, odd_characters
from idiomgrid.data.columns import column_fates
from idiomgrid.data.downloads import find
from idiomgrid.data.embedded import REFERENCE
from idiomgrid.data.folders import FoundTables, TableFile, find_tables
from idiomgrid.data.headers import BLIND
from idiomgrid.data.languages import language_code
from idiomgrid.data.readers import files_for_reader, run_reader
from idiomgrid.data.records import Dataset, R, Record, SplitName
from idiomgrid.data.selection import seeded_splits, split_records
from idiomgrid.data.splits import SPLIT_SPELLINGS, parse_split
from idiomgrid.data.table_set import Tables
from idiomgrid.data.tables import TableRow
from idiomgrid.data.text import check_intact, match_key
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data, PublishedFile

Made = TypeVar("Made", bound=Record)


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
    unless_pictured: Sequence[str] = ()
    """Required columns that a table may lack if it has pictures."""
    pictures_identify: bool = False
    """Whether a record's id and split depend on its pictures. They are then known by their content, not their path."""
    is_one_table: bool = False
    """A folder must hold one table, or one for each split. Others beside it might be drafts, or predictions."""

    def columns(self) -> tuple[list[str], list[str]]:
        """The required and the optional ones."""
        own = {name: info for name, info in self.record_type.model_fields.items() if name not in Record.model_fields}
        required = [name for name in own if own[name].is_required()] if self.required is None else self.required
        optional = ["id", "language", "split", *(own if self.optional is None else self.optional)]
        return list(required), [name for name in dict.fromkeys(optional) if name not in required]

    def fields(self, row: TableRow) -> Mapping[str, Any]:
        """The values of the record's own fields in a row."""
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


class TableReader(Tables, Generic[R]):
    """The stages of `read_records`, for a reader that has checks of its own to put between them.

    It finds, reads and parses all rows at once. The caller then adds to `problems`, checks them, and calls `dataset`.
    Its arguments are those of `GenerativeTask.read`, and the task's layout.
    """

    def __init__(self, path: Path, settings: Data, layout: Layout[R], *, decode_pictures: bool) -> None:
        super().__init__(settings)
        self.rows: list[TableRow] = []
        self.parsed: list[tuple[TableRow, R]] = []
        """Each row with its record, less the rows whose mistakes leave no record to check further."""
        self._layout = layout
        self._published: dict[Path, PublishedFile] = {}
        self._reader_files: Mapping[str, Path] = {}
        found = self._find_tables(path)
        if layout.is_one_table:
            _check_is_one_table(found)
        self.files = self._take(found)
        self._own_splits = {file.split for file in found.files} - {None}
        self._language = settings.language and language_code(settings.language, setting="data.language")
        required, optional = layout.columns()
        known = self._language or layout.language or settings.sheets or any(file.language for file in settings.files)
        if not known and "language" not in required:
            required.append("language")
        for file in found.files:
            with self.problems.at():
                self.rows += self._read(file, required, optional)
        self._pictures = PictureFolder(
            found.folder, self.problems, strict=decode_pictures, by_content=self._knows_pictures_by_content()
        )
        filled = [name for name in required if name not in layout.may_be_empty]
        for row in self.rows:
            with self.problems.at(row.where):
                spared = set(layout.unless_pictured) - row.positions.keys()
                self._parse(row, [name for name in filled if name not in spared])
        self._check_pictures(decode=decode_pictures)
        self.warnings += odd_characters(self.rows)
        others = sum(record.language != self._language for record in self.records)
        if self._language and others:
            self.warnings.append(
                f"{others} rows name another language than data.language, and keep it; data.languages leaves rows out"
            )

    def _find_tables(self, path: Path) -> FoundTables:
        """With `data.reader`, its Python file stands for the one table."""
        settings = self.settings
        if settings.files:
            named = find(path, settings, self.warnings)
            self._published = {named[file.name]: file for file in settings.files if file.name in named}
            self._reader_files = named
            folder = Path(os.path.commonpath([file.absolute().parent for file in named.values()]))
            files = [settings.reader] if settings.reader else list(named.values())
            return FoundTables(folder, [TableFile(file) for file in files], is_one_set=True)
        if settings.reader:
            folder, self._reader_files = files_for_reader(path)
            return FoundTables(folder, [TableFile(settings.reader)])
        return find_tables(path, settings, self.warnings)

    def _read(self, file: TableFile, required: Sequence[str], optional: Sequence[str]) -> list[TableRow]:
        settings, layout = self.settings, self._layout
        # Splits that the user has chosen are not overruled by a column.
        chosen = {"split": None} if file.split and settings.splits else {}
        try:
            rows = self.read(
                file.path,
                required=required,
                optional=[*optional, "where"] if settings.reader else optional,
                aliases=layout.aliases,
                columns={**settings.columns, **chosen},
                answers=layout.answers,
                objects=run_reader(file.path, self._reader_files) if settings.reader else None,
                unless_pictured=layout.unless_pictured,
            )
        except InputError as error:
            if file.split == "test" and len(self._own_splits) > 1 and BLIND in str(error):
                advice = "to score another split, name them, as in --set 'data.splits={train: train, test: validation}'"
                raise InputError(*error.problems, advice) from None
            raise
        rows = [replace(row, where=row.cells["where"]) if row.cells.get("where") else row for row in rows]
        return _with_shared_pictures(rows)

    def _knows_pictures_by_content(self) -> bool:
        """Wherever a picture's name would decide an id or a split, and in a published set."""
        has_no_words = any(name not in row.positions for row in self.rows for name in self._layout.unless_pictured)
        is_by_path = self.settings.split_version in (1, 2)
        return bool(self.settings.files) or has_no_words or (self._layout.pictures_identify and not is_by_path)

    def _check_pictures(self, *, decode: bool) -> None:
        # A row with a mistake has not handed over all of its pictures.
        rows = [row for row, _ in self.parsed] or ([] if self._pictures.uses else self.rows)
        self.check_pictures(rows, self._pictures.uses, decode=decode)

    @property
    def records(self) -> list[R]:
        """Those of `parsed`."""
        return [record for _, record in self.parsed]

    def _published_file(self, row: TableRow) -> PublishedFile | None:
        """A reader's row is from the only file, or from the one that its `where` names."""
        if not self.settings.reader:
            return self._published.get(row.file)
        named = (file for path, file in self._published.items() if row.where.startswith(f"{path},"))
        return next(iter(self._published.values()) if len(self._published) == 1 else named, None)

    def _row_split(self, row: TableRow) -> SplitName | None:
        """The split that the row's cell gives, or else the data set's own for its file."""
        own = self.split_of(row.file)
        written = parse_split(row.cells["split"]) if row.cells["split"] else None
        if written and written != own and len(self._own_splits) > 1:
            raise InputError(
                f"split is {written}, but the row lies in the data set's {own} split; to go by the set's own splits, "
                "add --set data.columns.split=null"
            )
        # The Hub calls all rows `train` when their authors gave no split.
        return written or (None if self._own_splits == {"train"} else own)

    def _parse(self, row: TableRow, filled: Sequence[str]) -> None:
        """A mistake in a cell that every task has is noted and passed over, so that the other cells are checked too."""
        with self.problems.at(row.where):
            row.check_filled(filled)
        shared: dict[str, Any] = {"id": row.cells["id"], "language": "", "columns": row.other_cells()}
        # The names of sheets that are read together may give a language or a split.
        sheet, file = (row.sheet or "") if self.settings.sheets else "", self._published_file(row)
        language = row.cells["language"] or _language_named(sheet) or (file and file.language) or self._language
        with self.problems.at(row.where):
            language = language or self._layout.language
            if language:
                shared["language"] = language_code(language)
            elif "language" not in filled:
                raise InputError("has no language; give it in a column, or with --set data.language=CODE")
        with self.problems.at(row.where):
            split = self._row_split(row) or (file and file.split)
            shared["split"] = split or split_named(sheet)
        if row.cells.get("image"):
            with self.problems.at(row.where):
                listed = row.texts("image") if self._layout.pictures else [row.text("image")]
                shared["image"] = next((self._pictures.add(row, name) for name in listed if name), None)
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
            fields[name] = [self._pictures.add(row, written) for written in fields[name]]
        try:
            self.parsed.append((row, self._layout.record_type.model_validate(fields)))
        except ValidationError as error:
            raise InputError(*_causes(error)) from None

    def take_splits_from_names(self) -> None:
        """A row without a split takes the one that its file's name gives."""
        self.parsed = [
            (row, record if record.split else record.model_copy(update={"split": split_named(row.file.stem)}))
            for row, record in self.parsed
        ]
        self.check_splits()

    def check_splits(self) -> None:
        """Notes a mistake if some records have a split and others have none."""
        unsplit = [row for row, record in self.parsed if record.split is None]
        if 0 < len(unsplit) < len(self.parsed):
            advice = "put train, validation or test in each file's or sheet's name, or in a split column"
            cause = f"{len(unsplit)} rows from here on have no split, while others do; {advice}"
            self.problems.add(unsplit[0].where, cause)

    @staticmethod
    def with_ids(records: Sequence[R]) -> Sequence[R]:
        """Returns the records as they are if each has an id of its own, and otherwise with ids made from content."""
        return with_content_ids(records) if _lack_ids(records) else records

    def dataset(self, records: Sequence[Made], *, add_splits: bool = True) -> Dataset[Made]:
        """Returns records with ids and splits, less those that the settings leave out.

        Args:
            records: The reader's own, or items that the task has made of them.
            add_splits: Whether a split that the files lack is taken out of their train rows.
        """
        lacks_ids = _lack_ids(records)
        given = with_content_ids(records) if lacks_ids else records
        records = split_records(given, self.settings, self.warnings, add_splits=add_splits)
        seeded = seeded_splits(given, records, self.settings)
        named = {name for record in records for name in record.picture_names}
        files = {name: path for name, path in self._pictures.files.items() if name in named}
        if self._pictures.incomplete and self._layout.pictures_identify and (lacks_ids or seeded):
            self.warnings.append("some pictures are missing, so ids and seeded splits may differ from those of a run")
        return Dataset(
            records,
            files,
            self.warnings,
            lacks_pictures=self._pictures.incomplete,
            seeded_splits=seeded,
            columns=column_fates(self.rows, self.settings.ignore),
            differs_from_version_2=self._pictures.renamed and not self.settings.files,
        )


def _check_is_one_table(found: FoundTables) -> None:
    names = {file.table for file in found.files}
    splits = {split_named(name) for name in names} - {None}
    formats = {file.path.suffix for file in found.files}
    if not found.is_one_set and (len(formats) > 1 or len(names) > max(len(splits), 1)):
        listed = ", ".join(file.path.name for file in found.files)
        raise InputError(f"{found.folder}: holds several tables; name one of {listed}")


def _with_shared_pictures(rows: list[TableRow]) -> list[TableRow]:
    """VLMEvalKit stores a picture once. Other rows that show it give that row's `index` in its place."""
    headings = [match_key(heading) for heading in rows[0].header] if rows else []
    if "index" not in headings or "image" not in rows[0].positions or rows[0].sheet != rows[-1].sheet:
        return rows
    position = headings.index("index")
    pictures = {row.raw[position].strip(): row.cells["image"] for row in rows if REFERENCE.search(row.cells["image"])}
    for row in rows:
        if row.cells["image"]:
            row.cells["image"] = pictures.get(row.cells["image"], row.cells["image"])
    return rows


def _lack_ids(records: Sequence[Record]) -> bool:
    return len({record.id for record in records} - {""}) < len(records)


def _causes(error: ValidationError) -> Iterator[str]:
    for found in error.errors():
        cause = found["msg"].removeprefix("Value error, ")
        yield f"{found['loc'][0]} is {found['input']!r:.60}: {cause}" if found["loc"] else cause


def _language_named(name: str) -> str | None:
    # Many plain words, such as `dev` and `all`, are the code of a rare language. Those have three letters.
    with suppress(InputError):
        code = language_code(name) if name else ""
        if len(code.partition("-")[0]) == 2:
            return code
    return None


def split_named(name: str) -> SplitName | None:
    """The one split that a file's or sheet's name holds as a word."""
    splits = {SPLIT_SPELLINGS[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_SPELLINGS}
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
