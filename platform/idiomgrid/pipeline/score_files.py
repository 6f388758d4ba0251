"""Scores anyone's predictions, for the command and for Python alike."""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from idiomgrid.data.remote import local_copy
from idiomgrid.data.splits import parse_split
from idiomgrid.errors import InputError
from idiomgrid.pipeline.grid import Grid, default_document, find_document
from idiomgrid.spec.benchmark import Benchmark
from idiomgrid.tasks.base import task_named
from idiomgrid.tasks.evaluation.measuring import Scores

if TYPE_CHECKING:
    from pandas import DataFrame


def score(
    task: str,
    gold: "str | PathLike[str] | DataFrame",
    pred: "str | PathLike[str] | DataFrame",
    metrics: Sequence[str] | None = None,
    *,
    split: str | None = None,
    benchmark: "str | PathLike[str] | None" = None,
    set: Mapping[str, Any] | None = None,
) -> Scores:
    """Each metric's score, as a dict that also has `notes`, `warnings`, `cautions` and `signatures`.

    `gold` and `pred` are files, or DataFrames with the same columns. `metrics` default to all that need no judge.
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
            return message.replace(f"{folder}/", "").replace(_AS_FILE, " (DataFrame)") if folder in message else message

        try:
            location = gold if isinstance(gold, str) and "://" in gold else _path(gold, Path(folder, "gold"))
            scores = score_paths(settings, location, _path(pred, Path(folder, "pred")), split)
        except InputError as error:
            raise InputError(*map(named, error.problems)) from None
        scores.warnings = list(map(named, scores.warnings))
    for warning in all_warnings(scores):
        warnings.warn(warning, stacklevel=2)
    return scores


def score_paths(settings: Benchmark, gold: Path | str, pred: Path, split: str | None) -> Scores:
    # A task of a user's may give a plain dict, and know nothing of splits.
    chosen = {"split": parse_split(split)} if split else {}
    with local_copy(gold) as path:
        scores = task_named(settings.task).score_files(path, pred, settings.scoring, settings.data, **chosen)
    return scores if isinstance(scores, Scores) else Scores(scores)


def all_warnings(scores: Scores) -> list[str]:
    return [*scores.warnings, *(f"{key} should not be believed here: {why}" for key, why in scores.cautions.items())]


_AS_FILE = ".jsonl"


def _path(table: "str | PathLike[str] | DataFrame", stem: Path) -> Path:
    """A DataFrame goes through the files' reader, and so through all of its checks."""
    if isinstance(table, str | PathLike):
        return Path(table).expanduser()
    if not hasattr(table, "to_json"):
        raise InputError(f"{stem.name} must be a path or a pandas DataFrame, not {type(table).__name__}")
    if all(table.index.names):
        table = table.reset_index(drop=not table.columns.intersection(table.index.names).empty)
    table.to_json(path := stem.with_suffix(_AS_FILE), orient="records", lines=True)
    return path
