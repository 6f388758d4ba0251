"""From a row of the predictions artifact to the option that was picked, and back."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.choice.replies import read_option
from idiomgrid.store.artifacts import Draft

Row = Mapping[str, Any]
"""Has `replies`, or else `log_probability`, or `scores` for other numbers, or only an outside `prediction`."""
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


def orders_of(question: Question, row: Row) -> list[list[int]]:
    """The options' indices as they were shown, for each time that the question was asked."""
    given = list(range(len(question.options)))
    return [given, given[::-1]] if "replies" in row else [given]


def picks_of(question: Question, row: Row, rule: Rule = summed) -> list[Pick]:
    """Replies are read when they are scored, so that a better reader needs no new request."""
    if "replies" not in row:
        scores = row["scores"] if "scores" in row else rule(question, row)
        return [scores.index(max(scores)) if scores.count(max(scores)) == 1 else None]
    asked = zip(row["replies"], orders_of(question, row), strict=True)
    places = [(read_option(reply, [question.options[at] for at in order]), order) for reply, order in asked]
    return [None if place is None else order[place] for place, order in places]


def is_right(question: Question, pick: Pick) -> bool:
    return pick == question.answer and not question.has_twin_answer


def described(question: Question, row: Row, picks: Sequence[Pick]) -> str:
    otherwise = "(a tie)" if row.keys() & {"scores", "log_probability"} else "(no option)"
    return " / ".join(dict.fromkeys(otherwise if pick is None else question.options[pick] for pick in picks))


def write_rows(output: Draft, questions: Sequence[Question], rows: Mapping[str, Row], **diagnostics: float) -> None:
    picks = {one.id: picks_of(one, rows[one.id]) for one in questions}
    table = [
        {"id": one.id, "prediction": described(one, rows[one.id], picks[one.id]), **rows[one.id]} for one in questions
    ]
    pq.write_table(pa.Table.from_pylist(table), output.folder / "predictions.parquet")
    if "replies" in table[0]:
        diagnostics["order_changes_share"] = sum(len(set(own)) > 1 for own in picks.values()) / len(picks)
    else:
        diagnostics["tie_share"] = sum(None in own for own in picks.values()) / len(picks)
    output.meta["diagnostics"] = diagnostics
