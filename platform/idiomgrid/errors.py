"""The errors that users are meant to read."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Bad input: one or more mistakes, each naming its file, row and cause. The command exits with 2."""

    @property
    def problems(self) -> tuple[str, ...]:
        return self.args

    def __str__(self) -> str:
        return "\n".join(self.args)


class StepError(Exception):
    """A step failed for a reason that its message explains, with advice. Other cells go on."""


def reason(error: Exception) -> str:
    """A failure that we foresaw explains itself; any other is a fault, and keeps its traceback."""
    return str(error) if isinstance(error, InputError | StepError) else "".join(traceback.format_exception(error))


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest right one, or all of them."""
    names = sorted(known)
    nearest = get_close_matches(word, names, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
