"""The one rule of identity, for reports, MLflow, sweeps, ratings and DataFrames alike.

A row is the cells that differ in seed alone. Rows share a board when they were scored on the same items against the
same gold. Where a file lies, and which metrics were computed, is no part of either.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from cachetools import cached

from idiomgrid.report.results import Result
from idiomgrid.spec.base import digest
from idiomgrid.store.cells import CellRecord

T = TypeVar("T")
LONGEST_VALUE = 32

_RELEASED_SCORING = ("metrics", "split", "notes", "bertscore", "clip", "judges", "which")
"""The settings of scoring, which the first release's records mix with those of the model."""
_OF_THE_MODEL = ("backbone", "encoder", "encoding", "encodings", "endpoint", "predictions", "digest")
"""The settings that a model's name stands for."""
_HASH = re.compile(r"[0-9a-f]{8,}")


@dataclass(frozen=True)
class Identity:
    row: str
    """Shared by the cells that differ in nothing but their seed."""
    items: str
    """Shared by the cells that were scored on the same items against the same gold."""
    made_with: Mapping[str, Any]
    """All that decides the predictions but the seed, by dotted name: settings, weights, versions of steps, data."""
    seeded: bool
    """Whether another seed could give other predictions."""


@cached(WeakKeyDictionary(), key=lambda result: result)
def identify(result: Result) -> Identity:
    record = result.record
    items = digest([record.task, result.summary.split, result.gold_digest])
    made = made_with(record)
    # A recipe that is lost may have had a seed.
    settings = [recipe.get("settings", {"seed": None}) for recipe in result.recipes.values()]
    seeded = any(_is_seed(name) for entry in settings for name, _ in _flatten(entry))
    return Identity(digest([record.benchmark, record.model, record.variant, made, items]), items, made, seeded)


def cell_identity(record: CellRecord) -> str:
    """Of one seed of a row, however often it was scored. Known before it is."""
    return digest([record.benchmark, record.model, record.variant, made_with(record), record.seed])


def made_with(record: CellRecord) -> dict[str, Any]:
    values: dict[str, list[Any]] = {}
    for name, value in _settings(record):
        seen = values.setdefault(name.removeprefix("architecture."), [])
        seen += [] if value in seen else [value]
    # Where steps give one name several values, as folds do, the values are listed.
    found = {name: seen[0] if len(seen) == 1 else seen for name, seen in values.items() if not _is_seed(name)}
    return found | {"data": record.data_hash[:8]}


def differences(results: Sequence[Result]) -> list[dict[str, Any]]:
    """For each cell, what sets it apart from the others, less what a model's or a variant's name says already."""
    cells = [(result, identify(result).made_with) for result in results]
    found: list[dict[str, Any]] = [{} for _ in cells]
    for name in sorted({name for _, made in cells for name in made}):
        if all(made.get(name) == cells[0][1].get(name) for _, made in cells):
            continue
        for shown, (result, made) in zip(found, cells, strict=True):
            if any(_tells_apart(name, result, made, *other) for other in cells):
                shown[name] = made.get(name)
    return found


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


def _tells_apart(name: str, one: Result, ours: Mapping[str, Any], other: Result, theirs: Mapping[str, Any]) -> bool:
    if ours.get(name) == theirs.get(name):
        return False
    same_model, same_variant = one.record.model == other.record.model, one.record.variant == other.record.variant
    if not same_model and name.partition(".")[0] in _OF_THE_MODEL:
        return False
    if same_variant:
        return same_model or name in ours
    # Lists are of a method's own steps, and differ whenever methods do.
    if name == "variant" or name not in ours or any(isinstance(made.get(name), list) for made in (ours, theirs)):
        return False
    # A setting that the other row lacks counts if that row could have had it: `zero_shot` could have no epochs.
    group = name[: name.rfind(".") + 1]
    return name in theirs or (one.predictor == other.predictor and any(key.startswith(group) for key in theirs))


def _settings(record: CellRecord) -> Iterator[tuple[str, Any]]:
    for recipe in record.recipes.values():
        yield from _flatten(recipe["settings"])
        if recipe["version"] != 1:
            yield f"{recipe['name']} version", recipe["version"]
    for name, value in () if record.recipes else record.settings.items():
        if name == "prompt":  # The digests of the judges' prompts are listed with it.
            prompts = value if isinstance(value, list) else [value]
            yield from ((name, prompt) for prompt in prompts if not _HASH.fullmatch(prompt))
        elif name.partition(".")[0] not in _RELEASED_SCORING:
            yield name, value


def _flatten(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, entry in value.items():
            yield from _flatten(entry, f"{name}.{key}" if name else key)
    else:
        yield name, value


def _is_seed(name: str) -> bool:
    return name.rpartition(".")[2] == "seed"
