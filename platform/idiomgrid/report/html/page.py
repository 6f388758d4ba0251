"""Fills the page's template, which escapes every value."""

import base64
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, product
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.ticker import MaxNLocator

from idiomgrid.api.metrics.base import Description
from idiomgrid.report import tables
from idiomgrid.report.board import Board
from idiomgrid.report.comparisons import CONCLUSIONS, Comparison, compare
from idiomgrid.report.document import Report, read_report
from idiomgrid.report.findings import finding, overview_finding
from idiomgrid.report.html.items import browser_data
from idiomgrid.report.html.making import how_made
from idiomgrid.report.identity import grouped
from idiomgrid.report.naming import about, set_name
from idiomgrid.report.notes import mark_notes, marks
from idiomgrid.report.overview import Overview
from idiomgrid.report.overview_tables import mean_comparison_table, tables_by_model
from idiomgrid.report.plots import COLOURS, LOSSES, MOST_MODELS
from idiomgrid.report.sweeps import read_sweeps, sweep_plot, trial_table
from idiomgrid.report.tables import Table
from idiomgrid.report.terms import Glossary, explained, used_terms
from idiomgrid.report.tracking import Tracker
from idiomgrid.report.tracking.contents import experiment_name
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord, read_cells
from idiomgrid.store.curves import Point

COLUMNS_TO_A_TABLE = 8
"""As many scores as fit beside the names on a screen of 1,280 pixels."""
MOST_POINTS = 300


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
    templates.globals["slugs"] = report.slugs
    templates.filters["svg_uri"] = lambda svg: f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    sweeps = [{"table": trial_table(sweep), "plot": sweep_plot(sweep, "svg")} for sweep in read_sweeps(store, records)]
    return templates.get_template("page.html").render(
        notices=replace(report, damage=list(store.damage.values())).notices,
        opening=report.opening,
        overviews=list(map(_overview, report.overviews)),
        boards=[_board(board, report.by) | {"slug": name} for board, name in report.slugs.items()],
        power=explained(report.power_tables),
        sweeps=sweeps,
        published=[paper.table for paper in report.published],
    )


def log_page(tracker: Tracker, records: Sequence[CellRecord]) -> None:
    """Gives each of these cells' experiments its page and its leaderboard views, from all that the store has of it."""
    store, names = tracker.store, {experiment_name(record) for record in records}
    for cells in grouped((cell for cell in read_cells(store) if experiment_name(cell) in names), experiment_name):
        report = read_report(store, cells)
        tracker.present(cells, as_html(report, store, cells), has_overview=bool(report.overviews))


def _overview(overview: Overview) -> dict[str, Any]:
    tests = list(chain.from_iterable(group.comparisons for group in overview.groups))
    by_model, notes = tables_by_model(overview)
    variants: dict[str, str] = {}
    for one in overview.sets:
        variants |= {row.record.variant: row.meaning for row, _ in one.rows.values() if row.meaning}
    return {
        "title": overview.title,
        "finding": overview_finding(overview),
        "tables": by_model,
        "notes": notes,
        "terms": variants | Glossary().new_terms([*variants.values(), *notes]),
        **_differences(mean_comparison_table(overview), tests),
    }


def _differences(table: Table | None, tests: Sequence[Comparison[Any]]) -> dict[str, Any]:
    lines = [{"value": test.difference, "bounds": test.bounds, "sound": test.is_win, "floor": 0} for test in tests]
    drawn = {test.conclusion for test in tests}
    return {
        "differences": table,
        "bars": {"lines": lines, "ticks": _ticks(lines, {0})},
        "test_terms": Glossary().new_terms(table.header if table else ()),
        "conclusions": {name: text for name, text in CONCLUSIONS.items() if name in drawn},
    }


def _board(board: Board, asked: Sequence[str]) -> dict[str, Any]:
    scores, rows = tables.score_table(board), [row for _, row in board.ranking]
    floors = [row for row in board.baselines if any(tables.is_floor(board, row, key) for key in row.scores)]
    variants = {row.baseline or row.record.variant: row.meaning for row in (*board.rows, *floors) if row.meaning}
    glossary, baselines = Glossary(), tables.baseline_table(board)
    meanings = dict(zip(scores.header[scores.names :], map(_meaning, board.metrics.values()), strict=True))
    return {
        "name": set_name(board.newest.record),
        "about": about(board.newest.record),
        "headline": board.headline,
        "table": scores,
        "parts": _narrow(scores),
        "meanings": meanings,
        "metrics": dict(zip(meanings, board.keys, strict=True)) if scores.ranked_by else {},
        "baselines": _narrow(baselines, notes=True) if baselines else [],
        "variants": variants | glossary.new_terms(variants.values()),
        "terms": glossary.new_terms([*scores.header, *meanings.values(), *scores.notes]) | board.terms,
        "views": {key: _view(board, key, asked) for key in board.keys},
        "cost": tables.cost_table(board),
        "panels": [tables.panel_table(panel, board.label(row)) for row in rows for panel in row.panels],
        "curves": _curves(board),
        "made": [{"label": board.label(row), **how_made(row)} for row in rows],
        "signatures": {board.metrics[key].label: signature for key, signature in board.signatures.items()},
        "browser": browser_data(board),
    }


def _curves(board: Board) -> list[dict[str, Any]]:
    """A plot for each model and loss: a colour for a row, and a line for each seed and fold."""
    plots = []
    curves = board.curves
    for rows, name in product(grouped(curves, lambda row: row.record.model)[:MOST_MODELS], LOSSES):
        series = []
        for row, colour in zip(rows, COLOURS, strict=False):
            lines = list(filter(None, (_line(curve, name) for curve in curves[row])))
            if lines:
                series.append({"label": board.label(row), "colour": colour, "lines": lines})
        if series:
            plots.append({"title": f"{rows[0].record.model}: {LOSSES[name]} by step", "series": series})
    return plots


def _line(curve: Sequence[Point], loss: str) -> list[tuple[float, float]]:
    """The steps and finite values of one loss, thinned evenly where they are too many."""
    line = [(point["step"], point[loss]) for point in curve if math.isfinite(point.get(loss, math.nan))]
    return line[:: math.ceil(len(line) / MOST_POINTS)] if line else []


def _narrow(table: Table, *, notes: bool = False) -> list[Table]:
    """A table of scores in parts that each fit a screen. With `notes`, the last part keeps the table's."""
    figures = range(table.names, len(table.header))
    columns = np.array_split(figures, math.ceil(len(figures) / COLUMNS_TO_A_TABLE))
    *parts, last = [table.only([*range(table.names), *own], remarks=not number) for number, own in enumerate(columns)]
    return [*parts, replace(last, notes=table.notes) if notes else last]


def _meaning(metric: Description) -> str:
    low, high = metric.range
    span = f"From {low:g} to {high:g}; " if low is not None and high is not None else ""
    direction = f"{span}{'higher' if metric.higher_is_better else 'lower'} is better."
    return f"{metric.meaning} {direction[0].upper()}{direction[1:]}".strip()


def _view(whole: Board, key: str, asked: Sequence[str]) -> dict[str, Any]:
    """All that follows the metric that is chosen."""
    board, metric = replace(whole, headline=key), whole.metrics[key]
    alone, opened = board.showing([]), [*board.newest.summary.parts, *asked]
    breakdowns = []
    for by in dict.fromkeys([*opened, *board.newest.usual_breakdowns]):
        table = tables.breakdown_table(alone, by)
        if table:
            tests = _part_tests(alone, by) if by in asked else []
            breakdowns.append({"table": table, "open": by in opened, "tests": tests})
    texts = [metric.label, metric.meaning]
    usual = [row for _, row in whole.ranking]
    return {
        "label": metric.label,
        "finding": finding(board),
        "meaning": _meaning(metric),
        "terms": Glossary().new_terms(texts) | used_terms(board.terms, texts),
        "ranking": [(usual.index(row), place or "-") for place, row in board.ranking],
        "plot": _intervals(board, key),
        "breakdowns": breakdowns,
        **_differences(tables.comparison_table(board, key), compare(board, key)),
    }


def _part_tests(board: Board, by: str) -> list[Table]:
    between_parts = tables.parts_comparison_table(board, board.headline, by)
    return explained(list(filter(None, [between_parts, tables.comparison_table(board, board.headline, by)])))


def _intervals(board: Board, key: str) -> dict[str, Any] | None:
    rows = [row for _, row in board.ranking if key in row.scores]
    # A floor that all rows share gets a line. Otherwise each row's own is drawn beside it.
    if len(board.floors[key]) == 1:
        rows += [row for row in board.baselines if key in row.scores and tables.is_floor(board, row, key)][:1]
    scores, digits = [row.scores[key] for row in rows], board.metrics[key].decimals
    floors = {score.floor.value for score in scores if score.floor}
    lines = [
        {"row": row, "label": board.label(row), "text": f"{score.value:z.{digits}f}{marks(score)}"}
        | {"value": score.value, "bounds": score.bounds, "sound": score.can_win}
        | {"floor": score.floor.value if score.floor else min(floors) if len(floors) == 1 else None}
        for row, score in zip(rows, scores, strict=True)
    ]
    return {"lines": lines, "ticks": _ticks(lines, floors), "notes": mark_notes(map(marks, scores))} if lines else None


def _ticks(lines: Sequence[dict[str, Any]], floors: set[float]) -> list[float]:
    """Of an axis that holds these scores, their intervals and their floors."""
    values = list(floors)
    for line in lines:
        values += [line["value"], *(line["bounds"] or ())]
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(min(values), max(*values, min(values) + 0.001))
    return (np.round(ticks, 10) + 0).tolist()
