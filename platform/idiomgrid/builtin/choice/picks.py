"""Writes a choice's predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.choice.trials import Row, diagnostics, row_of, trials_of
from idiomgrid.store.artifacts import Draft
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.inputs import stored_data

FILE = "predictions.parquet"


def write_rows(output: Draft, questions: Sequence[Question], rows: Mapping[str, Row]) -> None:
    table = []
    for question in questions:
        row = rows[question.id]
        table.append({"id": question.id, "prediction": row_of(question, trials_of(question, row))["prediction"], **row})
    pq.write_table(pa.Table.from_pylist(table), output.folder / FILE)
    output.meta["diagnostics"] = diagnostics(questions, table)


def join_prompts(job: Job[Any]) -> None:
    """Each input is the same step under another prompt."""
    roles = [role for role in job.step.inputs if role != "data"]
    tables = [{row["id"]: row for row in pq.read_table(job.input(role) / FILE).to_pylist()} for role in roles]
    questions, rows = [one for one in stored_data(job).records if one.id in tables[0]], {}
    for question in questions:
        each = [table[question.id] for table in tables]
        trials = [replace(trial, prompt=at) for at, row in enumerate(each) for trial in trials_of(question, row)]
        refusal = next(filter(None, (row.get("refusal") for row in each)), None)
        rows[question.id] = row_of(question, trials) | {"refusal": refusal}
    write_rows(job.output, questions, rows)
