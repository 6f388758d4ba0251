"""One table of models by test set, for a benchmark whose conditions have boards of their own, such as `suite`."""

from collections.abc import Sequence
from dataclasses import replace

from idiomgrid.report.findings import listed
from idiomgrid.report.identity import grouped, identify
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.notes import mark_notes
from idiomgrid.report.rows import Row, Score
from idiomgrid.report.tables import Entry, Table, score_entry

Names = tuple[str, str]
"""Model and variant."""


class _Column:
    """A condition, on the items that it was last run on. Rows that were scored in another way are marked."""

    def __init__(self, boards: Sequence[Board]) -> None:
        items = identify(max(boards, key=lambda board: board.last_run).rows[0].results[0]).items
        alike = [board for board in boards if identify(board.rows[0].results[0]).items == items]
        self.board, *others = sorted(alike, key=lambda board: (-len(board.rows), -board.last_run))
        self.benchmark, _, self.name = self.board.benchmarks[0].partition("/")
        self.label = self.board.metrics[self.board.headline].label
        self.rows: dict[Names, tuple[Row, Score, Entry]] = {}
        for board in (self.board, *others):
            for _, row in board.ranking:
                self._add(board, row, (row.record.model, row.variant))
        # A baseline that differs from row to row stays on the board.
        shared = [row for row in self.board.baselines if row.ignores_input and not row.telling]
        for row in shared:
            self._add(self.board, row, ("baseline", row.variant))

    def _add(self, board: Board, row: Row, names: Names) -> None:
        if names not in self.rows and (score := row.scores.get(board.headline)):
            score = replace(score, comparable=board is self.board)
            entry = score_entry(board, board.headline, score, best=score.ranked and row in board.best(board.headline))
            if (label := board.metrics[board.headline].label) != self.label:
                entry = replace(entry, details=(*entry.details, label))
            self.rows[names] = row, score, entry


def overview_tables(boards: Sequence[Board]) -> list[Table]:
    of_conditions = [board for board in boards if len(board.benchmarks) == 1 and "/" in board.benchmarks[0]]
    columns = map(_Column, grouped(of_conditions, lambda board: board.benchmarks[0]))
    return [_table(alike) for alike in grouped(columns, lambda column: column.benchmark) if len(alike) > 1]


def _table(columns: Sequence[_Column]) -> Table:
    rows: list[list[Entry]] = []
    baselines: list[list[Entry]] = []
    for names in dict.fromkeys(names for column in columns for names in column.rows):
        own = {column.name: column.rows[names][0] for column in columns if names in column.rows}
        warnings = tuple(f"{name}: {warning}" for name, row in own.items() for warning in row.warnings)
        row = next(iter(own.values()))
        entries = [column.rows[names][2] if names in column.rows else Entry("-") for column in columns]
        variant = Entry(names[1], hint=row.meaning, warnings=warnings)
        (baselines if row.baseline else rows).append([Entry(names[0]), variant, *entries])
    notes = [
        f"{alike[0].label} on {', '.join(column.name for column in alike)}."
        for alike in grouped(columns, lambda column: column.label)
    ]
    notes.append("Parentheses hold the number of items, and brackets 95% intervals.")
    notes += mark_notes(score for column in columns for _, score, _ in column.rows.values())
    header = ["Model", "Variant", *(f"{column.name} ({column.board.items:,})" for column in columns)]
    title = f"{columns[0].benchmark}: models by test set"
    return Table(title, header, rows, 2, notes, baselines, _finding(columns), "overview")


def _finding(columns: Sequence[_Column]) -> str:
    tested: dict[Names, list[bool]] = {}
    for column in columns:
        for names, (_, score, _) in column.rows.items():
            if score.above_floor is not None:
                tested.setdefault(names, []).append(score.above_floor)
    if not any(map(any, tested.values())):
        return "No row is above the floor on any test set." * bool(tested)
    counts = [
        f"{' '.join(names)} on {sum(above)} of {len(above)}"
        for names, above in sorted(tested.items(), key=lambda entry: -sum(entry[1]))
    ]
    return f"Above the floor, by test sets: {listed(counts)}."
