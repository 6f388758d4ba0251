"""Fills the page's template, which escapes every value."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.ticker import MaxNLocator

from idiomgrid.report import tables
from idiomgrid.report.comparisons import CONCLUSIONS, Comparison, compare
from idiomgrid.report.document import Report
from idiomgrid.report.html.items import browser_data
from idiomgrid.report.identity import grouped
from idiomgrid.report.leaderboard import Board, boards
from idiomgrid.report.notes import mark_notes, marks
from idiomgrid.report.overview import overview_tables
from idiomgrid.report.plots import LOSSES, loss_plots
from idiomgrid.report.results import BREAKDOWNS
from idiomgrid.report.sweeps import read_sweeps, sweep_plot, trial_table
from idiomgrid.report.tables import Table
from idiomgrid.report.tracking import Tracker
from idiomgrid.report.tracking.contents import experiment_name
from idiomgrid.scoring.base import Description
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord, read_cells

COLUMNS_TO_A_TABLE = 8
"""As many scores as fit beside the names on a screen of 1,280 pixels."""


def as_html(report: Report, store: Store, records: Sequence[CellRecord]) -> str:
    """Of the records, only sweep trials are read; the other cells are in the report's boards."""
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":"), "sort_keys": True}
    templates.globals["alike"] = _alike
    templates.filters["svg_uri"] = lambda svg: f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    sweeps = [{"table": trial_table(sweep), "plot": sweep_plot(sweep, "svg")} for sweep in read_sweeps(store, records)]
    return templates.get_template("page.html").render(
        opening=report.opening,
        overviews=overview_tables(report.boards),
        boards=[_board(board, report.by) for board in report.boards],
        sweeps=sweeps,
        published=[paper.table for paper in report.published],
        damage=list(store.damage.values()),
    )


def log_page(tracker: Tracker, records: Sequence[CellRecord]) -> None:
    """Gives each of these cells' experiments its page and its leaderboard views, from all that the store has of it."""
    store, names = tracker.store, {experiment_name(record) for record in records}
    for cells in grouped((cell for cell in read_cells(store) if experiment_name(cell) in names), experiment_name):
        tracker.present(cells, as_html(Report(boards(store, cells)), store, cells))


def _board(board: Board, asked: Sequence[str]) -> dict[str, Any]:
    scores = tables.score_table(board)
    breakdowns = [
        {"title": table.title, "open": by in ("sense", *asked), "parts": _narrow(table, board)}
        | {"tests": tables.part_comparison_table(board, by) if by in asked else None}
        for by in dict.fromkeys([*asked, *BREAKDOWNS])
        if (table := tables.breakdown_table(board, by))
    ]
    variants = {row.baseline or row.record.variant: row.meaning for row in (*board.rows, *board.baselines)}
    return {
        "headline": board.headline,
        "table": scores,
        "parts": _narrow(scores, board),
        "views": {key: _view(board, key) for key in board.keys},
        "variants": {name: meaning for name, meaning in variants.items() if meaning},
        "breakdowns": breakdowns,
        "cost": tables.cost_table(board),
        "curves": [
            {"alt": f"{model}: {LOSSES[name]} by step", "svg": svg} for model, name, svg in loss_plots(board, "svg")
        ],
        "routing": _routing(board),
        "signatures": {board.metrics[key].label: signature for key, signature in board.signatures.items()},
        "browser": browser_data(board),
    }


def _narrow(table: Table, board: Board) -> list[dict[str, Any]]:
    """A table of scores in parts that each fit a screen, with what their metrics mean."""
    metrics, found = list(board.metrics.values()), []
    for number, places in enumerate(np.array_split(range(len(metrics)), -(-len(metrics) // COLUMNS_TO_A_TABLE))):
        columns = [*range(table.names), *(table.names + places)]

        def cut(rows: list[list[tables.Entry]], columns: list[int] = columns, first: bool = not number) -> Any:
            return [
                [row[at] if first else replace(row[at], settings=(), warnings=()) for at in columns] for row in rows
            ]

        header = [table.header[column] for column in columns]
        baselines = [row for row in cut(table.baselines) if any(entry.text != "-" for entry in row[table.names :])]
        part = Table(table.title, header, cut(table.rows), table.names, baselines=baselines, name=table.name)
        meanings = {table.header[table.names + place]: _meaning(metrics[place]) for place in places}
        found.append({"table": part, "meanings": meanings})
    found[-1]["notes"] = table.notes
    return found


def _alike(table: Table) -> list[int]:
    """The columns of names that a narrow screen can do without: seeds, and a model that all rows share."""
    shared = [column for column in range(table.names) if len({row[column].text for row in table.rows}) == 1]
    spare = {"Seeds", *(table.header[column] for column in shared)} - {"Variant"} if table.name == "scores" else set()
    return [column for column in range(table.names) if table.header[column] in spare]


def _meaning(metric: Description) -> str:
    low, high = metric.range
    span = f"From {low:g} to {high:g}; " if low is not None and high is not None else ""
    direction = f"{span}{'higher' if metric.higher_is_better else 'lower'} is better."
    return f"{metric.meaning} {direction[0].upper()}{direction[1:]}".strip()


def _view(board: Board, key: str) -> dict[str, Any]:
    """What the page shows of the metric that is chosen."""
    tests = compare(board, key)
    return {
        "label": board.metrics[key].label,
        "meaning": _meaning(board.metrics[key]),
        "plot": _intervals(board, key),
        "differences": tables.comparison_table(board, key),
        "bars": _bars(tests),
        "conclusions": {name: text for name, text in CONCLUSIONS.items() if name in {one.conclusion for one in tests}},
    }


def _intervals(board: Board, key: str) -> dict[str, Any] | None:
    """Each row's score, interval and floor, as percentages of one axis."""
    rows = [row for row in (*(row for _, row in board.ranking), *board.baselines) if key in row.scores]
    points = [
        {"value": one.value, "low": one.low, "high": one.high, "floor": one.floor.value if one.floor else None}
        for one in (row.scores[key] for row in rows)
    ]
    values = [value for point in points for value in point.values() if value is not None]
    if not values:
        return None
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(
        min(values), max(max(values), min(values) + 10 ** -board.metrics[key].decimals)
    )

    def placed(value: float | None) -> float | None:
        return None if value is None else round(float(100 * (value - ticks[0]) / (ticks[-1] - ticks[0])), 2)

    floors = {point["floor"] for point in points} - {None}
    lines = [
        {name: placed(value) for name, value in point.items()}
        | ({"floor": placed(next(iter(floors)))} if row.baseline and len(floors) == 1 else {})
        | {
            "label": board.label(row),
            "text": f"{row.scores[key].value:z.{board.metrics[key].decimals}f}{marks(row.scores[key])}",
            "kind": "baseline" if row.baseline else "sound" if row.scores[key].can_win else "doubtful",
            "warnings": row.warnings,
            "meaning": row.meaning,
        }
        for row, point in zip(rows, points, strict=True)
    ]
    return {
        "lines": lines,
        "ticks": [(placed(tick), f"{round(tick, 10):z.4g}") for tick in ticks],
        "has_floor": bool(floors),
        "notes": mark_notes(row.scores[key] for row in rows),
    }


def _bars(tests: Sequence[Comparison]) -> list[dict[str, Any]]:
    """Each difference and its interval, as percentages of one axis that includes zero."""
    points = [
        {"zero": 0.0, "value": test.difference, "low": test.low or 0.0, "high": test.high or 0.0} for test in tests
    ]
    values = [value for point in points for value in point.values()] or [0.0]
    start, span = min(values), max(values) - min(values) or 1
    return [
        {name: round(3 + 94 * (value - start) / span, 1) for name, value in point.items()} | {"wins": test.is_win}
        for point, test in zip(points, tests, strict=True)
    ]


def _routing(board: Board) -> dict[str, Any] | None:
    """Experts are numbered differently under each seed, so only the first seed's are shown."""
    uses = [
        {"label": board.label(row), "language": language, **use}
        for _, row in board.ranking
        for language, use in row.results[0].routing.items()
    ]
    if not uses:
        return None
    # Shades of one hue that the loss curves do not use: there a colour is a variant.
    lightness = np.linspace(24, 88, max(len(use["expert_use"]) for use in uses)).round()
    styles = [f"background: hsl(65 22% {value:g}%); color: {'#fff' if value < 50 else '#000'}" for value in lightness]
    return {"uses": uses, "styles": styles}
