"""The test sets that an overview puts side by side.

A benchmark may have been run on several sets of items: all of them, a sample, or an older file. Each is an edition,
with its own rows. No edition replaces another, so a later run takes no result off a report.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from idiomgrid.api.metrics.base import Description
from idiomgrid.engine.scoring.significance import Interval
from idiomgrid.report.board import Board
from idiomgrid.report.differences import differences, named_settings
from idiomgrid.report.identity import as_text, grouped
from idiomgrid.report.results import Result
from idiomgrid.report.rows import Row, Score, merit


class System(NamedTuple):
    """What an overview follows from set to set."""

    model: str
    variant: str
    """With the settings that differ, if this model and variant had run on a set before with others."""


class Placed(NamedTuple):
    row: Row
    board: Board


@dataclass(eq=False)
class Edition:
    """A benchmark or a condition on one set of items."""

    board: Board
    """The one that its rows are compared on. Those of other boards were scored in another way."""
    rows: dict[System, Placed]
    variations: dict[System, dict[str, Any]] = field(default_factory=dict)
    """The systems that repeat an earlier model and variant, to the settings in which they differ."""

    @cached_property
    def oldest_first(self) -> list[Placed]:
        return sorted(self.rows.values(), key=lambda placed: placed.row.first_run)

    @cached_property
    def result(self) -> Result:
        """The one that ran last, whose record describes the items."""
        return max((row.results[0] for row, _ in self.rows.values()), key=lambda result: result.last_run)

    @property
    def benchmark(self) -> str:
        return self.result.record.benchmark

    @property
    def key(self) -> str:
        return self.board.headline

    @property
    def metric(self) -> Description:
        return self.board.metrics[self.key]

    @property
    def limit(self) -> int | None:
        """The `data.limit` that it was sampled with. None if it has every item."""
        record = self.result.record
        if not (record.data and record.data.sampled_from):
            return None
        written = record.origin.benchmark.get("data", {}) if record.origin else {}
        return written.get("limit") or self.board.items

    @property
    def is_validation(self) -> bool:
        return self.result.summary.split == "validation"

    @cached_property
    def floor(self) -> float | None:
        """What a mean counts as 0. It leaves out the baselines that ask a model, so that a new row cannot move it."""
        rows = (row for row, board in self.oldest_first if board.headline == self.key)
        floors = (row.floor_without_model(self.key) for row in rows)
        return next((floor for floor in floors if floor is not None), None)

    @cached_property
    def floors(self) -> list[float]:
        """That floor, and those of the rows, the easiest to beat first."""
        found = {floor.value for floor in self.board.floors[self.key]}
        found |= set() if self.floor is None else {self.floor}
        return sorted(found, key=lambda value: merit(self.metric, value))

    @property
    def unit(self) -> float | None:
        """From the floor to the best possible score. None where either is lacking."""
        best = self.metric.range[self.metric.higher_is_better]
        return None if self.floor is None or best is None or best == self.floor else best - self.floor

    def score(self, system: System) -> Score | None:
        """A system's score, if it may count in a mean."""
        if system not in self.rows:
            return None
        row, board = self.rows[system]
        score = row.scores[self.key] if board.headline == self.key else None
        return score if score and score.ranked and score.reliable else None

    def scaled(self, value: float, bounds: Interval | None, *, gap: bool = False) -> tuple[float, Interval | None]:
        """With 0 at the floor and 1 at the best possible score. A gap between two scores is only stretched."""
        assert self.unit and self.floor is not None
        zero = 0 if gap else self.floor
        ends = sorted((end - zero) / self.unit for end in bounds or ())
        return (value - zero) / self.unit, (ends[0], ends[1]) if ends else None


class LineUp(NamedTuple):
    """At most one edition of each benchmark."""

    editions: list[Edition]
    name: str
    """What sets it apart from the main one. Empty for that one."""


def editions_of(benchmarks: Sequence[str], boards: Sequence[Board]) -> list[list[Edition]]:
    """The editions of each of these benchmarks that has a score."""
    found = []
    for benchmark in benchmarks:
        placed = []
        for board in boards:
            if benchmark in board.benchmarks:
                rows = [row for _, row in board.ranking if row.record.benchmark == benchmark]
                placed += [Placed(row, board) for row in rows if board.headline in row.scores]
        found.append([_edition(same) for same in grouped(placed, lambda one: one.board.newest.items_key)])
    _share_variations(list(chain.from_iterable(found)))
    return list(filter(None, found))


def _edition(placed: Sequence[Placed]) -> Edition:
    """Of the rows with the same model and variant, the first that ran has the plain name, whatever runs later."""
    oldest_first = sorted(placed, key=lambda one: one.row.first_run)
    headline = placed[0].board.headline  # Boards of rows that lack it come later.
    by_board = grouped(placed, lambda one: one.board)
    by_board.sort(key=lambda same: (same[0].board.headline != headline, -len(same)))
    originals = {same[0].row.names: same[0].row for same in grouped(oldest_first, lambda one: one.row.names)}
    edition = Edition(by_board[0][0].board, {})
    for one in chain.from_iterable(by_board):
        system, original = System(*one.row.names), originals[one.row.names]
        if one.row.results[0].row_key != original.results[0].row_key:
            settings = differences([original.record, one.row.record])[1]
            system = System(system.model, f"{system.variant} ({', '.join(as_text(settings))})")
            edition.variations[system] = settings
        edition.rows.setdefault(system, one)
    return edition


def _share_variations(editions: Sequence[Edition]) -> None:
    """A system that is a variation on one set may be the original on another, where it ran first or alone."""
    variations = {}
    for edition in editions:
        for system, settings in edition.variations.items():
            variations[system] = System(*edition.rows[system].row.names), settings
    for edition in editions:
        for system, (original, settings) in variations.items():
            if system not in edition.rows and original in edition.rows:
                own = named_settings(edition.rows[original].row.record)
                if all(own.get(name) == value for name, value in settings.items()):
                    edition.rows[system] = edition.rows[original]


def line_ups(benchmarks: Sequence[Sequence[Edition]]) -> list[LineUp]:
    """First each benchmark's fullest edition, and then as many more as it takes to show every edition."""
    preferred = [sorted(editions, key=_preference, reverse=True) for editions in benchmarks]
    candidates = [LineUp([editions[0] for editions in preferred], ""), *_side_line_ups(preferred)]
    # The editions that ran first stay together, so their means outlast any later run.
    first = [min(editions, key=lambda one: one.oldest_first[0].row.first_run) for editions in benchmarks]
    candidates.append(LineUp(first, "earlier items"))
    members = [set(candidate.editions) for candidate in candidates]
    needed = []
    for place, own in enumerate(members):
        is_repeat = own in members[:place]
        is_within_another = any(own < other for other in members)
        if not (is_repeat or is_within_another):
            needed.append(candidates[place])
    return needed


def _preference(edition: Edition) -> tuple[bool, float, float]:
    """Test items before validation items, then the most items, and then the file that was run last."""
    return not edition.is_validation, edition.limit or float("inf"), edition.result.last_run


def _side_line_ups(benchmarks: Sequence[Sequence[Edition]]) -> Iterator[LineUp]:
    """One for each size of sample, split and older file that the main line-up leaves out."""
    kinds: dict[Edition, tuple[bool, int | None, int]] = {}
    for editions in benchmarks:
        for same in grouped(editions, lambda one: (one.is_validation, one.limit)):
            kinds |= {one: (one.is_validation, one.limit, age) for age, one in enumerate(same)}
    for kind in dict.fromkeys(kinds[one] for editions in benchmarks for one in editions[1:]):
        is_validation, limit, age = kind
        members = []
        for editions in benchmarks:
            matching = [one for one in editions if kinds[one] == kind]
            # A set that is smaller than the limit was run whole.
            matching += [
                one for one in editions if kinds[one] == (is_validation, None, 0) and one.board.items <= (limit or 0)
            ]
            members += matching[:1]
        words = ["earlier items"] if age else []
        words += ["validation items"] if is_validation else []
        words += [f"samples of {limit:,}"] if limit else []
        yield LineUp(members, ", ".join(words))
