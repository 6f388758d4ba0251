"""Reads a folder of AdMIRe files as they are released."""

from collections import Counter
from functools import partial
from pathlib import Path

from idiomgrid import Data, Dataset, InputError, Tables, read_table
from idiomgrid.builtin.admire.records import RankingItem
from idiomgrid.builtin.admire.tables import GUESSES, AdmireTable, identify, name_words


def read_release(path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[RankingItem]:
    """The rows of one file, or of the files below a folder. Blind files are left out unless there are no others."""
    if settings.held_out_language:
        raise InputError("data.held_out_language: AdMIRe has its own splits; choose with admire.train_languages")
    release = Tables(settings)
    problems, warnings = release.problems, release.warnings
    tables = []
    for file in _table_files(path, release):
        with problems.at():
            tables.append(AdmireTable(file, release))
    blind = [table for table in tables if not any(row.cells["expected_order"] for row in table.rows)]
    if blind:
        warnings.append(f"without answers, so only for `idiomgrid rank`: {', '.join(str(one.file) for one in blind)}")
    warnings += [f"{table.file}: {GUESSES}" for table in tables if table not in blind and table.holds_guesses]
    gold = [table for table in tables if table not in blind and not table.holds_guesses]

    items: list[RankingItem] = []
    pictures: dict[str, Path] = {}
    firsts: dict[str, Path] = {}
    counts = Counter[str]()
    for table in gold or tables:
        origin = f"{table.language} {table.part}"
        first = firsts.setdefault(origin, table.file)
        if not _are_shards_of_one(first, table.file, release):
            problems.add(table.file, f"holds the {origin} rows, and so does {first}; keep one")
        read = table.items(labels=bool(gold), rows_before=counts[origin])
        counts[origin] += len(read)
        items += table.with_pictures(read, pictures, decode=decode_pictures)
    problems.check()

    items = _with_twins_pictures(items)
    items.sort(key=lambda row: (row.language, row.part))
    rows = [row for table in gold or tables for row in table.rows]
    return release.dataset_as_released(items, rows, pictures)


def _are_shards_of_one(first: Path, other: Path, release: Tables) -> bool:
    is_beside = (first.parent, first.suffix) == (other.parent, other.suffix)
    return is_beside and release.name_of(first) == release.name_of(other)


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


def _table_files(path: Path, release: Tables) -> list[Path]:
    """The files that are named as AdMIRe's are, at any depth, or else the tables of any other form of data set."""
    if path.is_dir() and not (release.settings.config or release.settings.splits):
        released = release.search(path, _holds_items)
        if released:
            return released
        if not (release.is_data_set(path) or release.search(path, partial(_is_renamed_table, path))):
            raise InputError(f"{path}: holds no AdMIRe files, such as subtask_a_train.tsv or submission_Turkish.tsv")
    return release.find(path)


def _is_renamed_table(folder: Path, file: Path) -> bool:
    if file.parent != folder:
        return False
    try:
        rows = read_table(file, required=[], optional=["image1_caption"])
    except InputError:
        # A JSON file may be the metadata of other tables.
        if file.suffix.lower() == ".json":
            return False
        raise
    return "image1_caption" in rows[0].positions


def _holds_items(file: Path) -> bool:
    """AdMIRe 2's input files are named like anyone's submissions, which have no captions."""
    words = name_words(file)
    if words[:1] == ["submission"]:
        rows = read_table(file, required=["compound"], optional=["image1_caption"])
        return "image1_caption" in rows[0].positions and identify(file, rows)[1] == "admire2"
    return words[:2] == ["subtask", "a"] and bool({"train", "dev", "test", "xe", "xp"} & set(words))
