"""Tests the metrics: answers of known worth are scored as any outside system's are."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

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
DENIALS = ("It does not mean: {0}", "The idiom never means {1}.", "Not {1}.")
VAGUE = (
    "Something that people talk about.",
    "To act in a certain way.",
    "A difficult situation.",
    "It describes a type of person.",
    "Something bad that can happen to anyone.",
    "It is about feelings and human nature.",
)
LISTS = (" ".join, "; or ".join, lambda meanings: "It can mean:" + "".join(f"\n- {one}" for one in meanings))
LISTED = 5
"""How many meanings a list holds, the gold among them."""
CHATTY = (
    'Sure! "{text}" is a common idiom. It means: {paraphrase} People often use it in conversation.',
    "**Meaning:** {paraphrase}\n\n**Usage:** It is informal, and you may hear it among friends.\n\nI hope this helps!",
    "Figuratively, this expression refers to the following. {paraphrase} Its origin is not certain.",
)


def known_answers(source: Source, split: str) -> dict[str, Mapping[str, str]]:
    """Each kind's answers by id. Most differ from the gold in the task's first answer field alone."""
    parts = partitions(source.dataset.records, split)
    records = evaluated(parts)
    problems = [
        f"{source.settings.path}: {record.text!r} (id {record.id}) has no {' and no '.join(lacking)}"
        for record in records
        if (lacking := [column for column in WRITTEN if not record.columns.get(column)])
    ]
    if problems:
        raise InputError(f"every {split} row needs the columns {', '.join(WRITTEN)}", *problems)
    field = cast(GenerativeTask, task_named(source.task)).answer_fields[0]
    answers: dict[str, dict[str, str]] = {}
    for place, record in enumerate(records):
        for kind, text in _answers_to(records, place, field).items():
            answers.setdefault(kind, {})[record.id] = text
    return {**answers, "another_gold": shuffled(parts), "constant": constant(parts)}


def _answers_to(records: Sequence[Any], place: int, field: str) -> dict[str, str]:
    """Each kind's answer for one record. Where a kind has several wordings, the records take them in turn."""
    record, gold = records[place], getattr(records[place], field)

    def in_turn(wordings: Sequence[Any]) -> Any:
        return wordings[place % len(wordings)]

    def as_the_meaning(text: str) -> str:
        return str(record.model_copy(update={field: text}).description)

    # From all over the file, with the gold at another place in each list.
    stride = max(len(records) // LISTED, 1)
    listed = [getattr(records[(place + stride * (n - place % LISTED)) % len(records)], field) for n in range(LISTED)]
    return {
        "gold": record.description,
        "paraphrase": as_the_meaning(record.columns["paraphrase"]),
        "chatty": in_turn(CHATTY).format(text=record.text, paraphrase=record.columns["paraphrase"]),
        # Without a corpus's translation, the written reading is all that there is.
        "literal": getattr(record, "literal", None) or record.columns["literal_reading"],
        "literal_reading": as_the_meaning(record.columns["literal_reading"]),
        "denial": as_the_meaning(in_turn(DENIALS).format(gold, gold[:1].lower() + gold[1:].rstrip("."))),
        "opposite": as_the_meaning(record.columns["opposite"]),
        "echo": record.text,
        "vague": as_the_meaning(in_turn(VAGUE)),
        "list": as_the_meaning(in_turn(LISTS)(listed)),
    }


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
