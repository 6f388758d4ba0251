"""Tests the metrics: answers of known worth are scored as any outside system's are."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from idiomgrid.api.metrics.baselines import constant, evaluated, shuffled
from idiomgrid.api.tasks.base import task_named
from idiomgrid.api.tasks.generative import GenerativeTask
from idiomgrid.data.splits import partitions
from idiomgrid.errors import InputError
from idiomgrid.pipeline.grid import Grid
from idiomgrid.pipeline.importing import Source
from idiomgrid.pipeline.plan import PlannedCell, Planner
from idiomgrid.spec.benchmark import OUTSIDE, Cell
from idiomgrid.spec.model import ModelEntry
from idiomgrid.spec.shipped import SHIPPED
from idiomgrid.store.artifacts import Store

DATA = SHIPPED / "validity.csv"
WRITTEN = ("paraphrase", "literal_reading", "opposite")
"""The columns that stand in for the task's first answer field."""


def known_answers(source: Source, split: str) -> dict[str, Mapping[str, str]]:
    """Each kind's answers by id. The written ones differ from the gold in that field alone."""
    parts = partitions(source.dataset.records, split)
    records = evaluated(parts)
    if problems := [
        f"{source.settings.path}: {record.text!r} (id {record.id}) has no {' and no '.join(lacking)}"
        for record in records
        if (lacking := [column for column in WRITTEN if not record.columns.get(column)])
    ]:
        raise InputError(f"every {split} row needs the columns {', '.join(WRITTEN)}", *problems)
    replaced = cast(GenerativeTask, task_named(source.task)).answer_fields[0]
    written = {
        column: {row.id: row.model_copy(update={replaced: row.columns[column]}).description for row in records}
        for column in WRITTEN
    }
    gold = {record.id: record.description for record in records}
    return {"gold": gold, **written, "another_gold": shuffled(parts), "constant": constant(parts)}


def plan_validity(grid: Grid, store: Store, folder: Path) -> list[PlannedCell]:
    """A cell for each kind of answer. Their files go into `folder`, which must last until the cells have run."""
    settings, planner, planned = grid.settings(), Planner(store, ask_hub=True), []
    source = Source(settings.task, settings.data, store)
    for kind, answers in known_answers(source, settings.evaluation.split).items():
        lines = [json.dumps({"id": id_, "prediction": text}) for id_, text in answers.items()]
        (file := folder / f"{kind}.jsonl").write_text("\n".join(lines), encoding="utf-8")
        cell = Cell(settings, ModelEntry(id=kind, name=kind), OUTSIDE, 0, plugins=grid.plugins)
        planned += planner.plan([cell], outside=file)
    return planned
