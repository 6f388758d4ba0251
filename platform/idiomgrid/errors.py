"""The errors that users are meant to read."""

import re
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Self

_USER = re.compile(r"(?<=://)(?:[^/\s]*|[^/\s:]*:(?!\d+/)\S*)@")
_PARAMETER = re.compile(r"""(?i)([?&][\w-]*(?:pass|pwd|token|secret|key|sig|credential)[\w-]*=)[^&\s'"]+""")


def redacted(text: str) -> str:
    """Without the passwords and tokens that an address in it may hold."""
    return _PARAMETER.sub(r"\1***", _USER.sub("***@", text))


class InputError(Exception):
    """Bad input: one or more mistakes, each naming its file, row and cause. The command exits with 2."""

    @classmethod
    def unknown(cls, kind: str, name: str, known: Iterable[str]) -> Self:
        """The error for a `name` of some `kind` that is not among the `known` ones. It suggests the nearest."""
        return cls(f"unknown {kind} {name!r}; {suggest(name, known)}")

    @property
    def problems(self) -> tuple[str, ...]:
        """Each mistake, without any password that an address in it holds."""
        return tuple(redacted(str(problem)) for problem in self.args)

    def __str__(self) -> str:
        return "\n".join(self.problems)


class UnsuitedError(InputError):
    """This model or method cannot take this set. A suite leaves the cell out."""


class StepError(Exception):
    """A step failed for a reason that its message explains, with advice. Other cells go on."""

    def __str__(self) -> str:
        return redacted(super().__str__())


def reason(error: Exception) -> str:
    """A failure that we foresaw explains itself; any other is a fault, and keeps its traceback."""
    foreseen = isinstance(error, InputError | StepError)
    return str(error) if foreseen else redacted("".join(traceback.format_exception(error)))


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest right one, or all of them."""
    names = sorted(known)
    nearest = get_close_matches(word, names, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
