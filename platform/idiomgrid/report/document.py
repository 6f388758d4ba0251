"""What a report holds, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass

from idiomgrid.report.comparisons import compare
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.published import Published
from idiomgrid.report.tables import Table, breakdown_table, comparison_table, cost_table, score_table


@dataclass(frozen=True)
class Report:
    boards: Sequence[Board]
    by: Sequence[str] = ()
    """What to split the scores by, besides AdMIRe's senses."""
    published: Sequence[Published] = ()

    def tables(self, *, cost: bool = True) -> list[Table]:
        found: list[Table | None] = []
        for board in self.boards:
            found.append(score_table(board))
            found += [breakdown_table(board, by) for by in dict.fromkeys(["sense", *self.by])]
            found.append(comparison_table(board, board.headline, compare(board, board.headline)))
            found.append(cost_table(board) if cost else None)
        return [*filter(None, found), *(paper.table for paper in self.published)]
