"""What a report holds, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass

from idiomgrid.report import tables
from idiomgrid.report.findings import opening
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.overview import overview_tables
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
        return [*(f"Warning: {message}." for message in self.damage), *filter(None, [opening(self.boards)])]

    def tables(self, *, cost: bool = True, tests: bool = True) -> list[Table]:
        found: list[Table | None] = []
        for board in self.boards:
            found.append(tables.score_table(board))
            found += [
                tables.breakdown_table(board, by) for by in dict.fromkeys([*board.newest.summary.parts, *self.by])
            ]
            found += [tables.comparison_table(board, board.headline, by) for by in ("", *self.by) if tests]
            found.append(tables.cost_table(board) if cost else None)
        return [*filter(None, found), *overview_tables(self.boards), *(paper.table for paper in self.published)]
