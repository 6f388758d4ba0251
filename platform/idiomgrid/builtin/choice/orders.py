"""The orders in which a question's options are shown."""

from collections.abc import Sequence
from typing import Any

from idiomgrid import digest
from idiomgrid.builtin.choice.protocol import ChoiceProtocol
from idiomgrid.builtin.choice.questions import Question

Order = list[int]
"""For each place in a prompt, the index of the question's option that stands there."""


class Reordered(Question):
    """A question with its options as they are to be shown."""


def reordered(question: Question, order: Sequence[int]) -> Reordered:
    """The question with its options, their pictures and its answer moved into an order."""
    moved: dict[str, Any] = {
        "options": tuple(question.options[index] for index in order),
        "answer": list(order).index(question.answer),
    }
    if question.option_images:
        moved["option_images"] = tuple(question.option_images[index] for index in order)
    return Reordered.model_construct(**dict(question) | moved)


def given_order(question: Question) -> Order:
    """The order in which the data lists the options."""
    return list(range(len(question.options)))


def rotations(question: Question) -> list[Order]:
    """Orders in which each option takes each place once, so that a model's liking for one place cancels."""
    movable, fixed = _movable_and_fixed(question)
    return [movable[turn:] + movable[:turn] + fixed for turn in range(max(len(movable), 1))]


def reversed_order(question: Question) -> Order:
    """The options from last to first, as far as they may move."""
    movable, fixed = _movable_and_fixed(question)
    return movable[::-1] + fixed


def as_shown(question: Question, protocol: ChoiceProtocol) -> Question:
    """A shot or a training example is shuffled by its content, since a file may always list the right option first."""
    if isinstance(question, Reordered) or not protocol.rotates:
        return question
    names = question.option_images or question.options
    movable, fixed = _movable_and_fixed(question)
    shuffled = sorted(movable, key=lambda index: digest([question.context, names[index]]))
    return reordered(question, shuffled + fixed)


def _movable_and_fixed(question: Question) -> tuple[Order, Order]:
    """An option such as "All of the above" stays where it is, and keeps the same options above it."""
    given = given_order(question)
    count = question.movable_options
    return given[:count], given[count:]
