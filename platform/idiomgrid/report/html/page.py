"""Fills the page's template, which escapes every value."""

import base64
from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from idiomgrid.metrics.registry import METRICS
from idiomgrid.report.comparisons import Comparison, compare
from idiomgrid.report.document import Report
from idiomgrid.report.html.curves import curve_plots
from idiomgrid.report.html.items import browser_data
from idiomgrid.report.leaderboard import Board, boards
from idiomgrid.report.plots import COLOURS
from idiomgrid.report.rows import BREAKDOWNS, grouped
from idiomgrid.report.sweeps import stored_trials, trial_plot, trial_table
from idiomgrid.report.tables import breakdown_table, comparison_table, cost_table, score_table
from idiomgrid.report.tracking import Tracker
from idiomgrid.report.tracking.contents import experiment_name
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord, read_cells


def as_html(report: Report, store: Store, records: Sequence[CellRecord]) -> str:
    """Of the records, only sweep trials are read; the other cells are in the report's boards."""
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["svg_uri"] = lambda svg: f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    sweeps = []
    for cells in grouped((record for record in records if record.sweep), lambda record: record.sweep):
        if found := stored_trials(store, cells):
            sweeps.append({"table": trial_table(*found, f"Sweep: {cells[0].sweep}"), "plot": trial_plot(*found, "svg")})
    return templates.get_template("page.html").render(
        boards=[_board(board) for board in report.boards],
        sweeps=sweeps,
        published=[paper.table for paper in report.published],
        colours=COLOURS,
    )


def log_page(tracker: Tracker, records: Sequence[CellRecord]) -> None:
    """Gives each of these cells' experiments its page and its leaderboard views, from all that the store has of it."""
    store, names = tracker.store, {experiment_name(record) for record in records}
    for cells in grouped((cell for cell in read_cells(store) if experiment_name(cell) in names), experiment_name):
        tracker.present(cells, as_html(Report(boards(store, cells)), store, cells))


def _board(board: Board) -> dict[str, Any]:
    differences = {}
    for key in board.keys:
        if table := comparison_table(board, key, tests := compare(board, key)):
            differences[key] = {"label": METRICS[key].label, "table": table, "bars": _bars(tests)}
    return {
        "headline": board.headline,
        "scores": score_table(board),
        "differences": differences,
        "breakdowns": list(filter(None, (breakdown_table(board, by) for by in BREAKDOWNS))),
        "cost": cost_table(board),
        "curves": curve_plots(board),
        "routing": _routing(board),
        "signatures": {METRICS[key].label: board.signatures[key] for key in board.keys},
        "browser": browser_data(board),
    }


def _bars(tests: Sequence[Comparison]) -> list[dict[str, Any]]:
    """Each difference and its interval, as percentages of one axis that includes zero."""
    marks = [
        {"zero": 0.0, "value": test.difference, "low": test.low or 0.0, "high": test.high or 0.0} for test in tests
    ]
    values = [value for mark in marks for value in mark.values()]
    start, span = min(values), max(values) - min(values) or 1
    return [
        {name: round(3 + 94 * (value - start) / span, 1) for name, value in mark.items()} | {"differs": test.differs}
        for mark, test in zip(marks, tests, strict=True)
    ]


def _routing(board: Board) -> list[dict[str, Any]]:
    """Experts are numbered differently under each seed, so only the first seed's are shown."""
    return [
        {"label": board.label(row), "language": language, **use}
        for _, row in board.ranking
        for language, use in row.results[0].routing.items()
    ]
