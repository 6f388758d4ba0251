"""How `--by` splits the items: by a column's values, or into quantiles where those are many numbers."""

import math
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

MOST_NUMBERS = 8
"""A column with more different numbers than this is cut into quartiles."""
QUARTILES = 4
_NO_NUMBER = ("na", "n/a", "nan", "null", "none", "-")
"""What files write for a missing number."""

Places = dict[str, np.ndarray]
"""Each part's name, to the places of its items."""


def column_and_count(by: str, columns: Container[str]) -> tuple[str, int | None]:
    """`length:10` asks for ten quantiles of `length`, unless a column has that very name."""
    column, _, count = by.rpartition(":")
    if by not in columns and column and count.isdecimal():
        return column, int(count)
    return by, None


def places_by_value(column: Sequence[Any]) -> Places:
    """An item counts under each value of a list, such as its labels, and under none if it has none."""
    places = defaultdict(list)
    for place, entry in enumerate(column):
        for value in dict.fromkeys(map(str, entry if isinstance(entry, list) else [entry])):
            if entry is not None and value:
                places[value].append(place)
    return {name: np.array(places[name]) for name in sorted(places)}


def numbers_of(parts: Mapping[str, np.ndarray]) -> dict[str, float]:
    """The parts' values as numbers, in rising order. Empty if one is neither a number nor a missing one."""
    try:
        numbers = {name: float(name) for name in parts if name.lower() not in _NO_NUMBER}
    except ValueError:
        return {}
    return (
        dict(sorted(numbers.items(), key=lambda entry: entry[1])) if all(map(math.isfinite, numbers.values())) else {}
    )


def in_quantiles(parts: Places, count: int | None) -> Places:
    """Joins the parts of a numeric column into `count` ranges with about as many items each.

    Equal values stay together. The parts of any other column stay as they are.
    """
    numbers = numbers_of(parts)
    others = {name: places for name, places in parts.items() if name not in numbers}
    if len(numbers) <= (count or MOST_NUMBERS):
        return {name: parts[name] for name in numbers} | others
    sizes = np.array([len(parts[name]) for name in numbers])
    middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
    ranges = defaultdict(list)
    for name, middle in zip(numbers, middles, strict=True):
        ranges[int(middle * (count or QUARTILES))].append(name)
    # Enough digits to tell the ends of neighbouring ranges apart.
    ends = {numbers[names[end]] for names in ranges.values() for end in (0, -1)}
    digits = next(digits for digits in range(3, 18) if len({_short(end, digits) for end in ends}) == len(ends))
    found = {}
    for names in ranges.values():
        label = " to ".join(dict.fromkeys(_short(numbers[names[end]], digits) for end in (0, -1)))
        found[label] = np.unique(np.concatenate([parts[name] for name in names]))
    return found | others


def _short(number: float, digits: int) -> str:
    return (
        f"{number:.0f}"
        if number.is_integer()
        else np.format_float_positional(number, digits, fractional=False, trim="-")
    )
