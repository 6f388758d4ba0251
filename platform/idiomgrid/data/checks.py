"""Checks of single rows that all readers share: filled cells, odd characters and pictures."""

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from idiomgrid.data.embedded import cache_folder, embedded_file
from idiomgrid.data.pictures import broken_pictures, locate_picture
from idiomgrid.data.problems import Problems, some
from idiomgrid.data.tables import TableRow
from idiomgrid.data.text import clean
from idiomgrid.errors import InputError
from idiomgrid.store.files import file_digest

_PICTURE_FOLDERS = ("image", "images", "img", "imgs", "pictures")


def odd_characters(rows: Sequence[TableRow]) -> list[str]:
    """A warning, if any row holds the character that stands for one lost in an earlier conversion."""
    odd = [row.where for row in rows if any("\ufffd" in text for text in row.cells.values())]
    if not odd:
        return []
    return [f"{len(odd)} rows hold U+FFFD in place of a lost character, and are read as they are: {some(odd)}"]


def find_picture(root: Path, table: Path, written: str) -> Path:
    """The file that a cell stands for: an embedded picture, or a path from the table's folder.

    Failing that, the path may start from `root`, the data set's folder, or from a folder of pictures in either.
    """
    embedded = embedded_file(written)
    if embedded:
        if not embedded.is_file():
            raise InputError(f"its embedded picture was deleted from {embedded.parent}; read the data again")
        return embedded
    beside = table.absolute().parent.resolve()
    starts = [beside, root] if root in beside.parents else [root]
    failures = []
    for start in starts:
        try:
            return locate_picture(start, written)
        except InputError as error:
            failures.append(error)
    found = []
    for folder in (start / name for start in starts for name in _PICTURE_FOLDERS):
        with suppress(InputError):
            if folder.is_dir() and not folder.is_symlink():
                found.append(locate_picture(folder, written))
    if len(found) > 1:
        raise InputError(f"picture '{written}' could be {found[0]} or {found[1]}; give its path from {starts[0]}")
    if not found:
        raise failures[0]
    return found[0]


def broken_by_row(uses: Sequence[tuple[str, Path]]) -> list[tuple[str, str]]:
    """Takes each use of a picture as its row and file. Gives the row and the cause for those that cannot be decoded."""
    causes = broken_pictures(path for _, path in uses)
    for path in causes:
        if path.parent == cache_folder():
            causes[path] = causes[path].replace(f"picture {path}", "an embedded picture")
    return [(where, causes[path]) for where, path in uses if path in causes]


class PictureFolder:
    """The pictures that the rows of one data set name or embed. Unless it is `strict`, they need not be there.

    With `by_content` a picture is named by its digest, so that a file's name can neither tell nor decide anything.
    An embedded picture always is.
    """

    def __init__(self, folder: Path, problems: Problems, *, strict: bool, by_content: bool = False) -> None:
        self.files: dict[str, Path] = {}
        self.uses: list[tuple[str, Path]] = []
        """The row and the file of each picture that was found."""
        self.incomplete = False
        self.renamed = False
        """Whether a picture that has a path is named by its digest."""
        self._by_content = by_content
        self._folder = folder.resolve()
        self._problems = problems if strict else Problems()

    def add(self, row: TableRow, written: str) -> str:
        """The name of a row's picture, which is the same however its path is written."""
        with self._problems.at(row.where):
            path = find_picture(self._folder, row.file, written)
            if embedded_file(written):
                name = f"picture-{path.name[:16]}"
            elif self._by_content:
                name = f"picture-{file_digest(path)[:16]}"
                self.renamed = True
            else:
                name = clean("/".join(path.parts[len(self._folder.parts) :]))
                if self.files.get(name, path) != path:
                    raise InputError(f"pictures {path} and {self.files[name]} look alike; rename one")
            self.files.setdefault(name, path)
            self.uses.append((row.where, path))
            return name
        self.incomplete = True
        return posixpath.normpath(written.replace("\\", "/"))
