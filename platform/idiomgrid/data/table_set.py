"""The tables of one data set, under the user's settings. Every task's reader is built on this."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from idiomgrid.data.checks import broken_by_row, find_picture, odd_characters
from idiomgrid.data.columns import check_pictures_are_used, column_fates
from idiomgrid.data.folders import FoundTables, TableFile, check_shards, find_tables
from idiomgrid.data.problems import Problems
from idiomgrid.data.records import Dataset, R, Record, SplitName
from idiomgrid.data.repositories import is_repository, is_saved
from idiomgrid.data.selection import GroupedRow, select
from idiomgrid.data.sheets import is_table
from idiomgrid.data.tables import TableRow, read_table
from idiomgrid.spec.data import Data


class Tables:
    """Finds and reads a data set's tables, for a task whose files do not fit a `Layout`.

    Args:
        settings: The benchmark's `data`.
        problems: Where the mistakes in rows are noted. The caller raises them with `problems.check()`.
    """

    def __init__(self, settings: Data, problems: Problems | None = None) -> None:
        self.settings = settings
        self.problems = problems or Problems()
        self.warnings = self.problems.warnings
        self._files: dict[Path, TableFile] = {}
        self._folder: Path | None = None

    def find(self, path: Path) -> list[Path]:
        """Returns the tables that a file, a pattern, a folder or a data set in one of the Hub's layouts stands for."""
        return self._take(find_tables(path, self.settings, self.warnings))

    def search(self, folder: Path, is_wanted: Callable[[Path], bool]) -> list[Path]:
        """Returns the wanted tables at any depth of a folder. It refuses a table of which a shard is lacking."""
        files = [Path(parent, name) for parent, _, names in os.walk(folder, followlinks=True) for name in names]
        found = [file for file in sorted(files) if is_table(file) and is_wanted(file)]
        check_shards(found)
        return found

    @staticmethod
    def is_data_set(folder: Path) -> bool:
        """Whether a folder is laid out as a data set on the Hub, or was saved by the library `datasets`."""
        return is_saved(folder) or (is_repository(folder) and any(map(is_table, folder.rglob("*"))))

    def name_of(self, file: Path) -> str:
        """Returns the name of a file's table, which all of its shards share."""
        return self._described(file).table

    def split_of(self, file: Path) -> SplitName | None:
        """Returns a file's split, in a data set that names its splits."""
        return self._described(file).split

    def read(self, file: Path, **keywords: Any) -> list[TableRow]:
        """Returns a file's rows. It takes the keywords of `read_table`, and adds those that the user has set."""
        own_file, settings = self._described(file), self.settings
        keywords = {"columns": settings.columns, "sheets": settings.sheets, "ignore": settings.ignore} | keywords
        return read_table(file, problems=self.problems, features=own_file.features, **keywords)

    def picture(self, row: TableRow, written: str) -> Path:
        """Returns the file of a picture that a row embeds or names. Raises InputError if there is none."""
        folder = self._folder or row.file.absolute().parent.resolve()
        return find_picture(folder, row.file, written)

    def check_pictures(self, rows: Sequence[TableRow], uses: Sequence[tuple[str, Path]], *, decode: bool) -> None:
        """Notes each column of pictures that no record uses.

        Args:
            rows: The rows that became records.
            uses: The row's `where` and the file, for each picture that a record has.
            decode: Also notes each of those pictures that is broken.
        """
        for where, cause in broken_by_row(uses if decode else []):
            self.problems.add(where, cause)
        check_pictures_are_used(rows, [file for _, file in uses], self.picture, self.problems)

    def dataset_as_released(
        self, records: Sequence[R], rows: Sequence[TableRow], pictures: Mapping[str, Path]
    ) -> Dataset[R]:
        """Returns records with the ids, splits and order that they have, less those that the settings leave out.

        Args:
            records: A task that cross-validates them cuts the folds itself, in `partitions`.
            rows: Those that the records were read from.
            pictures: The file behind each of the records' `picture_names`.
        """
        self.warnings += odd_characters(rows)
        unfolded = self.settings.model_copy(update={"cross_validation": None})
        kept = select(list(map(GroupedRow, records, Record.groups(records))), unfolded, self.warnings)
        used = {name for record in kept for name in record.picture_names}
        files = {name: file for name, file in pictures.items() if name in used}
        return Dataset(kept, files, self.warnings, order_matters=True, columns=column_fates(rows, self.settings.ignore))

    def _take(self, found: FoundTables) -> list[Path]:
        self._folder = found.folder.resolve()
        self._files = {file.path: file for file in found.files}
        return [file.path for file in found.files]

    def _described(self, file: Path) -> TableFile:
        return self._files.get(file) or TableFile(file)
