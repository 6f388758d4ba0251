"""Ranks any AdMIRe files with a stored cell, in this process, and writes the submission."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from idiomgrid.builtin.admire.file_names import identify
from idiomgrid.builtin.admire.ranker import Ranker, RankRequest
from idiomgrid.builtin.admire.records import Question, find_pictures, parse_questions, read_rows
from idiomgrid.builtin.admire.rows import Exposure, Fitting, Seen, exposure, seen_note
from idiomgrid.builtin.admire.submissions import submission_text, write_submission
from idiomgrid.data.pictures import broken_pictures
from idiomgrid.data.problems import Problems
from idiomgrid.data.stored import StoredData
from idiomgrid.data.tables import Row
from idiomgrid.errors import InputError
from idiomgrid.models.methods import METHODS
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.files import file_digest
from idiomgrid.store.steps import stored_settings


class _AnyFitting(Fitting, extra="ignore", frozen=True):
    """What every ranker's training step says of its rows."""


@dataclass(frozen=True)
class _Table:
    file: Path
    rows: Sequence[Row]
    questions: Sequence[Question]


def rank_files(
    store: Store, record: CellRecord, files: Sequence[Path], target: Path, *, unseen: bool = False
) -> Iterator[str]:
    """Yields warnings and progress. Every file is checked before any model loads.

    With `unseen`, a row is ranked only by the models that were not trained on its compound.
    """
    _check_target(files, target)
    ranker = METHODS.named(record.method or record.variant)
    assert isinstance(ranker, Ranker)
    pictures: dict[str, Path] = {}
    problems = Problems()
    tables = _read(files, pictures if ranker.needs_pictures(record.settings) else None, problems)
    yield from (f"warning: {warning}" for warning in problems.warnings)
    questions = [row for table in tables.values() for row in table.questions]

    compounds, candidates = _seen_by_each_model(store, record, questions, pictures)
    voters = np.ones_like(compounds)
    if unseen and len(voters):
        rows = [row for table in tables.values() for row in table.rows]
        seen_by_all = np.ravel(compounds.all(0))
        _refuse_seen([(row, one) for row, one, seen in zip(rows, questions, seen_by_all, strict=True) if seen])
        # Better still are the models that saw none of its candidates either, where there are any.
        strangers = ~compounds & ~candidates
        voters = np.where(strangers.any(0), strangers, ~compounds)
    exposures = map(exposure, *(np.ravel((seen & voters).any(0)).tolist() for seen in (compounds, candidates)))
    for table in tables.values():
        yield from _seen_warning(table, list(islice(exposures, len(table.questions))))

    yield f"ranking {len(questions)} rows with {record.model} {record.variant}"
    orders = ranker.rank(RankRequest(store, record, questions, pictures.__getitem__, voters))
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


def _read(files: Sequence[Path], pictures: dict[str, Path] | None, problems: Problems) -> dict[str, _Table]:
    """The tables by their names in a submission. Fills `pictures`, unless that is None."""
    tables: dict[str, _Table] = {}
    for file in files:
        with problems.at():
            rows = read_rows(file, problems, labels=False)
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


def _seen_by_each_model(
    store: Store, record: CellRecord, questions: Sequence[Question], pictures: dict[str, Path]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """[models, rows] twice: whether the model was trained on the row's compound, and on any of its candidates."""
    fittings = [stored_settings(store, key, _AnyFitting) for key in record.artifacts("train")]
    compounds, candidates = np.zeros((2, len(fittings), len(questions)), bool)
    if fittings:
        data = StoredData(store.open(record.artifacts("data")[0]), Question)
        digest_of = cache(lambda name: file_digest(pictures[name]))
        for model, fitting in enumerate(fittings):
            seen = Seen(fitting.rows.select(data.records, fitting.round), lambda name: data.picture(name).name)
            compounds[model] = [seen.compound(row) for row in questions]
            candidates[model] = [seen.candidate(row, digest_of) for row in questions]
    return compounds, candidates


def _refuse_seen(rows: Sequence[tuple[Row, Question]]) -> None:
    problems = Problems()
    if rows:
        advice = "Choose a cross-validated cell, such as one of admire-cv, or leave out --unseen"
        problems.add("--unseen", f"no fold of this cell is new to the compounds of {len(rows)} rows. {advice}")
    for row, question in rows:
        problems.add(row.where, f"every model was trained on {question.compound!r}")
    problems.check()


def _seen_warning(table: _Table, exposures: Sequence[Exposure]) -> Iterator[str]:
    if note := seen_note(exposures):
        yield f"warning: {table.file}: {note}, so a score on this file may overstate the ranker. See --unseen"
        for kind in sorted(set(exposures)):
            names = [row.compound for row, own in zip(table.questions, exposures, strict=True) if own == kind]
            yield f"  {kind} ({len(names)}): {', '.join(dict.fromkeys(names))}"
