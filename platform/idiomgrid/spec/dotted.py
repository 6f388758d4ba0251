"""Nested settings by their dotted names, as `--set` and reports write them."""

from collections.abc import Iterable, Iterator
from typing import Any


def flatten(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting within `value`, with its dotted name below `name`."""
    if isinstance(value, dict):
        for key, entry in value.items():
            yield from flatten(entry, f"{name}.{key}" if name else key)
    else:
        yield name, value


def joined(settings: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """The dotted settings of several steps as one mapping, with those of `architecture` at the top.

    Where steps give one name several values, as folds do, the values are listed.
    """
    values: dict[str, list[Any]] = {}
    for name, value in settings:
        seen = values.setdefault(name.removeprefix("architecture."), [])
        if value not in seen:
            seen.append(value)
    return {name: seen[0] if len(seen) == 1 else seen for name, seen in values.items()}


def is_seed(name: str) -> bool:
    """Whether this dotted name is that of a seed."""
    return name.rpartition(".")[2] == "seed"
