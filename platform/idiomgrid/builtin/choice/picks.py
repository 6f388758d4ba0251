"""From a row of the predictions artifact to the option that was picked."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from idiomgrid.builtin.choice.questions import Question

Pick = int | None
"""An option's index. None is never right: it stands for a tie, or for a reply that names no option."""
Rule = Callable[[Question, Mapping[str, Any]], Sequence[float]]
"""Each option's score."""


def summed(question: Question, row: Mapping[str, Any]) -> Sequence[float]:
    return row["log_probability"]


def by_character(question: Question, row: Mapping[str, Any]) -> Sequence[float]:
    return [value / len(option) for value, option in zip(row["log_probability"], question.options, strict=True)]


def by_token(question: Question, row: Mapping[str, Any]) -> Sequence[float]:
    return row["mean_log_probability"]


def highest(scores: Sequence[float]) -> Pick:
    return scores.index(max(scores)) if scores.count(max(scores)) == 1 else None


def is_right(question: Question, pick: Pick) -> bool:
    return pick == question.answer and not question.has_twin_answer


def described(question: Question, picks: Sequence[Pick], otherwise: str) -> str:
    return " / ".join(dict.fromkeys(otherwise if pick is None else question.options[pick] for pick in picks))
