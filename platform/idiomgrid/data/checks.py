"""What the readers of idioms and of claims share: filled cells, pictures and ids."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from idiomgrid.data.pictures import broken_pictures, locate_picture
from idiomgrid.data.problems import Problems
from idiomgrid.data.records import R
from idiomgrid.data.tables import Row
from idiomgrid.data.text import clean

_SPREADSHEET_ERRORS = {"#NAME?", "#REF!", "#VALUE!", "#N/A", "#DIV/0!", "#ERROR!"}


def check_filled(row: Row, names: Sequence[str], problems: Problems) -> None:
    if empty := [name for name in names if not row.cells[name]]:
        problems.add(row.where, f"{', '.join(empty)} {'is' if len(empty) == 1 else 'are'} empty")
    for name, text in row.cells.items():
        if text in _SPREADSHEET_ERRORS:
            problems.add(row.where, f"{name} holds the spreadsheet error {text}")


class Pictures:
    """The pictures that the rows of one folder name."""

    def __init__(self, folder: Path, problems: Problems) -> None:
        self.files: dict[str, Path] = {}
        self._folder = folder.resolve()
        self._problems = problems
        self._uses: list[tuple[str, Path]] = []

    def add(self, row: Row) -> str | None:
        """The name of the row's picture, which is the same however its path is written."""
        if row.cells["image"]:
            with self._problems.at(row.where):
                path = locate_picture(self._folder, row.cells["image"])
                name = clean("/".join(path.parts[len(self._folder.parts) :]))
                if self.files.setdefault(name, path) != path:
                    self._problems.add(row.where, f"pictures {path} and {self.files[name]} look alike; rename one")
                self._uses.append((row.where, path))
                return name
        return None

    def decode(self) -> None:
        causes = broken_pictures(self.files.values())
        for where, path in self._uses:
            if path in causes:
                self._problems.add(where, causes[path])


def with_content_ids(records: Sequence[R], identities: Sequence[str]) -> list[R]:
    """Gives unique ids that ignore the order of rows. Records of one identity are numbered by their other fields."""
    named, seen = list(records), Counter[str]()
    for index in sorted(range(len(records)), key=lambda at: records[at].model_dump_json()):
        # The letter keeps a spreadsheet from reading an id as a number.
        stem = "r" + hashlib.sha256(identities[index].encode()).hexdigest()[:11]
        seen[stem] += 1
        named[index] = records[index].model_copy(update={"id": stem if seen[stem] == 1 else f"{stem}-{seen[stem]}"})
    return named
