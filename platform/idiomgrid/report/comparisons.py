"""Whether two rows of a board really differ."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from cachetools import LRUCache, cached

from idiomgrid.engine.scoring import significance
from idiomgrid.engine.scoring.significance import ALPHA, pooled
from idiomgrid.report.board import Board
from idiomgrid.report.pairs import Family, family_of, row_families
from idiomgrid.report.rows import Row, merit, paired_totals

T = TypeVar("T")

FEW_GROUPS = 30

CONCLUSIONS = {
    "better": "The difference holds over items, and over seeds where they matter.",
    "better, seeds untested": "It holds over items, but a row that depends on its seed was run with only one.",
    "within seed spread": "It holds over items, but other seeds move the scores as much.",
    "not above the floor": "It holds over items, but the row ahead is not shown to beat its floor.",
    "too few items to tell": "The test set is too small to show a difference of this size.",
    "no difference shown": "None was found. The interval says how large one could still be.",
}


@dataclass(frozen=True)
class Comparison(Generic[T]):
    """Of two rows, or of two means over test sets."""

    first: T
    """The one that is ahead."""
    second: T
    difference: float
    """First less second, on the items that both have a score for."""
    bounds: tuple[float, float] | None
    excludes_zero: bool
    groups: int
    p: float
    seeds: tuple[Sequence[float], Sequence[float]]
    """Each row's scores, as `over_seeds` gives them."""
    above_floor: bool | None
    p_holm: float = 1.0
    family: int = 1

    @property
    def p_welch(self) -> float | None:
        return significance.welch(*self.seeds)

    @property
    def seeds_tested(self) -> bool:
        return min(map(len, self.seeds)) > 1

    @property
    def is_win(self) -> bool:
        return self.conclusion.startswith("better")

    @property
    def conclusion(self) -> str:
        if self.p_holm < ALPHA and not self.excludes_zero:
            return "too few items to tell"
        if self.p_holm >= ALPHA:
            few = self.groups < FEW_GROUPS or significance.smallest_p(self.groups) * self.family >= ALPHA
            return "too few items to tell" if few else "no difference shown"
        if self.p_welch is not None and self.p_welch >= ALPHA:
            return "within seed spread"
        if self.above_floor is False:
            return "not above the floor"
        return "better" if self.seeds_tested else "better, seeds untested"


@cached(LRUCache(64))
def compare(board: Board, key: str) -> list[Comparison[Row]]:
    """The tests between a board's rows in one metric, those of the best row first."""
    merits = rivals(board, key)
    found = tested(row_families(list(merits), merits.__getitem__), lambda one, other: _test(key, one, other))
    return sorted(found, key=lambda test: (-merits[test.first], abs(test.difference)))


def rivals(board: Board, key: str) -> dict[Row, float]:
    """The rows that may be compared in this metric, each with a number that is larger for a better score."""
    scores = board.ranked_scores(key)
    return {row: merit(board.metrics[key], score.value) for row, score in scores.items() if score.reliable}


def compare_parts(board: Board, key: str, by: str) -> dict[Row, list[Comparison[str]]]:
    """For each row, the tests between its scores on the parts, such as Bengali against English."""
    parts = board.parts(by)
    found = {}
    for place, row in enumerate(board.rows):
        if key in row.scores and row.scores[key].ranked and row.scores[key].reliable:
            own = {name: part.rows[place] for name, part in parts.items() if key in part.rows[place].scores}
            found[row] = _between_parts(key, row, own)
    return found


def _between_parts(key: str, row: Row, parts: dict[str, Row]) -> list[Comparison[str]]:
    metric, statistics = row.description(key), row.statistics(key)
    merits = {name: merit(metric, part.scores[key].value) for name, part in parts.items()}

    def test(first: str, second: str) -> Comparison[str] | None:
        if merits[first] < merits[second]:
            first, second = second, first
        ours, theirs = parts[first], parts[second]
        assert statistics is not None and ours.places is not None and theirs.places is not None
        found = significance.between_parts(metric, statistics, row.groups, ours.places, theirs.places)
        if found is None:
            return None
        bounds, differs = significance.reconciled(found.bounds, 0, found.p)
        # Each seed has a score on both parts, so the seeds' gaps are tested against none.
        gaps = [one - other for one, other in zip(over_seeds(ours, key), over_seeds(theirs, key), strict=False)]
        return Comparison(first, second, found.gap, bounds, differs, found.groups, found.p, (gaps, (0, 0)), None)

    tests = tested([family_of(list(parts), merits.__getitem__)], test)
    return sorted(tests, key=lambda one: (-merits[one.first], -merits[one.second]))


def tested(families: Iterable[Family[T]], test: Callable[[T, T], Comparison[T] | None]) -> list[Comparison[T]]:
    """Tests the pairs of each family, with Holm's correction within it."""
    found = []
    for family in families:
        tests = list(filter(None, (test(*pair) for pair in family.pairs)))
        adjusted = significance.holm([one.p for one in tests], family.size)
        found += [replace(one, p_holm=p, family=family.size) for one, p in zip(tests, adjusted, strict=True)]
    return found


def by_first(tests: Iterable[Comparison[T]]) -> dict[T, list[Comparison[T]]]:
    """The tests in which each is ahead."""
    found = defaultdict(list)
    for test in tests:
        found[test.first].append(test)
    return found


def _test(key: str, first: Row, second: Row) -> Comparison[Row] | None:
    metric = first.description(key)
    totals = paired_totals(key, first, second)
    if totals is None:
        return None
    ours, theirs = totals
    if merit(metric, pooled(metric, ours)) < merit(metric, pooled(metric, theirs)):
        first, second, ours, theirs = second, first, theirs, ours
    gap, p = pooled(metric, ours) - pooled(metric, theirs), significance.paired_test(metric, ours, theirs)
    bounds, differs = significance.reconciled(significance.difference_interval(metric, ours, theirs), 0, p)
    seeds = over_seeds(first, key), over_seeds(second, key)
    return Comparison(first, second, gap, bounds, differs, ours.shape[1], p, seeds, first.scores[key].above_floor)


def over_seeds(row: Row, key: str) -> tuple[float, ...]:
    """A row that no seed changes would give its one score again."""
    scores = row.scores[key].by_seed
    return scores * 2 if len(scores) == 1 and len(row.results) == 1 and not row.seeded else scores
