"""The Hub's layouts on disk: a data set's repository, and a folder from `save_to_disk`.

The `datasets` library says which files make up each configuration and split, and which columns are labels. The rows
are read as any table's are, since its readers take "None" and "NA" for empty cells, and name no row in an error.
"""

import glob
import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from idiomgrid.data.headers import set_option
from idiomgrid.data.labels import Features
from idiomgrid.data.pictures import hub_cache_of
from idiomgrid.data.problems import some
from idiomgrid.data.sheets import tables_among
from idiomgrid.data.splits import SPLIT_SPELLINGS
from idiomgrid.data.text import read_text
from idiomgrid.errors import InputError, suggest

CARD = "README.md"
_FRONT_MATTER = re.compile(rb"(?:\xef\xbb\xbf)?\s*---\s(.*?)\n---", re.DOTALL)


@dataclass(frozen=True)
class NamedSplit:
    files: list[Path]
    features: Features | None


@dataclass(frozen=True)
class Configuration:
    """What a card says of one configuration. A set without a card has one that says nothing."""

    folder: str = ""
    patterns: Mapping[str, list[str]] | None = None
    """Each split's files, from `folder`. None leaves them to the Hub's rules for names."""
    features: Features | None = None
    others: tuple[str, ...] = ()
    """The names of the set's other configurations."""
    name: str = "default"


def is_saved(folder: Path) -> bool:
    """Whether `save_to_disk` wrote this folder."""
    is_one_split = (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
    return is_one_split or (folder / "dataset_dict.json").is_file()


def is_repository(folder: Path) -> bool:
    """Whether the Hub's rules decide which files to read. A folder of tables with a README of its own is none."""
    if not folder.is_dir() or is_saved(folder):
        return False
    if hub_cache_of(folder) or not tables_among(folder.iterdir()):
        return True
    front_matter = (folder / CARD).is_file() and _FRONT_MATTER.match((folder / CARD).read_bytes())
    if not front_matter:
        return False
    is_clone = (folder / ".gitattributes").is_file()
    return is_clone or re.search(rb"(?m)^(configs|dataset_info):", front_matter[1]) is not None


def _inside(folder: Path, name: str) -> str:
    """A name or pattern from a set's own description, which may not lead to other files or hosts."""
    if ":" in name or PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
        raise InputError(f"{folder}: names the files {name!r}, which lie outside it")
    return name


def saved_splits(folder: Path) -> dict[str | None, NamedSplit]:
    """A `DatasetDict`'s splits by name, or a `Dataset`'s one. That has a name if it was loaded as a split."""
    import datasets

    def split_in(part: Path) -> tuple[str | None, NamedSplit]:
        state = json.loads(read_text(part / "state.json"))
        files = [part / _inside(part, entry["filename"]) for entry in state["_data_files"]]
        name = state.get("_split")
        features = datasets.DatasetInfo.from_directory(str(part)).features
        return name if name in SPLIT_SPELLINGS else None, NamedSplit(files, features)

    try:
        if not (folder / "dataset_dict.json").is_file():
            return dict([split_in(folder)])
        names = json.loads(read_text(folder / "dataset_dict.json"))["splits"]
        return {name: split_in(folder / _inside(folder, name))[1] for name in names}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{folder}: what save_to_disk wrote here is damaged ({error!r})") from error


def read_card(folder: Path, config: str | None) -> Configuration:
    """The configuration that `data.config` names, or else the card's default."""
    from datasets.data_files import sanitize_patterns
    from datasets.info import DatasetInfosDict
    from datasets.utils.metadata import MetadataConfigs
    from huggingface_hub import DatasetCard, DatasetCardData

    try:
        card = DatasetCard(read_text(folder / CARD)).data if (folder / CARD).is_file() else DatasetCardData()
        configs = MetadataConfigs.from_dataset_card_data(card)
        infos = DatasetInfosDict.from_dataset_card_data(card)
        name = config or (configs.get_default_config_name() if configs else "default")
    except InputError:
        raise
    except Exception as error:  # A card raises whatever its YAML and its types' parsers do.
        raise InputError(f"{folder / CARD}: is not a readable data set card ({error})") from error
    known = list(configs) or ["default"]
    if name is None:
        choose = set_option("data.config", known[0])
        raise InputError(f"{folder}: has the configurations {', '.join(known)}; name one, as in {choose}")
    if name not in known:
        raise InputError(f"data.config: {folder} has no configuration {name!r}; {suggest(name, known)}")
    entry: dict[str, Any] = configs.get(name, {})
    patterns = None
    if entry.get("data_files"):
        listed = sanitize_patterns(entry["data_files"])
        patterns = {str(split): [_inside(folder, one) for one in its] for split, its in listed.items()}
    info = next(iter(infos.values())) if len(infos) == 1 and not configs else infos.get(name)
    return Configuration(
        folder=_inside(folder, entry.get("data_dir") or ""),
        patterns=patterns,
        features=entry.get("features") or (info.features if info else None),
        others=tuple(other for other in known if other != name),
        name=name,
    )


def _matches(folder: Path, pattern: str) -> list[Path]:
    from datasets.data_files import resolve_pattern

    try:
        return [Path(name) for name in resolve_pattern(pattern, glob.escape(folder.as_posix()))]
    except FileNotFoundError:
        return []


def _patterns_by_name(folder: Path) -> Mapping[str, list[str]]:
    """The Hub's rules: shards under `data/`, then folders named after a split, then files named after one."""
    from datasets.data_files import get_data_patterns

    try:
        return get_data_patterns(glob.escape(folder.as_posix()))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise InputError(f"{folder}: {error}") from error


def repository_splits(path: Path, config: str | None, warnings: list[str]) -> dict[str | None, NamedSplit]:
    """The tables of each split, by the set's own name for it. Empty if the folder holds none."""
    configuration = read_card(path, config)
    folder = path.absolute() / configuration.folder
    if configuration.others and not config:
        warnings.append(
            f"{path}: only the configuration {configuration.name!r} is read; data.config names another of "
            f"{some(configuration.others, 8)}"
        )
    splits: dict[str | None, list[Path]] = {}
    for name, patterns in (configuration.patterns or _patterns_by_name(folder)).items():
        matches = {pattern: _matches(folder, pattern) for pattern in patterns}
        tables = tables_among({file for files in matches.values() for file in files})
        if configuration.patterns and not (tables and all(matches.values())):
            raise InputError(
                f"{path}: lacks tables of the split {name!r}, which its card puts at {', '.join(patterns)}"
            )
        if tables:
            splits[str(name)] = _in_one_format(tables, warnings)
    if not configuration.patterns:
        splits = _checked_against_the_rest(folder, splits, warnings)
    return {name: NamedSplit(files, configuration.features) for name, files in splits.items()}


def _in_one_format(tables: list[Path], warnings: list[str]) -> list[Path]:
    """Many sets offer their rows in several formats. As on the Hub, the commonest is read, and of equals Parquet."""
    counts = Counter(file.suffix for file in tables)
    suffix = max(counts, key=lambda suffix: (counts[suffix], suffix == ".parquet", suffix))
    others = [str(file) for file in tables if file.suffix != suffix]
    if others:
        warnings.append(f"{len(others)} tables are taken for copies of those in {suffix}, and not read: {some(others)}")
    return [file for file in tables if file.suffix == suffix]


def _checked_against_the_rest(
    folder: Path, splits: dict[str | None, list[Path]], warnings: list[str]
) -> dict[str | None, list[Path]]:
    """Where only names say which tables are the data, no table is passed over or read twice in silence."""
    everything = tables_among(_matches(folder, "**"))
    if not splits:
        # Folders of pictures were named after splits, and the table lies beside them.
        beside = [file for file in everything if file.parent == folder]
        splits = {None: _in_one_format(beside, warnings)} if beside else {}
    read = [file for files in splits.values() for file in files]
    for files in splits.values():
        # Sets in several languages or versions often have a folder for each, and only a card can tell which.
        places = sorted({os.path.relpath(file.parent, folder) for file in files})
        if len(places) > 1:
            raise InputError(
                f"{folder}: has tables of one split in several folders, {some(places)}, and no card that says which "
                "belong together; name one folder, or a pattern such as '*/*.csv' to read them all"
            )
    if len(set(read)) < len(read):
        twice = next(file for file in read if read.count(file) > 1)
        raise InputError(f"{twice}: its path names two splits; rename it, or name one split's files")
    names = {file.with_suffix("") for file in read}
    unread = [file for file in everything if file.with_suffix("") not in names]
    if read and unread:
        listed = some([os.path.relpath(file, folder) for file in unread])
        warnings.append(f"{folder}: {len(unread)} tables are in none of its splits, and are not read: {listed}")
    return splits
