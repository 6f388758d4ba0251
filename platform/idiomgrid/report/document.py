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
    """What to split the scores by, besides AdMIRe's senses."""
    published: Sequence[Published] = ()
    baselines: bool = False
    """Whether JSON and CSV get their rows. Formats for people always do."""
    damage: Sequence[str] = ()
    """A message for each file of the store that could not be read."""

    @property
    def opening(self) -> list[str]:
        """The lines that stand before everything else."""
        return [*filter(None, [opening(self.boards)])]

    def tables(self, *, cost: bool = True, tests: bool = True) -> list[Table]:
        found: list[Table | None] = []
        for board in self.boards:
            found.append(self.score_table(board))
            found += [tables.breakdown_table(board, by) for by in dict.fromkeys(["sense", *self.by])]
            if tests:
                found.append(tables.comparison_table(board, board.headline))
                found += [tables.part_comparison_table(board, by) for by in dict.fromkeys(self.by)]
            found.append(tables.cost_table(board) if cost else None)
        return [*filter(None, found), *overview_tables(self.boards), *(paper.table for paper in self.published)]

    def score_table(self, board: Board) -> Table:
        table = tables.score_table(board)
        table.notes.extend(f"{message}." for message in self.damage)
        return table
