"""`idiomgrid ratings`"""

import argparse
from pathlib import Path

from idiomgrid.cli import options
from idiomgrid.cli.report import add_cells, chosen_cells
from idiomgrid.errors import InputError
from idiomgrid.store.artifacts import Store


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("ratings", help="have people rate explanations, blind")
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    export = actions.add_parser("export", help="write a blinded, shuffled sheet")
    add_cells(export)
    export.add_argument("--to", type=Path, required=True, metavar="SHEET.csv")
    export.add_argument("--items", type=int, metavar="N", help="a sample of this many items (all)")
    export.add_argument("--seed", type=int, default=0, help="of the sample and the order (%(default)s)")
    export.add_argument("--board", type=int, metavar="N", help="by its number in `report` (the one that ran last)")
    export.set_defaults(handler=export_sheet)

    report = actions.add_parser("report", help="give the means and agreement of filled sheets")
    report.add_argument("sheets", nargs="+", type=Path, metavar="SHEET", help="one for each rater")
    options.add_store(report)
    report.add_argument("--format", choices=("table", "markdown", "latex"), default="table", help="(%(default)s)")
    report.set_defaults(handler=report_ratings)


def export_sheet(args: argparse.Namespace) -> int:
    from idiomgrid.report.leaderboard import boards
    from idiomgrid.report.ratings import is_ratable, rating_sheet

    if args.to.suffix.lower() != ".csv":
        raise InputError(f"--to {args.to}: the sheet is written as .csv; it can come back as a workbook too")
    if args.items is not None and args.items < 1:
        raise InputError("--items must be at least 1")
    store = Store(args.out)
    found = {
        number: board for number, board in enumerate(boards(store, chosen_cells(store, args)), 1) if is_ratable(board)
    }
    if not found:
        raise InputError(f"{args.out} has no such scored cell that writes explanations")
    if args.board is not None and args.board not in found:
        choices = (f"  {number}: {board.title}" for number, board in found.items())
        raise InputError(f"--board {args.board}: the boards with explanations are", *choices)
    board = found.get(args.board) or max(found.values(), key=lambda board: board.newest.last_run)
    sheet = rating_sheet(store, board, args.items, args.seed)
    try:
        # Never over a sheet that someone may have filled in. Excel needs the BOM to read other scripts.
        with args.to.open("x", encoding="utf-8-sig", newline="") as file:
            file.write(sheet)
    except OSError as error:
        raise InputError(f"--to {args.to}: {error.strerror}") from error
    several = len(found) > 1 and args.board is None
    newest = f", which ran last of {len(found)} boards (--board picks another)" * several
    options.note(
        f"Wrote {args.to} from {board.title}{newest}. Each rater fills in a copy, from 1 (poor) to 5 (excellent)."
    )
    return 0


def report_ratings(args: argparse.Namespace) -> int:
    from idiomgrid.report.latex import as_latex
    from idiomgrid.report.markdown import as_markdown
    from idiomgrid.report.ratings import rating_table
    from idiomgrid.report.terminal import print_tables

    tables = [rating_table(Store(args.out), args.sheets)]
    if args.format == "table":
        print_tables(tables)
    else:
        print({"markdown": as_markdown, "latex": as_latex}[args.format](tables), end="")
    return 0
