"""Collects a file's mistakes, so that its owner can mend them all at once."""

from collections.abc import Iterator
from contextlib import contextmanager

from idiomgrid.errors import InputError


class Problems:
    def __init__(self, warnings: list[str] | None = None) -> None:
        self.warnings = [] if warnings is None else warnings
        """What the owner should hear of, though the file can be used."""
        self._found: list[str] = []

    def add(self, where: object, cause: str) -> None:
        self._found.append(f"{where}: {cause}" if where else cause)

    @contextmanager
    def at(self, where: object = None) -> Iterator[None]:
        """Notes an InputError raised in the block, and goes on after the block."""
        try:
            yield
        except InputError as error:
            for cause in error.problems:
                self.add(where, cause)

    def check(self, error_type: type[InputError] = InputError) -> None:
        if self._found:
            raise error_type(*dict.fromkeys(self._found))
