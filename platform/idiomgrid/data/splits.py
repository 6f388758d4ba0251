"""Seeded splits, samples and folds that keep related rows together and ignore the order of rows."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from idiomgrid.data.records import R, SplitName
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


def _shuffled(groups: Iterable[Part], seed: object) -> list[Part]:
    return sorted(groups, key=lambda group: hashlib.sha256(f"{seed}:{group}".encode()).digest())


def _first_strata(groups: Sequence[str], strata: Sequence[str]) -> dict[str, str]:
    """A group that spans strata counts under the first of them."""
    return dict(sorted(zip(groups, strata, strict=True), reverse=True))


def divide(groups: Sequence[str], strata: Sequence[str], shares: Mapping[Part, float], seed: object) -> list[Part]:
    """Each row's part. Every stratum is divided by `shares`, as nearly as whole groups allow.

    No part of a stratum stays empty while there are groups enough; if there are not, earlier parts come first.
    """
    sizes = Counter(groups)
    stratum_of = _first_strata(groups, strata)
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


def spread(units: Sequence[str], groups: Sequence[str], strata: Sequence[str], size: int, seed: object) -> list[bool]:
    """Whether each row is in a sample of whole units. Each stratum has its share, and at least one unit.

    In a stratum, no group gives a second unit before every group has given one.
    """
    keys = list(zip(strata, groups, units, strict=True))
    sizes, totals, counts, turns = Counter(keys), Counter(strata), Counter[object](), {}
    for unit in _shuffled(sizes, seed):
        turns[unit] = counts[unit[:2]]
        counts[unit[:2]] += 1
    place = {group: at for at, group in enumerate(_shuffled(set(groups), seed))}
    order = {}
    for unit in sorted(turns, key=lambda unit: (turns[unit], place[unit[1]])):
        order[unit] = counts[unit[0]] / totals[unit[0]]
        counts[unit[0]] += sizes[unit]
    chosen = set()
    for unit in sorted(order, key=order.__getitem__):
        if size > 0 or not order[unit]:
            chosen.add(unit)
            size -= sizes[unit]
    return [key in chosen for key in keys]


def grouped_folds(groups: Sequence[str], folds: int, seed: int, strata: Sequence[str] | None = None) -> list[int]:
    """Each row's fold, from 0. A group lies in one fold, and the folds get about equal shares of every stratum."""
    sizes = Counter(groups)
    if len(sizes) < folds:
        raise InputError(f"{folds} folds need at least {folds} different idioms, but the data has {len(sizes)}")
    stratum_of = _first_strata(groups, strata or [""] * len(groups))
    filled: dict[str, list[int]] = defaultdict(lambda: [0] * folds)
    totals, fold_of = [0] * folds, {}
    for group in sorted(_shuffled(sizes, seed), key=lambda group: (stratum_of[group], -sizes[group])):
        counts = filled[stratum_of[group]]
        fold_of[group] = fold = min(zip(counts, totals, range(folds), strict=True))[2]
        counts[fold] += sizes[group]
        totals[fold] += sizes[group]
    return [fold_of[group] for group in groups]


@dataclass(frozen=True)
class Partition(Generic[R]):
    """What one model is trained, validated and evaluated on, each in the records' order."""

    fold: int | None
    """None without cross-validation."""
    train: list[R]
    validation: list[R]
    evaluated: list[R]


def partitions(records: Sequence[R], split: str) -> list[Partition[R]]:
    """One for each fold or, without cross-validation, one in all. `split` names the evaluated split."""
    folds = sorted({record.fold for record in records if record.fold is not None})
    if not folds:
        return [
            Partition(None, *([row for row in records if row.split == name] for name in ("train", "validation", split)))
        ]
    if split != "test":
        raise InputError(
            f"data.cross_validation tests every row, so it has no {split} split to evaluate or choose settings on; "
            "leave it out for that with --set data.cross_validation=null"
        )
    return [
        Partition(
            fold,
            [row for row in records if row.fold != fold and fold not in (row.validation_folds or ())],
            [row for row in records if fold in (row.validation_folds or ())],
            [row for row in records if row.fold == fold],
        )
        for fold in folds
    ]
