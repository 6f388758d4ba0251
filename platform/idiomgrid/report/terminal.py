"""Tables for a terminal."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table as RichTable
from rich.text import Text

from idiomgrid.report.board import Board
from idiomgrid.report.document import read_report
from idiomgrid.report.notes import left_out, mark_notes
from idiomgrid.report.overview_tables import overview_tables
from idiomgrid.report.sensitivity import sensitivity_note
from idiomgrid.report.tables import Entry, Table, one_line, score_table, wrapped
from idiomgrid.report.unfinished import unfinished_notice
from idiomgrid.store.artifacts import DEFAULT_LOCATION, Store
from idiomgrid.store.cells import CellRecord

PIPE_WIDTH = 160
LONGEST_NAME, LONGEST_HEADING = 44, 16
GAP = 3


def print_leaderboard(store: Store, records: Sequence[CellRecord]) -> None:
    """What a run ends with, on one screen: the finding, the headline, the floor, and the command that shows more."""
    report = read_report(store, records)
    summed_up = {one.board.newest.items_key for overview in report.overviews for one in overview.sets}
    tables = [_headline(board) for board in report.boards if board.newest.items_key not in summed_up]
    for overview in reversed(report.overviews):
        tables += overview_tables(overview, brief=True)
    if tables:
        names = {record.benchmark.partition("/")[0] for record in records}
        is_default_store = store.files.location == Store(DEFAULT_LOCATION).files.location
        out = [] if is_default_store else ["--out", store.files.location]
        command = shlex.join(["idiomgrid", "report", *(names if len(names) == 1 else ()), *out])
        tables[-1].notes.append(f"Every metric and test: {command}   (--format html for a page)")
        print_tables(tables, unfinished_notice(report.unfinished))


def _headline(board: Board) -> Table:
    """The headline alone, with each interval beside its score."""
    table = score_table(board.showing([]))

    def line(row: list[Entry]) -> list[Entry]:
        return [*row[:-1], replace(row[-1], details=()), Entry(" ".join(row[-1].details))]

    floors = list(map(line, table.baselines))
    notes = [*mark_notes(row[-1].text for row in table.rows), *sensitivity_note(board), *left_out(board)]
    header = [*table.header, "95% interval"]
    return replace(table, header=header, rows=list(map(line, table.rows)), baselines=floors, notes=notes)


def print_tables(tables: Sequence[Table], opening: Sequence[str] = ()) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    for line in opening:
        console.print(Text(one_line(line), style="bold"), soft_wrap=True)
    for number, table in enumerate(tables):
        if number or opening:
            console.print()
        if table.finding:
            console.print(
                Text("\n".join(map(one_line, table.finding.split("\n"))), style="bold"), soft_wrap=True, end="\n\n"
            )
        console.print(Text(one_line(table.title), style="bold"))
        for place, part in enumerate(table.parts(_width, console.width)):
            if place:
                console.print()
            console.print(_rich(part))
        if table.notes:
            console.print()
        for note in table.notes:
            console.print(Text(one_line(note)), soft_wrap=True)


def _rich(table: Table) -> RichTable:
    shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column, name in enumerate(table.headings):
        justify: JustifyMethod = "left" if column < table.names else "right"
        shown.add_column(Text(_heading(name)), justify=justify, overflow="fold", max_width=LONGEST_NAME)
    for rows in (table.rows, table.baselines):
        for place, row in enumerate(rows):
            shown.add_row(*map(_text, row), end_section=place in table.totals)
        shown.add_section()
    return shown


def _heading(name: str) -> str:
    return "\n".join(wrapped(name, LONGEST_HEADING))


def _text(entry: Entry) -> Text:
    lines = [(line, "dim") for line in (*entry.details, *entry.settings)]
    lines += [(f"warning: {warning}", "yellow") for warning in entry.warnings]
    below = ((f"\n{one_line(line)}", style) for line, style in lines)
    return Text.assemble((one_line(entry.text), "bold" if entry.best else ""), *below)


def _width(table: Table) -> int:
    """In a terminal's cells."""
    width = -GAP
    for heading, *entries in zip(table.headings, *table.rows, *table.baselines, strict=True):
        column = "\n".join([_heading(heading), *(_text(entry).plain for entry in entries)])
        width += GAP + min(LONGEST_NAME, max(map(cell_len, column.split("\n"))))
    return width
