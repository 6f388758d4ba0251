"""Boards: the rows that may be ranked together, since they share data, split, judges and metric signatures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from idiomgrid.metrics.registry import METRICS
from idiomgrid.report.results import MIN_COVERAGE, read_result, read_results
from idiomgrid.report.rows import Row, pool
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord

HEADLINES = ("top1", "accuracy", "rougeL")
"""A board is ordered by the first of these that it has."""


@dataclass(eq=False)
class Board:
    headline: str
    signatures: dict[str, str]
    rows: list[Row]
    """In the order in which they first ran."""

    @property
    def keys(self) -> list[str]:
        return [key for key in METRICS if key in self.signatures]

    @cached_property
    def benchmarks(self) -> list[str]:
        return list(dict.fromkeys(row.record.benchmark for row in self.rows))

    @cached_property
    def models(self) -> list[str]:
        return list(dict.fromkeys(row.record.model for row in self.rows))

    @property
    def groups(self) -> int:
        """How many independent items there are."""
        return len(set(self.rows[0].results[0].groups))

    @property
    def title(self) -> str:
        record, summary = self.rows[0].record, self.rows[0].summary
        names = ", ".join(self.benchmarks[:3]) + (", ..." if len(self.benchmarks) > 3 else "")
        return f"{names}: {summary.items} {summary.split} items (data {record.data_hash[:8]})"

    @cached_property
    def ranking(self) -> list[tuple[int | None, Row]]:
        """Best first; equal scores share a place, and a row without a rankable score has none."""
        values = {row: score.value for row in self.rows if (score := row.scores.get(self.headline)) and score.ranked}
        order = sorted(values, key=lambda row: -round(values[row], 12))
        places: dict[float, int] = {}
        ranked = [(places.setdefault(round(values[row], 12), place), row) for place, row in enumerate(order, 1)]
        return [*ranked, *((None, row) for row in self.rows if row not in values)]

    def label(self, row: Row) -> str:
        """As much of a row's names as this board needs."""
        benchmark = [row.record.benchmark] if len(self.benchmarks) > 1 else []
        model = [row.record.model] if len(self.models) > 1 else []
        return " ".join([*benchmark, *model, row.variant])


def boards(store: Store, records: Sequence[CellRecord], headline: str | None = None) -> list[Board]:
    """Of the cells that are scored, less sweep trials. A row that only lacks some of a board's metrics may join it."""
    found: dict[tuple[str, ...], list[Board]] = {}
    for row in pool(read_results(store, [record for record in records if record.sweep is None])):
        signatures = row.summary.signatures
        first = next(key for key in (headline, *HEADLINES, *signatures) if key in signatures)
        evaluated = (row.record.task, row.record.data_hash, row.summary.split, row.summary.items_hash, first)
        candidates = found.setdefault(evaluated, [])
        board = next(
            (board for board in candidates if board.signatures | signatures == signatures | board.signatures), None
        )
        if board is None:
            candidates.append(board := Board(first, {}, []))
        board.signatures |= signatures
        board.rows.append(row)
    return [board for candidates in found.values() for board in candidates]


def cell_scores(store: Store, record: CellRecord) -> dict[str, float]:
    """The scores that may be ranked. Empty until the cell is scored."""
    result = read_result(store, record)
    if result is None:
        return {}
    return {key: value for key, value in result.summary.scores.items() if result.summary.coverage[key] >= MIN_COVERAGE}
