"""Which pairs are tested, and how many Holm's correction covers.

Among many rows, the pairs that are tested grow in step with the rows. Some of them are picked by the scores, so the
correction still covers every pair that could have been.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from math import comb
from typing import Generic, Protocol, TypeVar

from idiomgrid.report.identity import grouped

MOST_IN_PAIRS = 8
"""Up to this many, every pair is tested."""


class Named(Protocol):
    @property
    def names(self) -> tuple[str, str]:
        """The model and the variant."""


T = TypeVar("T")
N = TypeVar("N", bound=Named)


@dataclass(frozen=True)
class Family(Generic[T]):
    pairs: list[tuple[T, T]]
    """Those that are tested."""
    size: int
    """How many pairs the correction covers."""


def family_of(entries: Sequence[T], merit: Callable[[T], float]) -> Family[T]:
    """Every pair of a few entries. Of many, each against the best, the next best, and the first of them."""
    pairs = list(combinations(entries, 2)) if len(entries) <= MOST_IN_PAIRS else _some_pairs(entries, merit)
    return Family(pairs, comb(len(entries), 2))


def row_families(rows: Sequence[N], merit: Callable[[N], float]) -> Iterator[Family[N]]:
    """One model's variants are a family, and so are the pairs of different models.

    Among many rows, one variant's models are a family of their own. `rows` are in the order in which they first ran.
    """
    by_model = grouped(rows, lambda row: row.names[0])
    for variants in by_model:
        yield family_of(variants, merit)
    across_models = comb(len(rows), 2) - _pairs_within(by_model)
    if len(rows) <= MOST_IN_PAIRS:
        yield Family(_of_different_models(family_of(rows, merit).pairs), across_models)
        return
    for models in grouped(rows, lambda row: row.names[1]):
        size = comb(len(models), 2) - _pairs_within(grouped(models, lambda row: row.names[0]))
        across_models -= size
        yield Family(_of_different_models(family_of(models, merit).pairs), size)
    others = [(one, other) for one, other in _some_pairs(rows, merit) if one.names[1] != other.names[1]]
    yield Family(_of_different_models(others), across_models)


def _some_pairs(entries: Sequence[T], merit: Callable[[T], float]) -> list[tuple[T, T]]:
    ranked = sorted(range(len(entries)), key=lambda place: -merit(entries[place]))
    wanted = [(anchor, place) for anchor in (ranked[0], 0) for place in ranked if place != anchor]
    places = sorted({(min(pair), max(pair)) for pair in (*wanted, *pairwise(ranked))})
    return [(entries[one], entries[other]) for one, other in places]


def _of_different_models(pairs: Sequence[tuple[N, N]]) -> list[tuple[N, N]]:
    return [(one, other) for one, other in pairs if one.names[0] != other.names[0]]


def _pairs_within(groups: Sequence[Sequence[object]]) -> int:
    return sum(comb(len(group), 2) for group in groups)
