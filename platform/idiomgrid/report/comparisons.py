"""Whether two rows of a board really differ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from cachetools import LRUCache, cached

from idiomgrid.report.identity import grouped
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.rows import Row, merit, paired_totals
from idiomgrid.scoring import significance
from idiomgrid.scoring.significance import ALPHA, pooled

MOST_ROWS_IN_PAIRS = 8
"""More rows than this are each compared with the one that ran first, since their pairs grow too fast."""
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
class Comparison:
    first: Row
    """The row that is ahead."""
    second: Row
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
def compare(board: Board, key: str) -> list[Comparison]:
    """Holm's correction is within each family: one model's variants, or the comparisons between models."""
    rows = [row for row in board.rows if (score := row.scores.get(key)) and score.ranked and score.reliable]
    found, metric = [], board.metrics[key]
    for pairs in _families(rows) if board.is_ranked else ():
        found += corrected([test for pair in pairs if (test := _test(key, *pair))])
    return sorted(found, key=lambda test: (-merit(metric, test.first.scores[key].value), abs(test.difference)))


def corrected(family: Sequence[Comparison]) -> list[Comparison]:
    adjusted = significance.holm([test.p for test in family])
    return [replace(test, p_holm=p, family=len(family)) for test, p in zip(family, adjusted, strict=True)]


def _families(rows: Sequence[Row]) -> Iterator[list[tuple[Row, Row]]]:
    yield from map(_pairs, grouped(rows, lambda row: row.record.model))
    for rivals in [rows] if len(rows) <= MOST_ROWS_IN_PAIRS else grouped(rows, lambda row: row.record.variant):
        yield [(one, other) for one, other in _pairs(rivals) if one.record.model != other.record.model]


def _pairs(rows: Sequence[Row]) -> list[tuple[Row, Row]]:
    return list(combinations(rows, 2)) if len(rows) <= MOST_ROWS_IN_PAIRS else [(rows[0], row) for row in rows[1:]]


def _test(key: str, first: Row, second: Row) -> Comparison | None:
    metric = first.description(key)
    if (totals := paired_totals(key, first, second)) is None:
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
