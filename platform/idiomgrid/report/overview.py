"""Systems across the test sets of a suite: a mean for each group of sets, and tests between those means."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from idiomgrid.report.comparisons import Comparison, corrected, over_seeds
from idiomgrid.report.identity import grouped
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.rows import Row, Score, merit, paired_totals
from idiomgrid.scoring import significance
from idiomgrid.scoring.significance import Interval

System = tuple[str, str]
"""Model and variant."""


def system_of(row: Row) -> System:
    return row.record.model, row.variant


class TestSet:
    """A benchmark or a condition, on the items that it was last run on."""

    def __init__(self, benchmark: str, boards: Sequence[Board]) -> None:
        rows = [(row, board) for board in boards for _, row in board.ranking if row.record.benchmark == benchmark]
        self.benchmark = benchmark
        self.result = max((row.results[0] for row, _ in rows), key=lambda result: result.last_run)
        rows = [(row, board) for row, board in rows if board.newest.items_key == self.result.items_key]
        by_board = sorted(grouped(rows, lambda entry: entry[1]), key=len, reverse=True)
        self.board = by_board[0][0][1]
        """The one with the most rows. Those of other boards were scored in another way."""
        self.key, self.metric = self.board.headline, self.board.metrics[self.board.headline]
        self.rows: dict[System, tuple[Row, Board]] = {}
        for row, board in (entry for same in by_board for entry in same):
            if board.headline in row.scores:
                self.rows.setdefault(system_of(row), (row, board))
        floors = {row.scores[board.headline].floor for row, board in self.rows.values() if board is self.board}
        self.floors = sorted({floor.value for floor in floors if floor}, key=lambda value: merit(self.metric, value))
        """Lowest first. A baseline that uses a row's own model may raise that row's."""

    @property
    def unit(self) -> float | None:
        """From the floor to the best possible score. None where either is lacking."""
        best = self.metric.range[self.metric.higher_is_better]
        return (best - self.floors[0] or None) if self.floors and best is not None else None

    def score(self, system: System) -> Score | None:
        row, board = self.rows.get(system, (None, self.board))
        score = row.scores[self.key] if row and board.headline == self.key else None
        return score if score and score.ranked and score.reliable else None

    def scaled(self, value: float, bounds: Interval | None, *, gap: bool = False) -> tuple[float, Interval | None]:
        """With 0 at the floor and 1 at the best possible score."""
        assert self.unit
        own, *ends = ((one - (0 if gap else self.floors[0])) / self.unit for one in (value, *(bounds or ())))
        return own, (min(ends), max(ends)) if ends else None


class Mean(NamedTuple):
    rows: list[Row]
    value: float
    bounds: Interval | None
    comparable: bool

    @property
    def above_floor(self) -> bool:
        return self.bounds is not None and self.bounds[0] > 0


@dataclass(eq=False)
class Group:
    name: str
    sets: list[TestSet]

    @cached_property
    def scaled(self) -> list[TestSet]:
        """The sets that count in the mean. Conditions on the same items count once."""
        return [same[0] for same in grouped((one for one in self.sets if one.unit), lambda one: one.result.items_key)]

    @cached_property
    def means(self) -> dict[System, Mean]:
        """Of the systems that have a score on every set, best first."""
        found = {}
        for system in self.scaled[0].rows if self.scaled else ():
            scores = [one.scaled(score.value, score.bounds) for one in self.scaled if (score := one.score(system))]
            if len(scores) == len(self.scaled):
                comparable = all(one.rows[system][1] is one.board for one in self.scaled)
                found[system] = Mean([one.rows[system][0] for one in self.scaled], *_mean(scores), comparable)
        return dict(sorted(found.items(), key=lambda entry: -entry[1].value))

    @cached_property
    def comparisons(self) -> list[Comparison]:
        rivals = [mean for mean in self.means.values() if mean.comparable]
        return corrected([test for pair in combinations(rivals, 2) if (test := self._test(*pair))])

    def _test(self, first: Mean, second: Mean) -> Comparison | None:
        gaps, swapped, groups = [], [], 0
        for one, *rows in zip(self.scaled, first.rows, second.rows, strict=True):
            if (totals := paired_totals(one.key, *rows)) is None or one.unit is None:
                return None
            swapped.append(significance.swapped_gaps(one.metric, *totals) / one.unit)
            gap = significance.pooled(one.metric, totals[0]) - significance.pooled(one.metric, totals[1])
            gaps.append(one.scaled(gap, significance.difference_interval(one.metric, *totals), gap=True))
            groups += totals[0].shape[1]
        (gap, bounds), p = _mean(gaps), significance.stratified_test(swapped)
        bounds, differs = significance.reconciled(bounds, 0, p)
        seeds = self._over_seeds(first), self._over_seeds(second)
        return Comparison(first.rows[0], second.rows[0], gap, bounds, differs, groups, p, seeds, first.above_floor)

    def _over_seeds(self, mean: Mean) -> list[float]:
        by_set = [
            [one.scaled(value, None)[0] for value in over_seeds(row, one.key)]
            for one, row in zip(self.scaled, mean.rows, strict=True)
        ]
        return [float(np.mean(values)) for values in zip(*by_set, strict=False)]


def _mean(estimates: Sequence[tuple[float, Interval | None]]) -> tuple[float, Interval | None]:
    values, bounds = zip(*estimates, strict=True)
    total = significance.sum_interval(values, bounds)
    return sum(values) / len(values), total and (total[0] / len(values), total[1] / len(values))


@dataclass(eq=False)
class Overview:
    name: str
    sets: list[TestSet]

    @cached_property
    def groups(self) -> list[Group]:
        names = {one: one.result.record.data.group if one.result.record.data else None for one in self.sets}
        rest = "other sets" if any(names.values()) else "all sets"
        return [Group(names[same[0]] or rest, same) for same in grouped(self.sets, names.__getitem__)]

    @cached_property
    def labels(self) -> dict[System, str]:
        """As much of each system's names as tells it from the others."""
        systems = list(dict.fromkeys(system for one in self.sets for system in one.rows))
        models, variants = ({system[at] for system in systems} for at in (0, 1))
        if len(variants) == 1:
            return {system: system[0] for system in systems}
        return {system: " ".join(system[len(models) == 1 :]) for system in systems}


def overviews(boards: Sequence[Board]) -> Iterator[Overview]:
    """Of each benchmark whose conditions are different test sets, and of plain benchmarks that share a task."""
    records = {row.record.benchmark: row.record for board in boards for row in board.rows}
    suites = {name: name.partition("/")[0] if "/" in name else f"/{record.task}" for name, record in records.items()}
    for names in grouped(records, suites.__getitem__):
        sets = [TestSet(name, boards) for name in names]
        if len({one.result.items_key for one in sets}) > 1:
            yield Overview(suites[names[0]].strip("/"), sets)
