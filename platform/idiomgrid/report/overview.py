"""Systems across the test sets of a suite: a mean for each group of sets, and tests between those means."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from idiomgrid.engine.scoring import significance
from idiomgrid.engine.scoring.significance import Interval
from idiomgrid.report.board import Board
from idiomgrid.report.comparisons import Comparison, over_seeds, tested
from idiomgrid.report.editions import Edition, System, editions_of, line_ups
from idiomgrid.report.identity import grouped
from idiomgrid.report.pairs import row_families
from idiomgrid.report.rows import Row, paired_totals
from idiomgrid.store.cells import CellRecord


@dataclass(frozen=True, eq=False)
class Mean:
    """One system's mean over a group of sets, each scaled from its floor (0) to the best possible score (1)."""

    system: System
    rows: list[Row]
    value: float
    bounds: Interval | None
    floor: float
    """Above 0 where a baseline that asks this system's model does better than the sets' own floors."""
    comparable: bool

    @property
    def names(self) -> tuple[str, str]:
        return self.rows[0].names

    @property
    def above_floor(self) -> bool:
        return self.bounds is not None and self.bounds[0] > self.floor + 1e-9


@dataclass(eq=False)
class Group:
    name: str
    sets: list[Edition]
    unfinished: bool = False
    """Some of its cells have no score yet, so its means may change."""
    has_every_set: bool = True
    """False where only some of its sets were sampled, which gives no mean."""

    @cached_property
    def scaled(self) -> list[Edition]:
        """The sets that count in the mean. Conditions on the same items count once."""
        return [same[0] for same in grouped((one for one in self.sets if one.unit), lambda one: one.result.items_key)]

    @cached_property
    def means(self) -> dict[System, Mean]:
        """Of the systems that have a score on every set, best first, and last those that were scored in another way."""
        systems = self.scaled[0].rows if self.scaled and self.has_every_set else {}
        found = sorted(filter(None, map(self._mean_of, systems)), key=lambda mean: (not mean.comparable, -mean.value))
        return {mean.system: mean for mean in found}

    def _mean_of(self, system: System) -> Mean | None:
        estimates, floors = [], []
        for one in self.scaled:
            score = one.score(system)
            if score is None:
                return None
            estimates.append(one.scaled(score.value, score.bounds))
            floors.append(max(one.scaled(score.floor.value, None)[0], 0) if score.floor else 0)
        rows = [one.rows[system].row for one in self.scaled]
        comparable = all(one.rows[system].board is one.board for one in self.scaled)
        return Mean(system, rows, *_mean(estimates), fmean(floors), comparable)

    @cached_property
    def comparisons(self) -> list[Comparison[Mean]]:
        """Those of the best mean first."""
        rivals = sorted((one for one in self.means.values() if one.comparable), key=lambda one: one.rows[0].first_run)
        found = tested(row_families(rivals, lambda mean: mean.value), self._test)
        return sorted(found, key=lambda test: (-test.first.value, -test.second.value))

    def _test(self, first: Mean, second: Mean) -> Comparison[Mean] | None:
        if first.value < second.value:
            first, second = second, first
        gaps, swapped, groups = [], [], 0
        for one, *rows in zip(self.scaled, first.rows, second.rows, strict=True):
            totals = paired_totals(one.key, *rows)
            if totals is None or one.unit is None:
                return None
            swapped.append(significance.swapped_gaps(one.metric, *totals).divided(one.unit))
            gap = significance.pooled(one.metric, totals[0]) - significance.pooled(one.metric, totals[1])
            gaps.append(one.scaled(gap, significance.difference_interval(one.metric, *totals), gap=True))
            groups += totals[0].shape[1]
        gap, bounds = _mean(gaps)
        p = significance.stratified_test(swapped)
        bounds, differs = significance.reconciled(bounds, 0, p)
        seeds = self._over_seeds(first), self._over_seeds(second)
        return Comparison(first, second, gap, bounds, differs, groups, p, seeds, first.above_floor)

    def _over_seeds(self, mean: Mean) -> list[float]:
        """The mean over the sets for each seed that all of them have."""
        by_set = []
        for one, row in zip(self.scaled, mean.rows, strict=True):
            by_set.append([one.scaled(value, None)[0] for value in over_seeds(row, one.key)])
        return [fmean(values) for values in zip(*by_set, strict=False)]


def _mean(estimates: Sequence[tuple[float, Interval | None]]) -> tuple[float, Interval | None]:
    values, bounds = zip(*estimates, strict=True)
    total = significance.sum_interval(values, bounds)
    return fmean(values), total and (total[0] / len(values), total[1] / len(values))


@dataclass(eq=False)
class Overview:
    name: str
    sets: list[Edition]
    line_up: str = ""
    """Empty for a suite's main overview. Another says what it shows instead, such as samples."""
    unfinished: list[CellRecord] = field(default_factory=list)
    left_out: list[Edition] = field(default_factory=list)
    """The main overview's sets of which this one has no edition."""

    @property
    def title(self) -> str:
        return f"{self.name} ({self.line_up})" if self.line_up else self.name

    @cached_property
    def groups(self) -> list[Group]:
        rest = "other sets" if any(_group_name(one.result.record) for one in self.sets) else "all sets"
        unfinished = set(map(_group_name, self.unfinished))
        incomplete = {_group_name(one.result.record) for one in self.left_out}
        found = []
        for same in grouped(self.sets, lambda one: _group_name(one.result.record)):
            name = _group_name(same[0].result.record)
            found.append(Group(name or rest, same, name in unfinished, name not in incomplete))
        return found

    @cached_property
    def labels(self) -> dict[System, str]:
        """As much of each system's names as tells it from the others."""
        systems = list(dict.fromkeys(system for one in self.sets for system in one.rows))
        if len({system.variant for system in systems}) == 1:
            return {system: system.model for system in systems}
        if len({system.model for system in systems}) == 1:
            return {system: system.variant for system in systems}
        return {system: " ".join(system) for system in systems}

    @cached_property
    def awaited(self) -> set[tuple[str, System]]:
        """Each benchmark and system that has a cell without a score."""
        return {(cell.benchmark, System(cell.model, cell.variant)) for cell in self.unfinished}


def _group_name(record: CellRecord) -> str | None:
    return record.data.group if record.data else None


def _suite(record: CellRecord) -> str:
    return record.benchmark.partition("/")[0] if "/" in record.benchmark else f"/{record.task}"


def overviews(boards: Sequence[Board], unfinished: Sequence[CellRecord] = ()) -> Iterator[Overview]:
    """Of each benchmark whose conditions are different test sets, and of plain benchmarks that share a task.

    Each has a main overview, of every set's fullest edition. Samples and older items follow in overviews of their own.
    """
    records = {row.record.benchmark: row.record for board in boards for row in board.rows}
    for suite in grouped(records.values(), _suite):
        name = _suite(suite[0])
        main, *others = line_ups(editions_of([record.benchmark for record in suite], boards))
        if len({one.result.items_key for one in main.editions}) < 2:
            continue
        for editions, line_up in (main, *others):
            shown = {one.benchmark for one in editions}
            data = {(row.record.benchmark, row.record.data_hash) for one in editions for row, _ in one.rows.values()}
            cells = []
            for cell in unfinished:
                items_are_here = (cell.benchmark, cell.data_hash) in data
                set_is_new = _suite(cell) == name and cell.benchmark not in records
                is_sample = bool(cell.data and cell.data.sampled_from)
                replaces_a_sample = cell.benchmark in shown and not line_up and not is_sample
                if items_are_here or set_is_new or replaces_a_sample:
                    cells.append(cell)
            left_out = [one for one in main.editions if one.benchmark not in shown]
            yield Overview(name.strip("/"), editions, line_up, cells, left_out)
