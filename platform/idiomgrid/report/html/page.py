"""Fills the page's template, which escapes every value."""

import base64
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.ticker import MaxNLocator

from idiomgrid.report import tables
from idiomgrid.report.comparisons import CONCLUSIONS, Comparison, compare
from idiomgrid.report.document import Report
from idiomgrid.report.findings import finding
from idiomgrid.report.html.items import browser_data
from idiomgrid.report.identity import grouped
from idiomgrid.report.leaderboard import Board, boards
from idiomgrid.report.naming import about, set_name
from idiomgrid.report.notes import mark_notes, marks
from idiomgrid.report.overview import Overview
from idiomgrid.report.overview_tables import mean_comparison_table, overview_table
from idiomgrid.report.plots import COLOURS, LOSSES, MOST_MODELS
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
MOST_POINTS = 300
TERMS = {
    "ROUGE": (
        r"ROUGE|\bR-[12L]",
        "Recall-Oriented Understudy for Gisting Evaluation (R): words shared with the gold answer.",
    ),
    "BLEU": (r"BLEU|\bB-[123]", "Bilingual Evaluation Understudy (B): runs of words that are also in the gold answer."),
    "IV": (r"\bIV\b", "Idiomatic Validation, a score that joins literal translation (λ), picture (δ) and meaning (ρ)."),
    "Decoy": (r"(?i)decoy", "A wrong meaning, taken from another item, against which the right one must stand out."),
}
"""Each word of the field that the page spells out wherever the pattern occurs."""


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
        opening=replace(report, damage=list(store.damage.values())).opening,
        overviews=list(map(_overview, report.overviews)),
        boards=[_board(board, report.by) | {"slug": name} for board, name in report.slugs.items()],
        sweeps=sweeps,
        published=[paper.table for paper in report.published],
    )


def log_page(tracker: Tracker, records: Sequence[CellRecord]) -> None:
    """Gives each of these cells' experiments its page and its leaderboard views, from all that the store has of it."""
    store, names = tracker.store, {experiment_name(record) for record in records}
    for cells in grouped((cell for cell in read_cells(store) if experiment_name(cell) in names), experiment_name):
        report = Report(boards(store, cells))
        tracker.present(cells, as_html(report, store, cells), has_overview=bool(report.overviews))


def _overview(overview: Overview) -> dict[str, Any]:
    tests = [test for group in overview.groups for test in group.comparisons]
    return {"table": overview_table(overview), **_differences(mean_comparison_table(overview), tests)}


def _differences(table: Table | None, tests: Sequence[Comparison]) -> dict[str, Any]:
    lines = [{"value": test.difference, "bounds": test.bounds, "sound": test.is_win, "floor": 0} for test in tests]
    conclusions = {name: text for name, text in CONCLUSIONS.items() if name in {test.conclusion for test in tests}}
    return {"differences": table, "bars": {"lines": lines, "ticks": _ticks(lines, {0})}, "conclusions": conclusions}


def _board(board: Board, asked: Sequence[str]) -> dict[str, Any]:
    scores, rows = tables.score_table(board), [row for _, row in board.ranking]
    variants = {row.baseline or row.record.variant: row.meaning for row in (*board.rows, *board.baselines)}
    meanings = dict(zip(scores.header[scores.names :], map(_meaning, board.metrics.values()), strict=True))
    return {
        "name": set_name(board.newest.record),
        "about": about(board.newest.record),
        "headline": board.headline,
        "table": scores,
        "parts": _narrow(scores),
        "meanings": meanings,
        "terms": _terms(str(meanings)),
        "views": {key: _view(board, key, asked) for key in board.keys},
        "variants": {name: meaning for name, meaning in variants.items() if meaning},
        "cost": tables.cost_table(board),
        "curves": _curves(board),
        # Experts are numbered differently under each seed, so only the first seed's are shown.
        "routing": [
            {"label": board.label(row), "language": language, **use}
            for row in rows
            for language, use in row.results[0].reported("predict", "routing").items()
        ],
        "made": [{"label": board.label(row), "row": row, **row.provenance} for row in rows],
        "signatures": {board.metrics[key].label: signature for key, signature in board.signatures.items()},
        "browser": browser_data(board),
    }


def _terms(text: str) -> dict[str, str]:
    return {term: meaning for term, (pattern, meaning) in TERMS.items() if re.search(pattern, text)}


def _curves(board: Board) -> list[dict[str, Any]]:
    """A plot for each model and loss: a colour for a row, and a line for each seed and fold."""
    plots = []
    curves = {row: found for _, row in board.ranking if (found := row.curves)}
    for rows, name in product(grouped(curves, lambda row: row.record.model)[:MOST_MODELS], LOSSES):
        series = []
        for row, colour in zip(rows, COLOURS, strict=False):
            lines = [
                [(one["step"], one[name]) for one in curve if math.isfinite(one.get(name, math.nan))]
                for curve in curves[row]
            ]
            if lines := [line[:: math.ceil(len(line) / MOST_POINTS)] for line in lines if line]:
                series.append({"label": board.label(row), "colour": colour, "lines": lines})
        plots += [{"title": f"{rows[0].record.model}: {LOSSES[name]} by step", "series": series}] * bool(series)
    return plots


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


def _view(whole: Board, key: str, asked: Sequence[str]) -> dict[str, Any]:
    """All that follows the metric that is chosen."""
    board, metric = replace(whole, headline=key), whole.metrics[key]
    alone, opened = board.showing([]), [*board.newest.summary.parts, *asked]
    usual = [row for _, row in whole.ranking]
    return {
        "label": metric.label,
        "finding": finding(board),
        "meaning": _meaning(metric),
        "terms": _terms(f"{metric.label} {metric.meaning}"),
        "ranking": [(usual.index(row), place or "-") for place, row in board.ranking],
        "plot": _intervals(board, key),
        "breakdowns": [
            {
                "table": table,
                "open": by in opened,
                "tests": tables.comparison_table(alone, key, by) if by in asked else None,
            }
            for by in dict.fromkeys([*opened, *BREAKDOWNS])
            if (table := tables.breakdown_table(alone, by))
        ],
        **_differences(tables.comparison_table(board, key), compare(board, key)),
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


def _ticks(lines: Sequence[dict[str, Any]], floors: set[float]) -> list[float]:
    """Of an axis that holds these scores, their intervals and their floors."""
    values = [*floors, *(value for line in lines for value in (line["value"], *(line["bounds"] or ())))]
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(min(values), max(*values, min(values) + 0.001))
    return (np.round(ticks, 10) + 0).tolist()
