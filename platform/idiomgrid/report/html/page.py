"""Fills the page's template, which escapes every value."""

import base64
import math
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
    templates.filters["svg_uri"] = lambda svg: f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    sweeps = [{"table": trial_table(sweep), "plot": sweep_plot(sweep, "svg")} for sweep in read_sweeps(store, records)]
    return templates.get_template("page.html").render(
        opening=replace(report, damage=list(store.damage.values())).opening,
        overviews=overview_tables(report.boards),
        boards=[_board(board, report.by) for board in report.boards],
        sweeps=sweeps,
        published=[paper.table for paper in report.published],
    )


def log_page(tracker: Tracker, records: Sequence[CellRecord]) -> None:
    """Gives each of these cells' experiments its page and its leaderboard views, from all that the store has of it."""
    store, names = tracker.store, {experiment_name(record) for record in records}
    for cells in grouped((cell for cell in read_cells(store) if experiment_name(cell) in names), experiment_name):
        tracker.present(cells, as_html(Report(boards(store, cells)), store, cells))


def _board(board: Board, asked: Sequence[str]) -> dict[str, Any]:
    scores = tables.score_table(board)
    opened = [*board.newest.summary.parts, *asked]
    breakdowns = [
        {"table": table, "open": by in opened, "parts": _narrow(table)}
        | {"tests": tables.comparison_table(board, board.headline, by) if by in asked else None}
        for by in dict.fromkeys([*opened, *BREAKDOWNS])
        if (table := tables.breakdown_table(board, by))
    ]
    variants = {row.baseline or row.record.variant: row.meaning for row in (*board.rows, *board.baselines)}
    return {
        "headline": board.headline,
        "table": scores,
        "parts": _narrow(scores),
        "meanings": dict(zip(scores.header[scores.names :], map(_meaning, board.metrics.values()), strict=True)),
        "views": {key: _view(board, key) for key in board.keys},
        "variants": {name: meaning for name, meaning in variants.items() if meaning},
        "breakdowns": breakdowns,
        "cost": tables.cost_table(board),
        "curves": [
            {"alt": f"{model}: {LOSSES[name]} by step", "svg": svg} for model, name, svg in loss_plots(board, "svg")
        ],
        # Experts are numbered differently under each seed, so only the first seed's are shown.
        "routing": [
            {"label": board.label(row), "language": language, **use}
            for _, row in board.ranking
            for language, use in row.results[0].reported("predict", "routing").items()
        ],
        "signatures": {board.metrics[key].label: signature for key, signature in board.signatures.items()},
        "browser": browser_data(board),
    }


def _narrow(table: Table) -> list[Table]:
    """A table of scores in parts that each fit a screen."""
    figures = range(table.names, len(table.header))
    parts = np.array_split(figures, math.ceil(len(figures) / COLUMNS_TO_A_TABLE))
    return [table.only([*range(table.names), *part], remarks=not number) for number, part in enumerate(parts)]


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
    rows = [row for row in (*(row for _, row in board.ranking), *board.baselines) if key in row.scores]
    scores, digits = [row.scores[key] for row in rows], board.metrics[key].decimals
    floors = {score.floor.value for score in scores if score.floor}
    lines = [
        {"row": row, "label": board.label(row), "text": f"{score.value:z.{digits}f}{marks(score)}"}
        | {"value": score.value, "bounds": score.bounds, "sound": score.can_win}
        | {"floor": score.floor.value if score.floor else min(floors) if len(floors) == 1 else None}
        for row, score in zip(rows, scores, strict=True)
    ]
    return {"lines": lines, "ticks": _ticks(lines, floors), "notes": mark_notes(map(marks, scores))} if lines else None


def _bars(tests: Sequence[Comparison]) -> dict[str, Any]:
    lines = [{"value": test.difference, "bounds": test.bounds, "sound": test.is_win, "floor": 0} for test in tests]
    return {"lines": lines, "ticks": _ticks(lines, {0})}


def _ticks(lines: Sequence[dict[str, Any]], floors: set[float]) -> list[float]:
    """Of an axis that holds these scores, their intervals and their floors."""
    values = [*floors, *(value for line in lines for value in (line["value"], *(line["bounds"] or ())))]
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(min(values), max(*values, min(values) + 0.001))
    return (ticks.round(10) + 0).tolist()
