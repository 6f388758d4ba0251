"""What a report holds, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from idiomgrid.report import tables
from idiomgrid.report.board import Board
from idiomgrid.report.findings import opening
from idiomgrid.report.leaderboard import boards_of
from idiomgrid.report.naming import short_name, slug, unique
from idiomgrid.report.overview import Overview, overviews
from idiomgrid.report.overview_tables import mean_comparison_table, overview_tables
from idiomgrid.report.published import Published
from idiomgrid.report.results import read_results
from idiomgrid.report.tables import Table
from idiomgrid.report.terms import explained, used_terms
from idiomgrid.report.unfinished import unfinished_cells, unfinished_notice
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord


@dataclass(frozen=True)
class Report:
    boards: Sequence[Board]
    by: Sequence[str] = ()
    """What to split the scores by, besides the parts that their task asks for."""
    published: Sequence[Published] = ()
    baselines: bool = False
    """Whether JSON and CSV get their rows. Formats for people always do."""
    damage: Sequence[str] = ()
    """A message for each file of the store that could not be read."""
    unfinished: Sequence[CellRecord] = ()
    """The cells that have no score yet."""
    power: float | None = None
    """A difference for which each board is to say how many items would show it."""

    @property
    def notices(self) -> list[str]:
        """What a reader must know before any figure: that files are damaged, or that the run is unfinished."""
        return [*(f"Warning: {message}." for message in self.damage), *unfinished_notice(self.unfinished)]

    @property
    def opening(self) -> list[str]:
        """The lines that stand before everything else."""
        on_floor = None if self.overviews else opening(self.boards)
        return [*self.notices, *filter(None, [on_floor])]

    @cached_property
    def overviews(self) -> list[Overview]:
        """Each suite's main one comes before those of its samples."""
        return list(overviews(self.boards, self.unfinished))

    @cached_property
    def slugs(self) -> dict[Board, str]:
        """Each board's name in addresses and files."""
        return dict(zip(self.boards, unique([slug(short_name(one.newest.record)) for one in self.boards]), strict=True))

    @property
    def power_tables(self) -> list[Table]:
        return [tables.power_table(self.boards, self.power)] if self.power else []

    def board_tables(self, board: Board, *, scores_only: bool = False) -> list[Table]:
        """With `scores_only`, without the baselines, the tests and the cost."""
        scores = tables.score_table(board)
        parts = [tables.breakdown_table(board, by) for by in dict.fromkeys([*board.newest.summary.parts, *self.by])]
        if scores_only:
            meanings = used_terms(board.terms, scores.header)
        else:
            meanings = {row.record.variant: row.meaning for row in board.rows if row.meaning} | board.terms
        scores = replace(scores, notes=[*scores.notes, *(f"{name}: {text}" for name, text in meanings.items())])
        if scores_only:
            return [scores, *filter(None, parts)]
        tests = [tables.comparison_table(board, board.headline, by) for by in ("", *self.by)]
        tests += [tables.parts_comparison_table(board, board.headline, by) for by in self.by]
        return list(filter(None, [scores, tables.baseline_table(board), *parts, *tests, tables.cost_table(board)]))

    def tables(self, *, scores_only: bool = False) -> list[Table]:
        """The main overview comes last, where a terminal leaves it in sight."""
        found = [table for board in self.boards for table in self.board_tables(board, scores_only=scores_only)]
        for overview in reversed(self.overviews):
            found += filter(None, [None if scores_only else mean_comparison_table(overview)])
            found += overview_tables(overview)
        return [*explained([*found, *self.power_tables]), *(paper.table for paper in self.published)]


def read_report(store: Store, records: Sequence[CellRecord], headline: str | None = None) -> Report:
    """Of these cells, less sweep trials."""
    results = read_results(store, [record for record in records if record.sweep is None])
    boards = boards_of(results, headline)
    return Report(boards, damage=list(store.damage.values()), unfinished=unfinished_cells(records, results))
