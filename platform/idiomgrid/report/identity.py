"""The one rule of identity, for reports, MLflow, sweeps, ratings and DataFrames alike.

A row is the cells that differ in seed alone. Rows share a board when they were scored on the same items against the
same gold. Where a file lies, and which metrics were computed, is no part of either.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from idiomgrid.spec.base import digest
from idiomgrid.store import migrate
from idiomgrid.store.cells import CellRecord

T = TypeVar("T")
Values = Mapping[str, Any]
LONGEST_VALUE = 32

_OF_THE_MODEL = ("backbone", "encoder", "encoding", "encodings", "endpoint", "predictions", "digest")
"""The settings that a model's name stands for."""
_HASH = re.compile(r"[0-9a-f]{8,}")


def cell_identity(record: CellRecord) -> str:
    """Of one seed of a row, however often it was scored. Known before it is."""
    return digest([record.benchmark, record.model, record.variant, made_with(record), record.seed])


def made_with(record: CellRecord) -> dict[str, Any]:
    """All that decides the predictions but the seed, by dotted name: settings, weights, versions of steps, data."""
    values: dict[str, list[Any]] = {}
    for name, value in (*_settings(record), *migrate.prediction_settings(record)):
        seen = values.setdefault(name.removeprefix("architecture."), [])
        seen += [] if value in seen else [value]
    # Where steps give one name several values, as folds do, the values are listed.
    found = {name: seen[0] if len(seen) == 1 else seen for name, seen in values.items() if not _is_seed(name)}
    return found | {"data": record.data_hash[:8]}


def differences(records: Sequence[CellRecord]) -> list[dict[str, Any]]:
    """For each cell, what sets it apart from the others, less what a model's or a variant's name says already."""
    cells = [(record, made_with(record)) for record in records]
    names = {name for _, made in cells for name in made}
    varying = sorted(name for name in names if any(made.get(name) != cells[0][1].get(name) for _, made in cells))
    return [
        {name: cell[1].get(name) for name in varying if any(_tells_apart(name, *cell, *other) for other in cells)}
        for cell in cells
    ]


def is_seeded(recipes: Mapping[str, Any]) -> bool:
    """Whether another seed could give other predictions. A recipe that is lost may have had one."""
    return any(_is_seed(name) for one in recipes.values() for name, _ in _flatten(one.get("settings", {"seed": None})))


def as_text(settings: Mapping[str, Any]) -> list[str]:
    """`name=value`, with long values cut in a way that keeps them apart."""

    def short(value: Any) -> str:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if _HASH.fullmatch(text):
            return text[:8]
        return text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE - 8]}... {digest(text)[:4]}"

    return [f"{name}={short(value)}" for name, value in settings.items()]


def grouped(entries: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return list(groups.values())


def _tells_apart(name: str, one: CellRecord, ours: Values, other: CellRecord, theirs: Values) -> bool:
    if ours.get(name) == theirs.get(name):
        return False
    same_model, same_variant = one.model == other.model, one.variant == other.variant
    if not same_model and name.partition(".")[0] in _OF_THE_MODEL:
        return False
    if same_variant:
        return same_model or name in ours
    # Lists are of a method's own steps, and differ whenever methods do.
    if name == "variant" or name not in ours or any(isinstance(made.get(name), list) for made in (ours, theirs)):
        return False
    # A setting that the other row lacks counts if that row could have had it: `zero_shot` could have no epochs.
    group = name[: name.rfind(".") + 1]
    kinds = {cell.recipes.get(key, {}).get("name") for cell in (one, other) for key in cell.artifacts("predict")[:1]}
    if name in theirs:
        return True
    return len(kinds) == 1 and any(key.startswith(group) for key in theirs) and not _lacks_its_steps(name, one, other)


def _lacks_its_steps(name: str, one: CellRecord, other: CellRecord) -> bool:
    """Whether the other cell has none of the steps in which this one has the setting."""
    steps = {recipe["name"] for recipe in one.recipes.values() if name in recipe["settings"]}
    return bool(steps) and steps.isdisjoint(recipe["name"] for recipe in other.recipes.values())


def _settings(record: CellRecord) -> Iterator[tuple[str, Any]]:
    for recipe in record.recipes.values():
        yield from _flatten(recipe["settings"])
        if recipe["version"] != 1:
            yield f"{recipe['name']} version", recipe["version"]
        for key in recipe.get("inputs", {}).values() if record.data and record.data.trained_on else ():
            if key in record.artifacts("data")[1:]:
                yield "data.train", key.partition("-")[2][:8]


def _flatten(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, entry in value.items():
            yield from _flatten(entry, f"{name}.{key}" if name else key)
    else:
        yield name, value


def _is_seed(name: str) -> bool:
    return name.rpartition(".")[2] == "seed"
