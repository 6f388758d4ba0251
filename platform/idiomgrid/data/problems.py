"""Collects a file's mistakes, so that its owner can mend them all at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from idiomgrid.errors import InputError


def some(places: Sequence[str], shown: int = 3) -> str:
    """The first few of a list, for a warning."""
    return "; ".join(places[:shown]) + (f"; and {len(places) - shown} more" if len(places) > shown else "")


class Problems:
    """The mistakes and warnings that are found while a data set is read.

    Args:
        warnings: A list to add the warnings to. Default: a new one.
    """

    def __init__(self, warnings: list[str] | None = None) -> None:
        self.warnings = [] if warnings is None else warnings
        """What the owner should hear of, though the file can be used."""
        self._found: list[str] = []

    def add(self, where: object, cause: str) -> None:
        """Notes a mistake. `where` is its file or row, or None if the cause names that."""
        self._found.append(f"{where}: {cause}" if where else cause)

    def warn(self, finding: str, examples: Sequence[str]) -> None:
        """Adds a warning that ends with the first few examples. Without any example, it adds none."""
        if examples:
            self.warnings.append(f"{finding}: {some(examples)}")

    @contextmanager
    def at(self, where: object = None) -> Iterator[None]:
        """Notes an InputError raised in the block, and goes on after the block."""
        try:
            yield
        except InputError as error:
            for cause in error.problems:
                self.add(where, cause)

    def check(self, error_type: type[InputError] = InputError) -> None:
        """Raises one error with all the mistakes so far, if there are any."""
        if self._found:
            raise error_type(*dict.fromkeys(self._found))
