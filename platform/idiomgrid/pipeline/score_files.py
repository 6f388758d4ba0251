"""Scores anyone's predictions, for the command and for Python alike."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from idiomgrid.api.metrics.base import Unavailable
from idiomgrid.api.tasks.base import task_named
from idiomgrid.data.in_memory import SUFFIX, Table, as_files
from idiomgrid.data.predictions import UnmatchedError
from idiomgrid.data.remote import local_copy
from idiomgrid.data.splits import parse_split
from idiomgrid.engine.scoring.files import score_files
from idiomgrid.engine.scoring.measuring import Scores
from idiomgrid.errors import InputError
from idiomgrid.pipeline.grid import Grid, default_document, find_document
from idiomgrid.pipeline.revisions import Revisions
from idiomgrid.spec.base import checkpoints_in
from idiomgrid.spec.benchmark import Benchmark
from idiomgrid.spec.data import Data, data_location
from idiomgrid.store.artifacts import Store


def score(
    task: str,
    gold: Table,
    pred: Table,
    metrics: Sequence[str] | None = None,
    *,
    split: str | None = None,
    benchmark: "str | PathLike[str] | None" = None,
    set: Mapping[str, Any] | None = None,
) -> Scores:
    """Each metric's score, as a dict that also has `notes`, `warnings`, `cautions` and `signatures`.

    `gold` is whatever `--data` takes, and `pred` a file. Either may be a DataFrame or a `datasets.Dataset` with the
    same columns. `metrics` default to the task's headline and all others that need no judge.
    `split` keeps the rows of one split. `benchmark` lends its plug-ins and settings, and `set` changes settings, as in
    `{"data.language": "hi"}`. Bad input raises InputError.
    """
    chosen = {"scoring.metrics": metrics.split(",") if isinstance(metrics, str) else list(metrics)} if metrics else {}
    name = benchmark or task_named(task).first_benchmark
    grid = Grid(find_document(str(name)) if name else default_document(task), {**(set or {}), **chosen})
    settings = grid.settings()
    if settings.task != task:
        raise InputError(f"{grid.document.path}: its task is {settings.task}, not {task}")
    with TemporaryDirectory() as folder:

        def named(message: str) -> str:
            return message.replace(f"{folder}/", "").replace(SUFFIX, " (DataFrame)") if folder in message else message

        try:
            location = data_location(gold) if isinstance(gold, str) and "://" in gold else _path(gold, folder, "gold")
            scores = score_paths(settings, location, _path(pred, folder, "pred"), split)
        except InputError as error:
            raise InputError(*map(named, error.problems)) from None
        scores.warnings = list(map(named, scores.warnings))
    for warning in all_warnings(scores):
        warnings.warn(warning, stacklevel=2)
    return scores


def score_paths(settings: Benchmark, gold: Path | str, pred: Path, split: str | None) -> Scores:
    chosen = parse_split(split) if split else None

    def scored(path: Path, data: Data) -> Scores:
        with TemporaryDirectory() as folder:
            store = Store(folder)
            pin = partial(_pinned, Revisions(store, ask_hub=True))
            return score_files(settings.model_copy(update={"data": data}), path, pred, chosen, store, pin)

    with local_copy(gold, settings.data) as copy:
        try:
            return scored(copy.path, settings.data)
        except UnmatchedError as error:
            if settings.data.split_version:
                raise
            # A store may keep the ids and the split that pictures' paths gave, and predictions may be made for those.
            try:
                scores = scored(copy.path, settings.data.model_copy(update={"split_version": 2}))
            except InputError:
                raise error from None
            scores.notes.append("the predictions fit the ids and splits of data.split_version=2, so those are used")
            return scores


def _pinned(revisions: Revisions, settings: Any) -> Any:
    """As in a run, so that a score's signature names its judge's revision."""
    pinned = revisions.pin(settings)
    for checkpoint in checkpoints_in(pinned):
        if checkpoint.id in revisions.unavailable:
            raise Unavailable(revisions.unavailable[checkpoint.id])
    return pinned


def all_warnings(scores: Scores) -> list[str]:
    return [*scores.warnings, *(f"{key} should not be believed here: {why}" for key, why in scores.cautions.items())]


def _path(table: Table, folder: str, name: str) -> Path:
    """A table in memory is written into `folder`. Predictions are one file, whichever splits they are for."""
    if isinstance(table, str | PathLike):
        return Path(table).expanduser()
    files = as_files(table, name, with_pictures=name == "gold")
    if name == "pred":
        files = {name + SUFFIX: "".join(text for path, text in files.items() if path.endswith(SUFFIX))}
    for path, text in files.items():
        file = Path(folder, path)
        file.parent.mkdir(exist_ok=True)
        file.write_text(text, encoding="utf-8")
    return file if len(files) == 1 else file.parent
