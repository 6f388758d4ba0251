"""Tables for a terminal."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table as RichTable
from rich.text import Text

from idiomgrid.report.document import Report
from idiomgrid.report.leaderboard import boards
from idiomgrid.report.tables import Entry, Table, one_line
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord

PIPE_WIDTH = 160
LONGEST_NAME = 44
GAP = 3


def print_leaderboard(store: Store, records: Sequence[CellRecord]) -> None:
    """What a run ends with. Cells that are not scored are passed over."""
    report = Report(boards(store, records))
    print_tables(report.tables(cost=False), report.opening)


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
            console.print(Text(one_line(table.finding), style="bold"), soft_wrap=True, end="\n\n")
        console.print(Text(one_line(table.title), style="bold"))
        for part, columns in enumerate(_parts(table, console.width)):
            console.print()
            console.print(_rich(table.only(columns, remarks=part == 0)))
        if table.notes:
            console.print()
        for note in table.notes:
            console.print(Text(one_line(note)), soft_wrap=True)


def _rich(table: Table) -> RichTable:
    shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column, name in enumerate(table.header):
        justify: JustifyMethod = "left" if column < table.names else "right"
        shown.add_column(Text(one_line(name)), justify=justify, overflow="fold", max_width=LONGEST_NAME)
    for rows in (table.rows, table.baselines):
        for row in rows:
            shown.add_row(*map(_text, row))
        shown.add_section()
    return shown


def _text(entry: Entry) -> Text:
    lines = [(line, "dim") for line in (*entry.details, *entry.settings)]
    lines += [(f"warning: {warning}", "yellow") for warning in entry.warnings]
    below = ((f"\n{one_line(line)}", style) for line, style in lines)
    return Text.assemble((one_line(entry.text), "bold" if entry.best else ""), *below)


def _parts(table: Table, room: int) -> Iterator[list[int]]:
    """The columns, in as many parts as the width needs. Later parts repeat the names that tell rows apart."""

    def width(column: int, remarks: bool) -> int:
        own = table.only([column], remarks=remarks)
        lines = [line for [entry] in (*own.rows, *own.baselines) for line in _text(entry).plain.split("\n")]
        return GAP + min(LONGEST_NAME, max(map(cell_len, [*own.header, *lines])))

    part, first = list(range(table.names)), True
    for column in range(table.names, len(table.header)):
        if part[-1:] >= [table.names] and sum(width(shown, first) for shown in (*part, column)) > room + GAP:
            yield part
            part, first = table.identifying, False
        part = [*part, column]
    yield part
