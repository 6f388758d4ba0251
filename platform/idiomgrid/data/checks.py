"""Checks of single rows that all readers share: filled cells, odd characters and pictures."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from idiomgrid.data.pictures import broken_pictures, locate_picture
from idiomgrid.data.problems import Problems
from idiomgrid.data.tables import TableRow
from idiomgrid.data.text import clean
from idiomgrid.errors import InputError
from idiomgrid.store.files import file_digest


def check_filled(row: TableRow, names: Sequence[str], problems: Problems) -> None:
    if empty := [name for name in names if not row.cells[name]]:
        problems.add(row.where, f"{', '.join(empty)} {'is' if len(empty) == 1 else 'are'} empty")


def some(places: Sequence[str], shown: int = 3) -> str:
    """The first few of a list, for a warning."""
    return "; ".join(places[:shown]) + (f"; and {len(places) - shown} more" if len(places) > shown else "")


def odd_characters(rows: Sequence[TableRow]) -> list[str]:
    """A warning, if any row holds the character that stands for one lost in an earlier conversion."""
    odd = [row.where for row in rows if any("\ufffd" in text for text in row.cells.values())]
    if not odd:
        return []
    return [f"{len(odd)} rows hold U+FFFD in place of a lost character, and are read as they are: {some(odd)}"]


class PictureFolder:
    """The pictures that the rows of one folder name. Unless it is `strict`, they need not be there.

    With `by_content` a picture is named by its digest, so that a file's name can neither tell nor decide anything.
    """

    def __init__(self, folder: Path, problems: Problems, *, strict: bool, by_content: bool = False) -> None:
        self._by_content = by_content
        self.files: dict[str, Path] = {}
        self.incomplete = False
        self._folder = folder.resolve()
        self._problems = problems if strict else Problems()
        self._uses: list[tuple[str, Path]] = []

    def add(self, row: TableRow, written: str) -> str:
        """The name of a row's picture, which is the same however its path is written."""
        with self._problems.at(row.where):
            path = locate_picture(self._folder, written)
            name = clean("/".join(path.parts[len(self._folder.parts) :]))
            name = f"picture-{file_digest(path)[:16]}" if self._by_content else name
            if self.files.setdefault(name, path) != path and not self._by_content:
                raise InputError(f"pictures {path} and {self.files[name]} look alike; rename one")
            self._uses.append((row.where, self.files[name]))
            return name
        self.incomplete = True
        return posixpath.normpath(written.replace("\\", "/"))

    def decode(self) -> None:
        causes = broken_pictures(self.files.values())
        for where, path in self._uses:
            if path in causes:
                self._problems.add(where, causes[path])
