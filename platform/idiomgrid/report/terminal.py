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
    print_tables(Report(boards(store, records)).tables(cost=False))


def print_tables(tables: Sequence[Table]) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    for table in tables:
        console.print()
        console.print(Text(one_line(table.title), style="bold"))
        for columns in _parts(table, console.width):
            part = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
            for column in columns:
                justify: JustifyMethod = "left" if column < table.names else "right"
                part.add_column(
                    Text(one_line(table.header[column])), justify=justify, overflow="fold", max_width=LONGEST_NAME
                )
            for row in table.rows:
                part.add_row(*(_text(row[column]) for column in columns))
            console.print()
            console.print(part)
        if table.notes:
            console.print()
        for note in table.notes:
            console.print(Text(one_line(note)))


def _text(entry: Entry) -> Text:
    details = ((f"\n{detail}", "dim") for detail in entry.details)
    return Text.assemble((one_line(entry.text), "bold" if entry.best else ""), *details)


def _parts(table: Table, room: int) -> Iterator[list[int]]:
    """The columns, in as many parts as the width needs. Later parts repeat the names that tell rows apart."""
    widths = [
        GAP + min(LONGEST_NAME, max(cell_len(line) for entry in column for line in (entry.text, *entry.details, name)))
        for name, column in zip(table.header, zip(*table.rows, strict=True), strict=True)
    ]
    names = list(range(table.names))
    telling = [column for column in names if len({row[column].text for row in table.rows}) > 1]
    part = names
    for column in range(table.names, len(widths)):
        if part[-1:] >= [table.names] and sum(widths[shown] for shown in (*part, column)) > room + GAP:
            yield part
            part = telling
        part = [*part, column]
    yield part
