"""`idiomgrid report`"""

import argparse
import sys
from pathlib import Path

from idiomgrid.cli import options
from idiomgrid.errors import InputError, suggest
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord, read_cells

FORMATS = ("table", "json", "csv", "markdown", "latex", "html")


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("report", help="write the leaderboard to standard output")
    add_cells(parser)
    parser.add_argument("--format", choices=FORMATS, default="table", help="(%(default)s)")
    parser.add_argument("--metric", metavar="KEY", help="order and compare rows by this (rougeL, accuracy or top1)")
    help = "also give the scores of each language, tone or sense; may be repeated"
    parser.add_argument("--by", choices=("language", "tone", "sense"), action="append", default=[], help=help)
    parser.add_argument("--published", action="store_true", help="add the papers' own figures, marked as published")
    parser.set_defaults(handler=report)


def add_cells(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("benchmark", nargs="?", metavar="BENCHMARK", help="a benchmark's or sweep's name (all)")
    options.add_store(parser)
    options.add_selection(parser)


def chosen_cells(store: Store, args: argparse.Namespace) -> list[CellRecord]:
    records = read_cells(store)
    if records and (name := args.benchmark):
        if Path(name).suffix in (".yaml", ".yml"):
            name = Grid(find_document(name)).settings().name
        known = {record.benchmark.split("/")[0] for record in records}
        records = [record for record in records if f"{record.benchmark}/".startswith(f"{name}/")]
        if not records:
            raise InputError(f"{args.out} has no benchmark {name!r}; {suggest(name, known)}")
    return options.selected(records, args)


def report(args: argparse.Namespace) -> int:
    from idiomgrid.report import data_formats, latex, markdown, terminal
    from idiomgrid.report.document import Report
    from idiomgrid.report.leaderboard import boards
    from idiomgrid.report.published import read_published
    from idiomgrid.report.results import read_result

    store = Store(args.out)
    records = chosen_cells(store, args)
    unscored = [record for record in records if read_result(store, record) is None]
    if len(unscored) == len(records) and not args.published:
        raise InputError(
            f"{args.out} has no such scored cell; `idiomgrid run` makes some, and --out names another store"
        )
    if unfinished := [record for record in unscored if not record.sweep]:
        options.note(f"{len(unfinished)} of {len(records)} cells are not scored yet, and are left out.")
    found = boards(store, records, args.metric)
    if args.metric and args.metric not in (keys := {key for board in found for key in board.keys}):
        raise InputError(f"--metric {args.metric}: no row has it; {suggest(args.metric, keys)}")
    published = read_published({record.task for record in records}) if args.published else []
    content = Report(found, args.by, published)
    if args.format == "html":
        from idiomgrid.report.html import as_html

        sys.stdout.buffer.write(as_html(content, store, records).encode())
        return 0
    if any(record.sweep for record in records):
        options.note("Sweep trials stay off the leaderboard; --format html shows them.")
    if args.format == "table":
        terminal.print_tables(content.tables())
        return 0
    writers = {
        "json": lambda: data_formats.as_json(content),
        "csv": lambda: data_formats.as_csv(content),
        "markdown": lambda: markdown.as_markdown(content.tables()),
        "latex": lambda: latex.as_latex(content.tables()),
    }
    sys.stdout.buffer.write(writers[args.format]().encode())
    return 0
