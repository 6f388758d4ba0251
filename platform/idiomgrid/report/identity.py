"""The one rule of identity, for reports, MLflow, sweeps, ratings and DataFrames alike.

A row is the cells that differ in seed alone. Rows share a board when they were scored on the same items against the
same gold. Where a file lies, and which metrics were computed, is no part of either.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from idiomgrid.spec.base import digest
from idiomgrid.spec.dotted import flatten, is_seed, joined
from idiomgrid.store import migrate
from idiomgrid.store.cells import CellRecord

T = TypeVar("T")
LONGEST_VALUE = 32

_HASH = re.compile(r"[0-9a-f]{8,}")


def cell_identity(record: CellRecord) -> str:
    """Of one seed of a row, however often it was scored. Known before it is."""
    return digest([record.benchmark, record.model, record.variant, made_with(record), record.seed])


def made_with(record: CellRecord) -> dict[str, Any]:
    """All that decides the predictions but the seed, by dotted name: settings, weights, versions of steps, data."""
    settings = joined([*_settings(record), *migrate.prediction_settings(record)])
    found = {name: value for name, value in settings.items() if not is_seed(name)}
    found = migrate.ranking_identity(record, found)
    return migrate.without_corrections(found) | {"data": record.data_hash[:8]}


def is_seeded(recipes: Mapping[str, Any]) -> bool:
    """Whether another seed could give other predictions. A recipe that is lost may have had one."""
    for recipe in recipes.values():
        if "settings" not in recipe or any(is_seed(name) for name, _ in flatten(recipe["settings"])):
            return True
    return False


def as_text(settings: Mapping[str, Any]) -> list[str]:
    """`name=value`, with long values cut in a way that keeps them apart."""

    def short(value: Any) -> str:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if _HASH.fullmatch(text):
            return text[:8]
        return text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE - 8]}... {digest(text)[:4]}"

    return [f"{name}={short(value)}" for name, value in settings.items()]


def grouped(entries: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """The entries that share a key, for each key in the order in which it first appears."""
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return list(groups.values())


def _settings(record: CellRecord) -> Iterator[tuple[str, Any]]:
    for step in record.recipes.values():
        yield from flatten(step["settings"])
        if step["version"] != 1:
            yield f"{step['name']} version", step["version"]
        for key in step.get("inputs", {}).values() if record.data and record.data.trained_on else ():
            if key in record.artifacts("data")[1:]:
                yield "data.train", key.partition("-")[2][:8]
