"""Matplotlib figures, without a display or global state."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle, product
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler

from idiomgrid.engine.scoring.significance import Interval
from idiomgrid.report.board import Board
from idiomgrid.report.identity import grouped
from idiomgrid.report.naming import set_name
from idiomgrid.report.overview import Group, Overview
from idiomgrid.report.overview_tables import mean_name
from idiomgrid.report.rows import Row
from idiomgrid.report.tables import part_label

COLOURS = ["#2563a8", "#d9730d", "#2e8b57", "#b83b5e", "#7a5cb8", "#8a6d3b", "#1f9fb5", "#666666"]
MOST_MODELS = 12
COLUMN_INCHES = 3.03
LOSSES = {"loss": "training loss", "validation_loss": "validation loss"}

_STYLE = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "font.size": 8,
    "legend.frameon": False,
    "text.parse_math": False,  # A dollar sign in a name is text.
    "svg.fonttype": "none",  # The viewer draws the text, and so shapes any script properly.
    "svg.hashsalt": "idiomgrid",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}
_SCALED = "floor = 0, best = 1"
_HOLLOW = Line2D([], [], linestyle="", marker="o", markersize=4, color="#666666", mfc="white")
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@contextmanager
def new_figure(width: float, height: float) -> Iterator[Figure]:
    """Draw and render within the block."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support|constrained_layout")
        yield Figure((width, height), layout="constrained")


def rendered(figure: Figure, kind: str) -> bytes:
    output = io.BytesIO()
    figure.savefig(output, format=kind, dpi=200, metadata=_UNDATED.get(kind))
    return output.getvalue()


def interval_plot(board: Board, kind: str) -> bytes:
    """Each row's headline and interval against its floor, as wide as a column."""
    key = board.headline
    rows = [row for place, row in board.ranking if place]
    with new_figure(COLUMN_INCHES, 0.8 + 0.3 * len(rows)) as figure:
        panel = figure.subplots()
        for place, score in enumerate(row.scores[key] for row in rows):
            _point(panel, place, score.value, score.bounds, COLOURS[0], hollow=score.above_floor is False)
            if score.floor:
                panel.plot([score.floor.value] * 2, [place - 0.5, place + 0.5], color=COLOURS[3], linewidth=1)
        panel.set_yticks(range(len(rows)), [_row_label(board, row) for row in rows])
        panel.set(xlabel=_axis_name(board), ylim=(max(len(rows), 1) - 0.5, -0.5))
        if any(row.scores[key].floor for row in rows):
            keys = [Line2D([], [], color=COLOURS[3], linewidth=1), _HOLLOW]
            figure.legend(keys, ["floor", "not shown to be above it"], loc="outside upper right", ncols=2)
        return rendered(figure, kind)


def _row_label(board: Board, row: Row) -> str:
    return "\n".join([textwrap.fill(board.label(row), 22), *row.unread_details])


class _Point(NamedTuple):
    value: float
    bounds: Interval | None
    hollow: bool


class _Band(NamedTuple):
    """A stripe of a plot, with a point for each system."""

    name: str
    points: Mapping[str, _Point]
    floor: float | None = 0
    bold: bool = False


def overview_plot(overview: Overview, kind: str) -> bytes:
    """Each system on each test set and group, scaled from the floor to 1."""
    bands = []
    for group in overview.groups:
        for one in group.scaled:
            points = {}
            for system, label in overview.labels.items():
                score = one.score(system)
                if score:
                    points[label] = _Point(*one.scaled(score.value, score.bounds), not score.above_floor)
            bands.append(_Band(set_name(one.result.record), points))
        if group.means:
            bands.append(_Band(mean_name(group), _means(overview, group), bold=True))
    return _bands_plot(bands, list(overview.labels.values()), _SCALED, kind)


def groups_plot(overview: Overview, groups: Sequence[Group], kind: str) -> bytes:
    """Each system's mean in each of these groups, such as a suite's languages."""
    bands = [_Band(group.name, _means(overview, group)) for group in groups]
    return _bands_plot(bands, list(overview.labels.values()), _SCALED, kind)


def parts_plot(board: Board, by: str, kind: str) -> bytes:
    """Each row's headline on each part of a board, such as its languages."""
    key, bands = board.headline, []
    for name, part in board.parts(by).items():
        scores = {part.label(row): row.scores[key] for row in part.rows if key in row.scores}
        points = {label: _Point(one.value, one.bounds, one.above_floor is False) for label, one in scores.items()}
        bands.append(_Band(part_label(by, name), points, part.floors[key][0].value if part.floors[key] else None))
    return _bands_plot(bands, [board.label(row) for _, row in board.ranking], _axis_name(board), kind)


def _means(overview: Overview, group: Group) -> dict[str, _Point]:
    return {
        overview.labels[one.system]: _Point(one.value, one.bounds, not one.above_floor) for one in group.means.values()
    }


def _axis_name(board: Board) -> str:
    metric = board.metrics[board.headline]
    return metric.label if metric.higher_is_better else f"{metric.label}, lower is better"


def _bands_plot(bands: Sequence[_Band], labels: Sequence[str], axis_name: str, kind: str) -> bytes:
    """As wide as a column."""
    count = len(labels)
    with new_figure(COLUMN_INCHES, min(8, 0.9 + 0.16 * count + len(bands) * (0.17 + 0.05 * count))) as figure:
        panel, keys = figure.subplots(), {}
        for number, (label, colour, marker) in enumerate(zip(labels, cycle(COLOURS), cycle("os^Dv"))):
            # Matplotlib leaves a name that begins with an underscore out of a legend.
            keys[f" {label}"] = Line2D([], [], linestyle="", marker=marker, markersize=4, color=colour)
            for place, band in enumerate(bands):
                if label in band.points:
                    value, bounds, hollow = band.points[label]
                    level = place + 0.8 * ((number + 0.5) / count - 0.5)
                    _point(panel, level, value, bounds, colour, hollow=hollow, marker=marker)
        panel.set_yticks(range(len(bands)), [textwrap.fill(band.name, 24) for band in bands])
        for place, (text, band) in enumerate(zip(panel.get_yticklabels(), bands, strict=True)):
            text.set_fontweight("bold" if band.bold else "normal")
            shade = "#dfe5ec" if band.bold else "#f4f4f4" if place % 2 else "w"
            panel.axhspan(place - 0.5, place + 0.5, color=shade, zorder=0)
            if band.floor is not None:
                [keys[" floor"]] = panel.plot(
                    [band.floor] * 2, [place - 0.5, place + 0.5], color=COLOURS[3], linewidth=0.8
                )
        if " floor" in keys:
            keys[" not shown to be above the floor"] = _HOLLOW
        panel.yaxis.grid(False)
        panel.set(xlabel=axis_name, ylim=(max(len(bands), 1) - 0.5, -0.5))
        figure.legend(keys.values(), keys, loc="outside lower center")
        return rendered(figure, kind)


def _point(
    panel: Axes, level: float, value: float, bounds: Any, colour: str, *, hollow: bool, marker: str = "o"
) -> None:
    if bounds:
        panel.plot(bounds, [level, level], color=colour, linewidth=0.9)
    panel.plot(value, level, marker, color=colour, markersize=3.5, mew=0.8, mfc="white" if hollow else None)


def loss_plots(board: Board, kind: str) -> Iterator[tuple[str, str, bytes]]:
    """Model, loss and plot, for the best rows of the best models: a colour for a row, a line for a seed and fold."""
    curves = board.curves
    for rows, name in product(grouped(curves, lambda row: row.record.model)[:MOST_MODELS], LOSSES):
        if not any(name in point for row in rows for curve in curves[row] for point in curve):
            continue
        with new_figure(COLUMN_INCHES, 2 + 0.18 * len(rows[: len(COLOURS)])) as figure:
            panel, keys = figure.subplots(), {}
            for colour, row in zip(COLOURS, rows, strict=False):
                for curve in curves[row]:
                    points = [point for point in curve if name in point]
                    line = [point["step"] for point in points], [point[name] for point in points]
                    [keys[f" {board.label(row)}"]] = panel.plot(*line, "-" if name == "loss" else ".-", color=colour)
            panel.set(xlabel="step", ylabel=LOSSES[name], title=rows[0].record.model)
            panel.locator_params(axis="x", integer=True)
            figure.legend(keys.values(), keys, loc="outside lower left")
            plot = rendered(figure, kind)
        yield rows[0].record.model, name, plot
