"""Seeded splits, samples and folds that keep related rows together and ignore the order of rows."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from idiomgrid.data.records import SplitName
from idiomgrid.data.text import keyword
from idiomgrid.errors import InputError

Part = TypeVar("Part")

SPLIT_SPELLINGS: dict[str, SplitName] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev", "development"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def parse_split(text: str) -> SplitName:
    if keyword(text) not in SPLIT_SPELLINGS:
        raise InputError(f"unknown split {text!r}; choose from train, validation, test")
    return SPLIT_SPELLINGS[keyword(text)]


def _shuffled(groups: Iterable[str], seed: object) -> list[str]:
    return sorted(groups, key=lambda group: hashlib.sha256(f"{seed}:{group}".encode()).digest())


def linked_groups(keys: Sequence[Sequence[str]]) -> list[str]:
    """Each row's group, where rows that share any key, directly or through other rows, are one group."""
    leaders: dict[str, str] = {}

    def leader(key: str) -> str:
        while (above := leaders.setdefault(key, key)) != key:
            leaders[key] = key = leaders[above]
        return key

    for row in keys:
        found = {leader(key) for key in row}
        leaders.update(dict.fromkeys(found, min(found)))
    return [leader(row[0]) for row in keys]


def divide(groups: Sequence[str], strata: Sequence[str], shares: Mapping[Part, float], seed: Hashable) -> list[Part]:
    """Each row's part. Every stratum is divided by `shares`, as nearly as whole groups allow.

    No part of a stratum stays empty while there are groups enough; if there are not, earlier parts come first.
    """
    sizes = Counter(groups)
    # A group that spans strata counts under the first of them.
    stratum_of = dict(sorted(zip(groups, strata, strict=True), reverse=True))
    members = defaultdict(list)
    for group in _shuffled(sizes, seed):
        members[stratum_of[group]].append(group)
    parts = [part for part, share in shares.items() if share > 0]
    part_of = {}
    for waiting in members.values():
        rows_per_share = sum(sizes[group] for group in waiting) / sum(shares.values())
        due = 0.0
        for index, part in enumerate(parts):
            later = len(parts) - index - 1
            due += shares[part] * rows_per_share
            while waiting:
                group = waiting.pop()
                part_of[group] = part
                due -= sizes[group]
                if later and (len(waiting) <= later or due < sizes[waiting[-1]] / 2):
                    break
    return [part_of[group] for group in groups]


def grouped_folds(groups: Sequence[str], folds: int, seed: int) -> list[int]:
    """Each row's fold, from 0. A group lies in one fold, and the folds are about equally large."""
    sizes = Counter(groups)
    if len(sizes) < folds:
        raise InputError(f"{folds} folds need at least {folds} different idioms, but the data has {len(sizes)}")
    filled, fold_of = [0] * folds, {}
    for group in sorted(_shuffled(sizes, seed), key=lambda group: -sizes[group]):
        fold_of[group] = filled.index(min(filled))
        filled[fold_of[group]] += sizes[group]
    return [fold_of[group] for group in groups]
