"""What a report holds, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from idiomgrid.report import tables
from idiomgrid.report.findings import opening
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.naming import short_name, slug, unique
from idiomgrid.report.overview import Overview, overviews
from idiomgrid.report.overview_tables import mean_comparison_table, overview_table
from idiomgrid.report.published import Published
from idiomgrid.report.tables import Table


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

    @property
    def opening(self) -> list[str]:
        """The lines that stand before everything else."""
        in_suite = any("/" in one.benchmark for overview in self.overviews for one in overview.sets)
        said = None if in_suite else opening(self.boards)
        return [*(f"Warning: {message}." for message in self.damage), *filter(None, [said])]

    @cached_property
    def overviews(self) -> list[Overview]:
        return list(overviews(self.boards))

    @cached_property
    def slugs(self) -> dict[Board, str]:
        """Each board's name in addresses and files."""
        return dict(zip(self.boards, unique([slug(short_name(one.newest.record)) for one in self.boards]), strict=True))

    def board_tables(self, board: Board, *, cost: bool = True, tests: bool = True) -> list[Table]:
        found = [tables.breakdown_table(board, by) for by in dict.fromkeys([*board.newest.summary.parts, *self.by])]
        found += [tables.comparison_table(board, board.headline, by) for by in ("", *self.by) if tests]
        return list(filter(None, [tables.score_table(board), *found, tables.cost_table(board) if cost else None]))

    def tables(self, *, cost: bool = True, tests: bool = True) -> list[Table]:
        found = [table for board in self.boards for table in self.board_tables(board, cost=cost, tests=tests)]
        for overview in self.overviews:
            found += filter(None, [mean_comparison_table(overview) if tests else None, overview_table(overview)])
        return [*found, *(paper.table for paper in self.published)]
