"""Reads a folder of AdMIRe files as they are released."""

import os
from collections import Counter
from pathlib import Path

from idiomgrid.builtin.admire.records import RankingItem
from idiomgrid.builtin.admire.tables import GUESSES, AdmireTable, identify, name_words
from idiomgrid.data.checks import odd_characters
from idiomgrid.data.columns import column_fates
from idiomgrid.data.folders import TableFile, check_shards, find_tables
from idiomgrid.data.problems import Problems
from idiomgrid.data.records import Dataset
from idiomgrid.data.repositories import is_repository, is_saved
from idiomgrid.data.selection import GroupedRow, select
from idiomgrid.data.sheets import FORMATS, tables_among
from idiomgrid.data.tables import read_table
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data


def read_release(path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[RankingItem]:
    """The rows of one file, or of the files below a folder. Blind files are left out unless there are no others."""
    if settings.held_out_language:
        raise InputError("data.held_out_language: AdMIRe has its own splits; choose with admire.train_languages")
    problems, tables = Problems(), []
    for file in _table_files(path, settings, problems.warnings):
        with problems.at():
            tables.append(AdmireTable(file, settings, problems))
    warnings = problems.warnings
    blind = [table for table in tables if not any(row.cells["expected_order"] for row in table.rows)]
    if blind:
        warnings.append(f"without answers, so only for `idiomgrid rank`: {', '.join(str(one.file) for one in blind)}")
    warnings += [warning for table in tables for warning in odd_characters(table.rows)]
    warnings += [f"{table.file}: {GUESSES}" for table in tables if table not in blind and table.holds_guesses]
    gold = [table for table in tables if table not in blind and not table.holds_guesses]

    items: list[RankingItem] = []
    pictures: dict[str, Path] = {}
    firsts: dict[str, TableFile] = {}
    counts = Counter[str]()
    for table in gold or tables:
        origin = f"{table.language} {table.part}"
        first = firsts.setdefault(origin, table.source)
        if not _are_shards_of_one(first, table.source):
            problems.add(table.file, f"holds the {origin} rows, and so does {first.path}; keep one")
        read = table.items(labels=bool(gold), rows_before=counts[origin])
        counts[origin] += len(read)
        items += table.with_pictures(read, pictures, decode=decode_pictures)
    problems.check()

    items = _with_twins_pictures(items)
    items.sort(key=lambda row: (row.language, row.part))
    # Each seed cuts its own folds, so they are no part of the data.
    unfolded = settings.model_copy(update={"cross_validation": None})
    records = select([GroupedRow(row, row.group) for row in items], unfolded, warnings)
    used = {candidate.picture for row in records for candidate in row.candidates}
    files = {name: file for name, file in pictures.items() if name in used}
    columns = column_fates([row for table in gold or tables for row in table.rows], settings.ignore)
    return Dataset(records, files, warnings, order_matters=True, columns=columns)


def _are_shards_of_one(first: TableFile, other: TableFile) -> bool:
    return (first.path.parent, first.table, first.path.suffix) == (other.path.parent, other.table, other.path.suffix)


def _with_twins_pictures(items: list[RankingItem]) -> list[RankingItem]:
    """An extended row shows its compound's pictures under other names, so its file may come without them."""
    twins = {(row.language, row.group): row.candidates for row in items if row.candidates[0].picture}

    def pictured(row: RankingItem) -> RankingItem:
        theirs = twins.get((row.language, row.group), ()) if row.part == "extended" else ()
        if row.candidates[0].picture or [one.caption for one in theirs] != [one.caption for one in row.candidates]:
            return row
        pairs = zip(row.candidates, theirs, strict=True)
        named = [one.model_copy(update={"picture": twin.picture}) for one, twin in pairs]
        return row.model_copy(update={"candidates": tuple(named)})

    return list(map(pictured, items))


def _table_files(path: Path, settings: Data, warnings: list[str]) -> list[TableFile]:
    """The files that are named as AdMIRe's are, at any depth, or else the tables of any other form of data set."""
    if path.is_dir() and not (settings.config or settings.splits):
        files = sorted(Path(folder, name) for folder, _, names in os.walk(path, followlinks=True) for name in names)
        tables = [file for file in files if file.suffix.lower() in FORMATS and file.name[0] not in ".~"]
        if released := [file for file in tables if _holds_items(file)]:
            check_shards(released)
            return [TableFile(file) for file in released]
        is_set = is_saved(path) or (tables and is_repository(path))
        if not (is_set or any(map(_has_captions, tables_among(path.iterdir())))):
            raise InputError(f"{path}: holds no AdMIRe files, such as subtask_a_train.tsv or submission_Turkish.tsv")
    return list(find_tables(path, settings, warnings).files)


def _has_captions(file: Path) -> bool:
    return any("image1_caption" in row.positions for row in read_table(file, required=[], optional=["image1_caption"]))


def _holds_items(file: Path) -> bool:
    """AdMIRe 2's input files are named like anyone's submissions, which have no captions."""
    words = name_words(file)
    if words[:1] == ["submission"]:
        rows = read_table(file, required=["compound"], optional=["image1_caption"])
        return "image1_caption" in rows[0].positions and identify(file, rows)[1] == "admire2"
    return words[:2] == ["subtask", "a"] and bool({"train", "dev", "test", "xe", "xp"} & set(words))
