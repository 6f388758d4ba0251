"""Which tables a path stands for: a file, a pattern, a folder of tables, or a data set in the Hub's layouts."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from idiomgrid.data.headers import set_option
from idiomgrid.data.labels import Features
from idiomgrid.data.problems import some
from idiomgrid.data.records import SplitName
from idiomgrid.data.repositories import NamedSplit, is_repository, is_saved, repository_splits, saved_splits
from idiomgrid.data.sheets import FORMATS, tables_among
from idiomgrid.data.splits import SPLIT_SPELLINGS
from idiomgrid.errors import InputError, suggest
from idiomgrid.spec.data import Data

_SHARD = re.compile(r"(?P<name>.*)-(?P<number>[0-9]{3,})-of-(?P<count>[0-9]{3,})(-[0-9a-f]+)?")


@dataclass(frozen=True)
class TableFile:
    path: Path
    split: SplitName | None = None
    """Only in a data set that names its splits."""
    features: Features | None = None
    """The types of its columns, where a data set's card or description gives them."""

    @property
    def table(self) -> str:
        """The same for all the shards of one table."""
        shard = _SHARD.fullmatch(self.path.stem)
        return self.split or (shard["name"] if shard else self.path.stem)


@dataclass(frozen=True)
class FoundTables:
    folder: Path
    """No picture may lie outside it."""
    files: Sequence[TableFile]
    is_one_set: bool = False
    """A card, a description or the user's pattern says that these files belong together."""


def find_tables(path: Path, settings: Data, warnings: list[str]) -> FoundTables:
    """The tables to read, with `data.config` and `data.splits` applied."""
    splits: Mapping[str | None, NamedSplit] = {}
    if is_repository(path):
        splits = repository_splits(path, settings.config, warnings)
    elif settings.config:
        raise InputError(f"data.config: {path} has no configurations, as it is no data set's repository")
    elif is_saved(path):
        splits = saved_splits(path)
    if splits:
        for split in splits.values():
            check_shards(split.files)
        return FoundTables(path, _with_our_splits(path, splits, settings.splits), is_one_set=True)
    if settings.splits:
        raise InputError(f"data.splits: {path} does not name its splits, as a data set on the Hub does")
    if path.is_dir():
        files = tables_among(path.iterdir())
        if not files:
            raise InputError(f"{path}: holds no table ({', '.join(FORMATS)})")
        check_shards(files)
        return FoundTables(path, [TableFile(file) for file in files])
    if is_pattern(path):
        folder, files = matching_files(path)
        return FoundTables(folder, [TableFile(file) for file in files], is_one_set=True)
    return FoundTables(path.parent, [TableFile(path)])


def is_pattern(path: Path) -> bool:
    return glob.has_magic(str(path)) and not path.exists()


def matching_files(pattern: Path) -> tuple[Path, list[Path]]:
    """The folder that a pattern starts from, and the files that it matches."""
    folder = next(parent for parent in pattern.absolute().parents if parent.is_dir())
    matches = glob.glob(str(pattern.absolute().relative_to(folder)), root_dir=folder, recursive=True)  # noqa: PTH207
    files = sorted(folder / name for name in matches if (folder / name).is_file())
    if not files:
        raise InputError(f"{pattern}: no file matches this pattern")
    # `data/*` also matches the pictures and the notes beside the tables.
    return folder, tables_among(files) or files


def check_shards(files: Iterable[Path]) -> None:
    """Refuses a table of which a shard is lacking, as after a download that was cut short."""
    numbers: dict[tuple[Path, int], set[int]] = defaultdict(set)
    for file in files:
        shard = _SHARD.fullmatch(file.stem)
        if shard:
            numbers[file.parent / shard["name"], int(shard["count"])].add(int(shard["number"]))
    for (table, count), found in numbers.items():
        if len(found) < count:
            first = 1 if count in found else 0
            lacking = [str(number) for number in range(first, min(first + count, 10**5)) if number not in found]
            raise InputError(f"{table}: has {len(found)} of its {count} shards, and lacks number {some(lacking)}")


def _with_our_splits(
    path: Path, splits: Mapping[str | None, NamedSplit], chosen: Mapping[SplitName, str] | None
) -> list[TableFile]:
    """Each file with its split, by our name for it. `chosen` is `data.splits`."""
    names = [name for name in splits if name]
    ours: dict[str | None, SplitName | None] = {}
    if chosen:
        for our_name, name in chosen.items():
            if name not in names:
                advice = suggest(name, names) if names else "it has none"
                raise InputError(f"data.splits.{our_name}: {path} has no split {name!r}; {advice}")
            if ours.setdefault(name, our_name) != our_name:
                raise InputError(f"data.splits: {name!r} cannot be both {ours[name]} and {our_name}")
    else:
        unknown = [name for name in names if name.lower() not in SPLIT_SPELLINGS]
        if unknown:
            raise InputError(
                f"{path}: has the splits {', '.join(names)}, and it is unknown what {unknown[0]!r} is for; "
                f"name those to read, as in {set_option('data.splits.test', unknown[0])}"
            )
        ours = {name: SPLIT_SPELLINGS[name.lower()] if name else None for name in splits}
    return [TableFile(file, ours[name], splits[name].features) for name in ours for file in splits[name].files]
