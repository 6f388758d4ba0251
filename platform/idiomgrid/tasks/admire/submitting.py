"""Ranks any AdMIRe files with a stored cell, in this process, and writes the submission."""

import pkgutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from idiomgrid.data.admire import Question, find_pictures, parse_questions, read_rows
from idiomgrid.data.admire_names import identify
from idiomgrid.data.admire_submissions import submission_text, write_submission
from idiomgrid.data.pictures import broken_pictures
from idiomgrid.data.problems import Problems
from idiomgrid.data.stored import StoredData
from idiomgrid.data.tables import Row
from idiomgrid.errors import InputError
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.steps import stored_settings
from idiomgrid.tasks.admire.planning import RANKERS
from idiomgrid.tasks.admire.settings import Fitting


class _AnyFitting(Fitting, extra="ignore", frozen=True):
    """What every ranker's training step says of its rows."""


@dataclass(frozen=True)
class _Table:
    file: Path
    rows: Sequence[Row]
    questions: Sequence[Question]


def rank_files(store: Store, record: CellRecord, files: Sequence[Path], target: Path) -> Iterator[str]:
    """Yields warnings and progress. Every file is checked before any model loads."""
    _check_target(files, target)
    looks = record.variant == "sense_first_vision" or record.settings.get("pictures")
    pictures: dict[str, Path] | None = {} if looks else None
    tables = _read(files, pictures)
    seen = _training_groups(store, record)
    for table in tables.values():
        if shared := sum(row.group in seen for row in table.questions):
            yield f"warning: {table.file}: {shared} of {len(table.rows)} rows have a compound seen in training"
    questions = [row for table in tables.values() for row in table.questions]
    yield f"ranking {len(questions)} rows with {record.model} {record.variant}"
    rank = pkgutil.resolve_name(f"idiomgrid.tasks.admire.{RANKERS[record.variant].module}:rank")
    orders = rank(store, record, questions, (pictures or {}).__getitem__)
    texts = {
        name: submission_text(table.rows, [orders[row.id] for row in table.questions]) for name, table in tables.items()
    }
    write_submission(target, texts)
    yield f"wrote {target}" + (f": {', '.join(texts)}" if target.suffix.lower() == ".zip" else "")


def _check_target(files: Sequence[Path], target: Path) -> None:
    if target.suffix.lower() not in (".tsv", ".zip") or target.is_dir():
        raise InputError(f"--to {target}: name a .tsv or a .zip file")
    if target.suffix.lower() == ".tsv" and len(files) > 1:
        raise InputError(f"--to {target}: several files need a .zip")
    if target.resolve() in [file.resolve() for file in files]:
        raise InputError(f"--to {target}: this would overwrite the input")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--to {target}: {error.strerror}") from error


def _read(files: Sequence[Path], pictures: dict[str, Path] | None) -> dict[str, _Table]:
    """The tables by their names in a submission. Fills `pictures`, unless that is None."""
    problems = Problems()
    tables: dict[str, _Table] = {}
    for file in files:
        with problems.at():
            rows = read_rows(file, problems)
            questions = parse_questions(file, rows, problems)
            if pictures is not None:
                for index, row in enumerate(rows):
                    with problems.at():
                        questions[index] = find_pictures(file, row, questions[index], pictures)
            name = identify(file, rows).submission
            if name in tables:
                problems.add(file, f"would be {name}, as {tables[name].file} is; name it submission_<language>.tsv")
            tables[name] = _Table(file, rows, questions)
    for path, cause in broken_pictures((pictures or {}).values()).items():
        problems.add(path.parent.name, cause)
    problems.check()
    return tables


def _training_groups(store: Store, record: CellRecord) -> set[str]:
    fittings = [stored_settings(store, key, _AnyFitting) for key in record.artifacts("train")]
    questions = StoredData(store.open(record.artifacts("data")[0]), Question).records if fittings else []
    return {row.group for fitting in fittings for row in fitting.rows.select(questions, fitting.round)}
