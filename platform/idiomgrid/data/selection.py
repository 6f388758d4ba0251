"""Applies a benchmark's data settings to checked records: split or folds, languages, held-out language and limit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Generic, get_args

from idiomgrid.data.duplicates import with_near_duplicates
from idiomgrid.data.languages import language_code
from idiomgrid.data.records import R, Record, SplitName
from idiomgrid.data.splits import divide, grouped_folds, spread
from idiomgrid.errors import InputError, suggest
from idiomgrid.spec.data import Data, Split


@dataclass(frozen=True)
class GroupedRow(Generic[R]):
    record: R
    group: str
    """Rows of one group are never parted."""

    def updated(self, **fields: Any) -> "GroupedRow[R]":
        return replace(self, record=self.record.model_copy(update=fields))


def split_records(records: Sequence[R], settings: Data, warnings: list[str], *, add_splits: bool = True) -> list[R]:
    """Splits records, which have ids, and narrows them as the settings say. All have a split of their own, or none.

    Their own validation and test rows stay. With `add_splits`, a split that they lack comes out of the train rows.
    """
    has_own = any(record.split for record in records)
    lacking = _lacking(records, settings) if (add_splits or not has_own) and not settings.cross_validation else []
    if has_own and not settings.cross_validation:
        _check_shares(records, settings, lacking)
    groups = Record.groups(records)
    if settings.split_version != 1 and (lacking or settings.cross_validation):
        groups = with_near_duplicates(records, groups)
    rows = [GroupedRow(record, group) for record, group in zip(records, groups, strict=True)]
    if settings.cross_validation:
        rows = _with_folds(rows, settings.cross_validation, settings, warnings)
    elif add_splits or not has_own:
        rows = _with_splits(rows, lacking, settings, warnings)
    if not (settings.files and settings.limit):
        return select(rows, settings, warnings)
    # Each split has the limit to itself, so that it means the same for a set with train rows and one without.
    kept = select(rows, settings.model_copy(update={"limit": None}), warnings)
    parts = [[record for record in kept if record.split == name] for name in get_args(SplitName)]
    return [one for part in parts for one in _sample(list(map(GroupedRow, part, Record.groups(part))), settings)]


def seeded_splits(given: Sequence[R], split: Sequence[R], settings: Data) -> frozenset[str | None]:
    """The splits that are a share of our choosing, from the records before and after `split_records`."""
    own = {record.split for record in given} | ({"test"} if settings.held_out_language else set())
    made = {record.split for record in split}
    return frozenset(made - own if len(made) > 1 else ())


def _lacking(records: Sequence[R], settings: Data) -> list[SplitName]:
    """The splits to take out of the train rows."""
    given = {record.split for record in records} | ({"test"} if settings.held_out_language else set())
    held_back: tuple[SplitName, ...] = ("test", "validation")
    return [
        name for name in held_back if name not in given and getattr(settings.split, name) and given & {None, "train"}
    ]


def _check_shares(records: Sequence[R], settings: Data, lacking: Sequence[str]) -> None:
    """Neither a share nor a seed can move rows that the data places itself."""
    if settings.split.seed and not (lacking or settings.limit):
        raise InputError("data.split.seed: has no effect, as the data has a split of its own")
    shares = settings.split.model_dump(exclude={"seed"})
    for name in ("validation", "test"):
        actual = sum(record.split == name for record in records) / len(records)
        # A set that is only trained on asks for no test rows, and loses nothing by having some.
        changed = shares[name] != getattr(Split(), name) and (name, shares[name]) != ("test", 0)
        if changed and name not in lacking and abs(actual * sum(shares.values()) - shares[name]) > 0.05:
            raise InputError(
                f"data.split.{name} is {shares[name]:g}, but the data has a split of its own, with {actual:.0%} of its "
                f"rows in {name}; remove that split, or the setting (--set 'data.split={{}}')"
            )


def _divided(
    rows: Sequence[GroupedRow[R]], names: Sequence[SplitName], settings: Data, seed: object
) -> list[SplitName]:
    shares = {name: getattr(settings.split, name) for name in names}
    if not any(shares.values()):
        raise InputError(f"data.split: give a share above 0 to one of {', '.join(shares)}")
    return divide([row.group for row in rows], [row.record.stratum for row in rows], shares, seed)


def _with_splits(
    rows: Sequence[GroupedRow[R]], lacking: list[SplitName], settings: Data, warnings: list[str]
) -> list[GroupedRow[R]]:
    trained = {link for row in rows if row.record.split == "train" for link in row.record.links}
    leaked = sum(row.record.split == "test" and not trained.isdisjoint(row.record.links) for row in rows)
    if leaked:
        warnings.append(
            f"{leaked} test rows are linked to train rows by a sentence, idiom or picture, in the files' own split"
        )
    if trained and lacking:
        warnings.append(f"the files have no {' or '.join(lacking)} rows, so these are a seeded share of the train rows")
    pool = [row for row in rows if row.record.split in (None, "train")]
    parts = iter(_divided(pool, ["train", *lacking], settings, settings.split.seed) if pool else [])
    return [row.updated(split=next(parts)) if row.record.split in (None, "train") else row for row in rows]


def _with_folds(rows: Sequence[GroupedRow[R]], count: int, settings: Data, warnings: list[str]) -> list[GroupedRow[R]]:
    if any(row.record.split for row in rows):
        warnings.append("data.cross_validation sets the data's own split aside: scores are not on its test set")
    seed = settings.split.seed
    folds = grouped_folds([row.group for row in rows], count, seed, [row.record.stratum for row in rows])
    validates = defaultdict(list)
    for fold in range(count):
        others = [at for at in range(len(rows)) if folds[at] != fold]
        parts = _divided([rows[at] for at in others], ["train", "validation"], settings, (seed, fold))
        for at, part in zip(others, parts, strict=True):
            if part == "validation":
                validates[at].append(fold)
    return [
        row.updated(split="test", fold=folds[at], validation_folds=tuple(validates[at])) for at, row in enumerate(rows)
    ]


def select(rows: Sequence[GroupedRow[R]], settings: Data, warnings: list[str]) -> list[R]:
    """Narrows rows that are already split, so that narrowing never moves a row to another split or fold."""
    present = sorted({row.record.language for row in rows})
    held_out = None
    if settings.cross_validation and settings.held_out_language is not None:
        raise InputError("data.cross_validation and data.held_out_language each choose the test rows; set only one")
    if settings.held_out_language is not None:
        held_out = _language("held_out_language", settings.held_out_language, present)
    if settings.languages is not None:
        kept = {_language("languages", name, present) for name in settings.languages} | {held_out}
        rows = [row for row in rows if row.record.language in kept]
        if not rows:
            raise InputError("data.languages: names no language; leave it out to keep them all")
    if settings.subset is not None:
        subsets = {row.record.columns.get("subset", "") for row in rows} - {""}
        if settings.subset not in subsets:
            advice = suggest(settings.subset, subsets) if subsets else "the data has no column 'subset'"
            raise InputError(f"data.subset: no row is in {settings.subset!r}; {advice}")
        rows = [row for row in rows if row.record.columns.get("subset") == settings.subset]
    if held_out is not None:
        rows = _hold_out(rows, held_out, warnings)
    return _sample(rows, settings)


def _sample(rows: Sequence[GroupedRow[R]], settings: Data) -> list[R]:
    records, size = [row.record for row in rows], settings.limit
    if size is None:
        return records
    seed = settings.split.seed
    if size >= len(rows):
        return records
    parts = [record.split if record.fold is None else record.fold for record in records]
    strata = [f"{part} {record.stratum}" for part, record in zip(parts, records, strict=True)]
    groups = [f"{part} {row.group}" for part, row in zip(parts, rows, strict=True)]
    if settings.split_version == 1:
        chosen = divide(groups, strata, {True: size, False: len(rows) - size}, seed)
    else:
        chosen = spread([record.sample_key for record in records], groups, strata, size, seed)
    return list(compress(records, chosen))


def _language(setting: str, name: str, present: Sequence[str]) -> str:
    code = language_code(name, f"data.{setting}")
    if code not in present:
        raise InputError(f"data.{setting}: the data has no rows in {name!r}, only in {', '.join(present)}")
    return code


def _hold_out(rows: Sequence[GroupedRow[R]], language: str, warnings: list[str]) -> list[GroupedRow[R]]:
    tested = {row.group for row in rows if row.record.language == language}
    kept = [
        row.updated(split="test") if row.record.language == language else row
        for row in rows
        if row.record.language == language or (row.record.split != "test" and row.group not in tested)
    ]
    if all(row.record.language == language for row in kept):
        raise InputError(f"data.held_out_language: no rows in another language than {language!r} are left to train on")
    left_out = len(rows) - len(kept)
    if left_out:
        warnings.append(
            f"{left_out} rows in other languages are left out: they are test rows, or repeat an idiom of {language!r}"
        )
    return kept
