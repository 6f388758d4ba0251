"""`idiomgrid report`"""

import argparse
import math
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from idiomgrid.cli import options
from idiomgrid.errors import InputError, suggest
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord, read_cells

if TYPE_CHECKING:
    from idiomgrid.report.document import Report

_MARKER = ".idiomgrid"
FORMATS = ("table", "json", "csv", "markdown", "latex", "html", "yaml", "eee")


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("report", help="write the leaderboard to standard output")
    add_cells(parser)
    help = "yaml is a benchmark that repeats the rows, and eee is Every Eval Ever's format (table)"
    parser.add_argument("--format", choices=FORMATS, help=help)
    parser.add_argument("--metric", metavar="KEY", help="order and compare rows by this (the task's headline)")
    parser.add_argument("--metrics", metavar="A,B", help="show only these, ordered by the first (all)")
    help = (
        "also score each language, gold label, or value of a column of your file, and test them against each other; "
        "numbers are cut into quartiles, or into N quantiles by COLUMN:N; may be repeated"
    )
    parser.add_argument("--by", metavar="COLUMN", action="append", default=[], help=help)
    help = "say how many items each board needs to show this difference in its ranking metric, such as 0.02"
    parser.add_argument("--power", type=float, metavar="DIFFERENCE", help=help)
    parser.add_argument("--baselines", action="store_true", help="add their rows to JSON and CSV too")
    parser.add_argument("--fragment", action="store_true", help="the scores as LaTeX to \\input, without a preamble")
    parser.add_argument("--label", help="of that fragment's first table (tab:BENCHMARK)")
    help = "write a table, a figure, a methods paragraph, BibTeX and an appendix into this folder"
    parser.add_argument("--paper", type=Path, metavar="DIR", help=help)
    parser.add_argument("--published", action="store_true", help="add the papers' own figures, marked as published")
    parser.set_defaults(handler=report)


def add_cells(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("benchmark", nargs="?", metavar="BENCHMARK", help="a benchmark's or sweep's name (all)")
    options.add_store(parser)
    options.add_selection(parser)


def chosen_cells(store: Store, args: argparse.Namespace) -> list[CellRecord]:
    records = read_cells(store)
    name = args.benchmark
    if records and name:
        if Path(name).suffix in (".yaml", ".yml"):
            name = Grid(find_document(name)).settings().name
        known = {record.benchmark.split("/")[0] for record in records}
        records = [record for record in records if f"{record.benchmark}/".startswith(f"{name}/")]
        if not records:
            raise InputError(f"{args.out} has no benchmark {name!r}; {suggest(name, known)}")
    return options.selected(records, args)


def report(args: argparse.Namespace) -> int:
    from idiomgrid.report import benchmark_file, data_formats, eee, latex, markdown, paper, terminal
    from idiomgrid.report.findings import finding, is_on_floor
    from idiomgrid.report.naming import slug

    if args.label and not re.fullmatch(r"[A-Za-z0-9:_-]+", args.label):
        raise InputError(f"--label {args.label}: use letters, digits, colons, hyphens and underscores")
    if (args.fragment or args.label) and args.format not in (None, "latex"):
        raise InputError("--fragment and --label are for LaTeX; leave out --format")
    if args.power is not None and not 0 < args.power < math.inf:
        raise InputError(f"--power {args.power:g}: give a difference above 0, such as 0.02")
    extras = [f"--{name}" for name in ("by", "power", "baselines", "published") if getattr(args, name)]
    if extras and args.format in ("yaml", "eee"):
        raise InputError(f"--format {args.format} has no place for {extras[0]}; leave it out")
    store = Store(args.out)
    records = chosen_cells(store, args)
    content = _content(store, records, args)
    label = (
        args.label
        or f"tab:{slug(content.boards[0].benchmarks[0].partition('/')[0]) if content.boards else 'published'}"
    )
    if args.paper:
        if args.format or args.fragment or not content.boards:
            raise InputError("--paper needs scored cells, and takes neither --format nor --fragment")
        _write_files(args.paper, dict(paper.paper_files(content, label)))
        return 0
    kind = "fragment" if args.fragment or args.label else args.format or "table"
    if kind == "html":
        from idiomgrid.report.html import as_html

        sys.stdout.buffer.write(as_html(content, store, records).encode())
        return 0
    if any(record.sweep for record in records):
        options.note("Sweep trials stay off the leaderboard; --format html shows them.")
    if kind == "table":
        terminal.print_tables(content.tables(), content.opening)
        return 0
    for board in content.boards if kind in ("json", "csv") else ():
        if is_on_floor(board):
            options.note(f"{board.title}: {finding(board)}")
    writers = {
        "json": lambda: data_formats.as_json(content),
        "csv": lambda: data_formats.as_csv(content),
        "markdown": lambda: markdown.as_markdown(content.tables(), content.opening),
        "latex": lambda: latex.as_latex(content.tables(), content.opening),
        "fragment": lambda: latex.as_fragment(content.tables(scores_only=True), label, content.opening),
        "yaml": lambda: benchmark_file.as_yaml(content.boards),
        "eee": lambda: eee.as_eee(content),
    }
    sys.stdout.buffer.write(writers[kind]().encode())
    return 0


def _content(store: Store, records: list[CellRecord], args: argparse.Namespace) -> "Report":
    from idiomgrid.report.document import read_report
    from idiomgrid.report.parts import column_and_count
    from idiomgrid.report.published import read_published

    chosen = [key.strip() for key in args.metrics.split(",")] if args.metrics else []
    content = read_report(store, records, args.metric or next(iter(chosen), None))
    found = content.boards
    if not (found or args.published or any(record.sweep and store.manifest(record.score) for record in records)):
        raise InputError(
            f"{args.out} has no such scored cell; `idiomgrid run` makes some, and --out names another store"
        )
    if content.unfinished:
        options.note(f"{len(content.unfinished)} of {len(records)} cells are not scored yet, and are left out.")
    keys = {key: metric.label for board in found for key, metric in board.metrics.items()}
    for option, key in (("--metric", args.metric), *(("--metrics", key) for key in chosen)):
        if key is not None and key not in keys:
            raise InputError(f"{option} {key}: no row has it; {suggest(key, keys)}")
    columns = {"language", *(by for board in found for by in board.breakdowns)}
    unknown = [by for by in args.by if column_and_count(by, columns)[0] not in columns]
    if unknown:
        raise InputError(f"--by {unknown[0]}: the scored items have no such column; {suggest(unknown[0], columns)}")
    return replace(
        content,
        boards=[board.showing(chosen) for board in found] if chosen else found,
        by=list(dict.fromkeys(args.by)),
        published=read_published(records, keys) if args.published else [],
        baselines=args.baselines,
        power=args.power,
    )


def _write_files(folder: Path, files: dict[str, bytes]) -> None:
    """The marker lists what we wrote, so that no table of an earlier report stays, and nothing else is touched."""
    marker = folder / _MARKER
    try:
        # A paper's own folder may well have a methods.tex or a references.bib.
        ours = marker.read_text(encoding="utf-8").splitlines() if marker.exists() else []
        ours += ["methods.tex", "references.bib"] * bool(ours)
        taken = [name for name in files if name not in ours and (folder / name).exists()]
        if taken:
            raise InputError(f"--paper {folder}: it has a {taken[0]} that is not ours; name a folder of its own")
        for path in (*folder.glob("*.*"), *folder.glob("appendix/*.*")):
            if path.relative_to(folder).as_posix() in ours:
                path.unlink()
        (folder / "appendix").mkdir(parents=True, exist_ok=True)
        marker.write_text("\n".join(["`idiomgrid report --paper` writes over these files:", *files]), encoding="utf-8")
        for name, content in files.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        raise InputError(f"--paper {folder}: {error.strerror}") from error
    options.note(f"Wrote to {folder}: {', '.join(name for name in files if '/' not in name)}, and appendix/")
