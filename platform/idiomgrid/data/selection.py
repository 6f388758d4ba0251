"""Applies a benchmark's data settings to checked rows: split, languages, held-out language and limit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic

from idiomgrid.data.languages import language_code
from idiomgrid.data.records import R, SplitName
from idiomgrid.data.splits import divide
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data


@dataclass(frozen=True)
class Placed(Generic[R]):
    record: R
    group: str
    """Rows of one group are never parted."""
    stratum: str
    """Each stratum is split in the same proportions."""
    split: SplitName | None


def split_rows(rows: Sequence[Placed[R]], names: Sequence[SplitName], settings: Data) -> list[Placed[R]]:
    """Divides the rows among the named splits. A held-out language is the whole of the test split."""
    held_out = settings.held_out_language is not None
    shares = {name: getattr(settings.split, name) for name in names if not (held_out and name == "test")}
    if not any(shares.values()):
        raise InputError(f"data.split: give a share above 0 to one of {', '.join(shares)}")
    parts = divide([row.group for row in rows], [row.stratum for row in rows], shares, settings.split.seed)
    return [replace(row, split=part) for row, part in zip(rows, parts, strict=True)]


def select(rows: Sequence[Placed[R]], settings: Data, warnings: list[str]) -> list[R]:
    """Narrows rows that are already split, so that narrowing never moves a row from one split to another."""
    present = sorted({row.record.language for row in rows})
    held_out = None
    if settings.held_out_language is not None:
        held_out = _language("held_out_language", settings.held_out_language, present)
    if settings.languages is not None:
        kept = {_language("languages", name, present) for name in settings.languages} | {held_out}
        rows = [row for row in rows if row.record.language in kept]
        if not rows:
            raise InputError("data.languages: names no language; leave it out to keep them all")
    if held_out is not None:
        rows = _hold_out(rows, held_out, warnings)
    if settings.limit is not None and settings.limit < len(rows):
        shares = {True: settings.limit, False: len(rows) - settings.limit}
        strata = [f"{row.split} {row.stratum}" for row in rows]
        chosen = divide([f"{row.split} {row.group}" for row in rows], strata, shares, settings.split.seed)
        rows = [row for row, keep in zip(rows, chosen, strict=True) if keep]
    return [row.record.model_copy(update={"split": row.split}) for row in rows]


def _language(setting: str, name: str, present: Sequence[str]) -> str:
    try:
        code = language_code(name)
    except InputError as error:
        raise InputError(f"data.{setting}: {error}") from error
    if code not in present:
        raise InputError(f"data.{setting}: the data has no rows in {name!r}, only in {', '.join(present)}")
    return code


def _hold_out(rows: Sequence[Placed[R]], language: str, warnings: list[str]) -> list[Placed[R]]:
    tested = {row.group for row in rows if row.record.language == language}
    kept = [
        replace(row, split="test") if row.record.language == language else row
        for row in rows
        if row.record.language == language or (row.split != "test" and row.group not in tested)
    ]
    if all(row.record.language == language for row in kept):
        raise InputError(f"data.held_out_language: no rows in another language than {language!r} are left to train on")
    if left_out := len(rows) - len(kept):
        warnings.append(
            f"{left_out} rows in other languages are left out: they are test rows, or repeat an idiom of {language!r}"
        )
    return kept
