"""From a row of the predictions artifact to the options that were picked, and back."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.choice.replies import read_option
from idiomgrid.store.artifacts import Draft
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.inputs import stored_data

FILE = "predictions.parquet"
Row = Mapping[str, Any]
"""Has a `reply`, or `log_probability`, or `scores` for other numbers, or only an outside `prediction`.

Numbers are in the order of the question's options. If it was asked in several orders or wordings, `trials` has a row
for each, with the `order` in which the options were shown and the number of its `prompt`.
"""
Pick = int | None
"""An option's index. None is never right: it stands for a tie, or for a reply that names no option."""
Rule = Callable[[Question, Row], Sequence[float]]
"""Each option's score."""


def summed(question: Question, row: Row) -> Sequence[float]:
    return row["log_probability"]


def by_character(question: Question, row: Row) -> Sequence[float]:
    return [value / len(option) for value, option in zip(row["log_probability"], question.options, strict=True)]


def by_token(question: Question, row: Row) -> Sequence[float]:
    return row["mean_log_probability"]


def less_prior(question: Question, row: Row) -> Sequence[float]:
    return [value - prior for value, prior in zip(row["log_probability"], row["prior"], strict=True)]


def trials_of(question: Question, row: Row) -> list[Row]:
    given = list(range(len(question.options)))
    if "replies" in row:
        return [{"order": given[::way], "reply": reply} for way, reply in zip((1, -1), row["replies"], strict=True)]
    return row.get("trials") or [{"order": given, **row}]


def has_numbers(row: Row) -> bool:
    return bool(row.keys() & {"scores", "log_probability"})


def pick_of(question: Question, trial: Row, rule: Rule = summed) -> Pick:
    """Replies are read when they are scored, so that a better reader needs no new request."""
    if "reply" in trial:
        place = read_option(trial["reply"], [question.options[at] for at in trial["order"]])
        return None if place is None else trial["order"][place]
    scores = trial["scores"] if "scores" in trial else rule(question, trial)
    return scores.index(max(scores)) if scores.count(max(scores)) == 1 else None


def is_right(question: Question, pick: Pick) -> bool:
    return pick == question.answer and not question.has_twin_answer


def described(question: Question, row: Row, picks: Sequence[Pick]) -> str:
    otherwise = "(a tie)" if has_numbers(row) else "(no option)"
    return " / ".join(dict.fromkeys(otherwise if pick is None else question.options[pick] for pick in picks))


def row_of(trials: Sequence[Row]) -> dict[str, Any]:
    """The row's own numbers are the trials' means, for people to read."""
    names = [name for name in ("log_probability", "scores") if trials[0].get(name)]
    return {"trials": trials} | {name: np.mean([one[name] for one in trials], axis=0).tolist() for name in names}


def write_rows(output: Draft, questions: Sequence[Question], rows: Mapping[str, Row], **diagnostics: float) -> None:
    table, picks = [], []
    for question in questions:
        row = rows[question.id]
        picks.append([pick_of(question, trial) for trial in trials_of(question, row)])
        table.append({"id": question.id, "prediction": described(question, row, picks[-1]), **row})
    pq.write_table(pa.Table.from_pylist(table), output.folder / FILE)
    if len(picks[0]) > 1:
        diagnostics["order_changes_share"] = sum(len(set(own)) > 1 for own in picks) / len(picks)
    if has_numbers(table[0]):
        diagnostics["tie_share"] = sum(None in own for own in picks) / len(picks)
    else:
        diagnostics["refused"] = sum(bool(row["refusal"]) for row in table)
    output.meta["diagnostics"] = diagnostics


def join_prompts(job: Job[Any]) -> None:
    """Each input is the same step under another prompt."""
    roles = [role for role in job.step.inputs if role != "data"]
    tables = [{row["id"]: row for row in pq.read_table(job.input(role) / FILE).to_pylist()} for role in roles]
    questions, rows = [one for one in stored_data(job).records if one.id in tables[0]], {}
    for question in questions:
        each = [table[question.id] for table in tables]
        trials = [{**trial, "prompt": at} for at, row in enumerate(each) for trial in trials_of(question, row)]
        rows[question.id] = row_of(trials) | {"refusal": next(filter(None, (row.get("refusal") for row in each)), None)}
    write_rows(job.output, questions, rows)
