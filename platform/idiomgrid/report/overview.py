"""One table of models by test set, for a benchmark whose conditions have boards of their own, such as `suite`."""

from collections.abc import Sequence
from typing import NamedTuple

from idiomgrid.report.findings import listed
from idiomgrid.report.identity import grouped
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.notes import mark_notes
from idiomgrid.report.rows import Row
from idiomgrid.report.tables import Entry, Table, score_entry

Names = tuple[str, str]
"""Model and variant."""


class _Column(NamedTuple):
    name: str
    board: Board
    rows: dict[Names, tuple[Row, Board]]


def _column(boards: Sequence[Board]) -> _Column:
    """A condition, on the items that it was last run on. Its main board is the one with the most rows."""
    items = max(boards, key=lambda board: board.newest.last_run).newest.items_key
    alike = [board for board in boards if board.newest.items_key == items]
    main, *others = sorted(alike, key=lambda board: (-len(board.rows), -board.newest.last_run))
    found = [((row.record.model, row.variant), row, board) for board in (main, *others) for _, row in board.ranking]
    # A baseline that differs from row to row stays on the board.
    found += [(("baseline", row.variant), row, main) for row in main.baselines if row.ignores_input and not row.suffix]
    rows: dict[Names, tuple[Row, Board]] = {}
    for names, row, board in found:
        if board.headline in row.scores:
            rows.setdefault(names, (row, board))
    return _Column(main.benchmarks[0].partition("/")[2], main, rows)


def _entry(column: _Column, names: Names) -> Entry:
    if names not in column.rows:
        return Entry("-")
    row, board = column.rows[names]
    entry = score_entry(board, row, board.headline)
    label = [board.metrics[board.headline].label] * (board.headline != column.board.headline)
    return entry if board is column.board else Entry(f"{entry.text}¶", (*entry.details, *label), hint=entry.hint)


def overview_tables(boards: Sequence[Board]) -> list[Table]:
    of_conditions = [board for board in boards if len(board.benchmarks) == 1 and "/" in board.benchmarks[0]]
    suites = grouped(of_conditions, lambda board: board.benchmarks[0].partition("/")[0])
    columns = ([*map(_column, grouped(suite, lambda board: board.benchmarks[0]))] for suite in suites)
    return [_table(alike) for alike in columns if len(alike) > 1]


def _table(columns: Sequence[_Column]) -> Table:
    rows: list[list[Entry]] = []
    baselines: list[list[Entry]] = []
    for names in dict.fromkeys(names for column in columns for names in column.rows):
        own = {column.name: column.rows[names][0] for column in columns if names in column.rows}
        warnings = tuple(f"{name}: {warning}" for name, row in own.items() for warning in row.warnings)
        row = next(iter(own.values()))
        entries = [_entry(column, names) for column in columns]
        variant = Entry(names[1], hint=row.meaning, warnings=warnings)
        (baselines if row.baseline else rows).append([Entry(names[0]), variant, *entries])
    notes = [f"{name}: {board.metrics[board.headline].label} on {board.newest.data}." for name, board, _ in columns]
    notes += ["Brackets hold 95% intervals.", *mark_notes(entry.text for row in rows for entry in row[2:])]
    header = ["Model", "Variant", *(f"{column.name} ({column.board.items:,})" for column in columns)]
    title = f"{columns[0].board.benchmarks[0].partition('/')[0]}: models by test set"
    return Table(title, header, rows, 2, notes, baselines, _finding(columns), "overview")


def _finding(columns: Sequence[_Column]) -> str:
    tested: dict[Names, list[bool]] = {}
    for column in columns:
        for names, (row, board) in column.rows.items():
            if (above := row.scores[board.headline].above_floor) is not None:
                tested.setdefault(names, []).append(above)
    if not any(map(any, tested.values())):
        return "No row is above the floor on any test set." * bool(tested)
    counts = [
        f"{' '.join(names)} on {sum(above)} of {len(above)}"
        for names, above in sorted(tested.items(), key=lambda entry: -sum(entry[1]))
    ]
    return f"Above the floor, by test sets: {listed(counts)}."
