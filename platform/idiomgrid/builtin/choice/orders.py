"""The orders in which a question's options are shown."""

from collections.abc import Sequence
from typing import Any

from idiomgrid.builtin.choice.questions import Question
from idiomgrid.spec.base import digest


class Reordered(Question):
    """A question with its options as they are to be shown."""


def reordered(question: Question, order: Sequence[int]) -> Reordered:
    lists = {"options": question.options, "option_images": question.option_images}
    moved: dict[str, Any] = {name: tuple(values[at] for at in order) for name, values in lists.items() if values}
    moved["answer"] = list(order).index(question.answer)
    return Reordered.model_construct(**dict(question) | moved)


def orders(question: Question, protocol: dict[str, Any] | None) -> list[list[int]]:
    """Options that a prompt shows go through every rotation, so that a liking for one place cancels."""
    given = list(range(len(question.options)))
    return [given[turn:] + given[:turn] for turn in given] if protocol and protocol.get("rotates") else [given]


def as_shown(question: Question, protocol: dict[str, Any] | None) -> Question:
    """A shot or a training example is shuffled by its content, since a file may always list the right option first."""
    if isinstance(question, Reordered) or not (protocol and protocol.get("rotates")):
        return question
    names = question.option_images or question.options
    return reordered(question, sorted(range(len(names)), key=lambda at: digest([question.context, names[at]])))
