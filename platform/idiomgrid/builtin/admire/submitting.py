"""Ranks any AdMIRe files with a stored cell, in this process, and writes the submission."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idiomgrid import Tables
from idiomgrid.api.method import METHODS
from idiomgrid.builtin.admire.ranker import RankRequest
from idiomgrid.builtin.admire.records import RankingItem
from idiomgrid.builtin.admire.rows import EXPOSURES, SEEN_COMPOUND, Items, RankerTraining, exposures, seen_note
from idiomgrid.builtin.admire.submissions import submission_text, write_submission
from idiomgrid.builtin.admire.tables import AdmireTable, submission_name
from idiomgrid.data.problems import Problems
from idiomgrid.errors import InputError, StepError
from idiomgrid.spec.data import Data
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.files import file_digest
from idiomgrid.store.records import StoredData
from idiomgrid.store.steps import stored_settings


def rank_files(
    store: Store, record: CellRecord, files: Sequence[Path], target: Path, *, unseen: bool = False
) -> Iterator[str]:
    """Yields warnings and progress. Every file is checked before any model loads.

    With `unseen`, a row is ranked only by the models that saw least of it, and never by one that saw its compound.
    """
    _check_target(files, target)
    ranker: Any = METHODS.named(record.method or record.variant)
    settings = stored_settings(store, record.artifacts("predict")[0], ranker.prediction_type)
    if settings.method_source != METHODS.origin(ranker.name):
        raise StepError(f"the code of {ranker.name} has changed since this cell ran; run it again")
    problems, pictures, tables, rows = Problems(), dict[str, Path](), dict[str, AdmireTable](), {}
    for file in files:
        with problems.at():
            table = AdmireTable(file, Tables(Data(), problems), labels=False)
            if (name := submission_name(table.language, table.part)) in tables:
                problems.add(file, f"would be {name}, as {tables[name].file} is; name it submission_<language>.tsv")
            tables[name], rows[name] = table, table.items()
            if getattr(settings, "pictures", ranker.pictures):
                rows[name] = table.with_pictures(rows[name], pictures, required=True)
    problems.check()
    yield from (f"warning: {warning}" for warning in problems.warnings)

    items = [item for own in rows.values() for item in own]
    seen = _exposures(store, record, items, pictures)
    counted = seen.min(0, initial=SEEN_COMPOUND) if unseen and len(seen) else seen.max(0, initial=0)
    if unseen and (refused := np.flatnonzero(counted == SEEN_COMPOUND)).size:
        places = [row.where for table in tables.values() for row in table.rows]
        raise InputError(
            f"--unseen: no fold of this cell is new to the compounds of {len(refused)} rows. Choose a cross-validated "
            "cell, such as one of admire-cv, or leave out --unseen",
            *(f"{places[at]}: every model was trained on {items[at].compound!r}" for at in refused),
        )
    exposure_of = dict(zip(items, counted.tolist(), strict=True))
    for name, own in rows.items():
        if note := seen_note(levels := [exposure_of[item] for item in own]):
            yield f"warning: {tables[name].file}: {note}, so a score on it may overstate the ranker. See --unseen"
            for level in sorted(set(levels), reverse=True):
                names = [item.compound for item in own if exposure_of[item] == level]
                yield f"  {EXPOSURES[level]} ({len(names)}): {', '.join(dict.fromkeys(names))}"

    yield f"ranking {len(items)} rows with {record.model} {record.variant}"
    models = record.artifacts("train")
    orders = ranker.rank(RankRequest(store, settings, items, pictures.__getitem__, models, seen <= counted))
    if lacking := len(items) - len(orders):
        raise StepError(f"{lacking} rows got no order. The other answers are kept, so a second try asks only for these")
    texts = {name: submission_text(tables[name].rows, [orders[item.id] for item in own]) for name, own in rows.items()}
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


def _exposures(store: Store, record: CellRecord, items: Items, pictures: dict[str, Path]) -> NDArray[np.int_]:
    """[models, rows]"""
    data = StoredData(store.open(record.artifacts("data")[0]), RankingItem)
    digest_of = cache(lambda name: file_digest(pictures[name]))
    trainings = [stored_settings(store, key, RankerTraining) for key in record.artifacts("train")]
    trained = [training.rows.select(data.records, training.round) for training in trainings]
    found = [exposures(rows, lambda name: data.picture(name).name, items, digest_of) for rows in trained]
    return np.array(found, int).reshape(-1, len(items))
