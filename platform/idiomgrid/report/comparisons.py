"""Whether two rows of a board really differ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from idiomgrid.metrics.registry import METRICS
from idiomgrid.metrics.significance import ALPHA, holm, interval, paired_test, pooled, smallest_p, welch
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.rows import Row, grouped

MOST_ROWS_IN_PAIRS = 8
"""More rows than this are each compared with the one that ran first, since their pairs grow too fast."""
FEW_GROUPS = 30


@dataclass(frozen=True)
class Comparison:
    first: Row
    second: Row
    difference: float
    """First less second, on the items that both have a score for. Never negative."""
    low: float | None
    high: float | None
    groups: int
    p: float
    p_welch: float | None
    p_holm: float = 1.0
    family: int = 1

    @property
    def differs(self) -> bool:
        return self.p_holm < ALPHA and (self.p_welch is None or self.p_welch < ALPHA)

    @property
    def verdict(self) -> str:
        if self.differs:
            return "better" if self.p_welch is not None else "better, seeds untested"
        if self.p_holm < ALPHA:
            return "within seed spread"
        if self.groups < FEW_GROUPS or smallest_p(self.groups) * self.family >= ALPHA:
            return "too few items to tell"
        return "no difference shown"


def compare(board: Board, key: str) -> list[Comparison]:
    """Holm's correction is within each family: one model's variants, or the comparisons between models."""
    rows = [row for row in board.rows if (score := row.scores.get(key)) and score.ranked and score.reliable]
    found = []
    for pairs in _families(rows):
        tests = [test for pair in pairs if (test := _test(key, *pair))]
        adjusted = holm([test.p for test in tests])
        found += [replace(test, p_holm=p, family=len(tests)) for test, p in zip(tests, adjusted, strict=True)]
    return sorted(found, key=lambda test: (-test.first.scores[key].value, test.difference))


def _families(rows: Sequence[Row]) -> Iterator[list[tuple[Row, Row]]]:
    yield from map(_pairs, grouped(rows, lambda row: row.record.model))
    for rivals in [rows] if len(rows) <= MOST_ROWS_IN_PAIRS else grouped(rows, lambda row: row.record.variant):
        yield [(one, other) for one, other in _pairs(rivals) if one.record.model != other.record.model]


def _pairs(rows: Sequence[Row]) -> list[tuple[Row, Row]]:
    return list(combinations(rows, 2)) if len(rows) <= MOST_ROWS_IN_PAIRS else [(rows[0], row) for row in rows[1:]]


def _test(key: str, first: Row, second: Row) -> Comparison | None:
    metric, statistics = METRICS[key], [first.statistics[key], second.statistics[key]]
    first_has, second_has = (array[..., -1].any(2).all(0) for array in statistics)
    if not (shared := np.asarray(first_has & second_has)).any():
        return None
    ours, theirs = (first.totals(array, shared) for array in statistics)
    if pooled(metric, ours) < pooled(metric, theirs):
        first, second, ours, theirs = second, first, theirs, ours
    low, high = interval(metric, ours, theirs) or (None, None)
    return Comparison(
        first=first,
        second=second,
        difference=float(pooled(metric, ours) - pooled(metric, theirs)),
        low=low,
        high=high,
        groups=ours.shape[1],
        p=paired_test(metric, ours, theirs),
        p_welch=welch(first.scores[key].by_seed, second.scores[key].by_seed),
    )
