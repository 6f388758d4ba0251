"""Matplotlib figures, without a display or global state."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, product
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler

from idiomgrid.report.editions import System
from idiomgrid.report.identity import grouped
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.naming import set_name
from idiomgrid.report.overview import Overview
from idiomgrid.report.overview_tables import mean_name
from idiomgrid.report.rows import Row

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
    key, metric = board.headline, board.metrics[board.headline]
    rows = [row for place, row in board.ranking if place]
    with new_figure(COLUMN_INCHES, 0.8 + 0.3 * len(rows)) as figure:
        panel = figure.subplots()
        for place, score in enumerate(row.scores[key] for row in rows):
            _point(panel, place, score.value, score.bounds, COLOURS[0], hollow=score.above_floor is False)
            if score.floor:
                panel.plot([score.floor.value] * 2, [place - 0.5, place + 0.5], color=COLOURS[3], linewidth=1)
        panel.set_yticks(range(len(rows)), [_row_label(board, row) for row in rows])
        lower = ", lower is better" * (not metric.higher_is_better)
        panel.set(xlabel=f"{metric.label}{lower}", ylim=(max(len(rows), 1) - 0.5, -0.5))
        if any(row.scores[key].floor for row in rows):
            keys = [Line2D([], [], color=COLOURS[3], linewidth=1), _HOLLOW]
            figure.legend(keys, ["floor", "not shown to be above it"], loc="outside upper right", ncols=2)
        return rendered(figure, kind)


def _row_label(board: Board, row: Row) -> str:
    return "\n".join([textwrap.fill(board.label(row), 22), *row.unread_details])


def overview_plot(overview: Overview, kind: str) -> bytes:
    """Each system on each test set and group, scaled from the floor to 1, as wide as a column."""
    lines: list[tuple[str, bool, dict[System, Any]]] = []
    for group in overview.groups:
        for one in group.scaled:
            scores = {system: score for system in overview.labels if (score := one.score(system))}
            points = {name: (*one.scaled(each.value, each.bounds), each.above_floor) for name, each in scores.items()}
            lines.append((set_name(one.result.record), False, points))
        means = {system: (mean.value, mean.bounds, mean.above_floor) for system, mean in group.means.items()}
        lines += [(mean_name(group), True, means)] * bool(means)
    count = len(overview.labels)
    with new_figure(COLUMN_INCHES, min(8, 0.7 + 0.16 * count + len(lines) * (0.17 + 0.03 * count))) as figure:
        panel, keys = figure.subplots(), []
        for number, (system, colour, marker) in enumerate(zip(overview.labels, cycle(COLOURS), cycle("os^Dv"))):
            keys.append(Line2D([], [], linestyle="", marker=marker, markersize=4, color=colour))
            for place, (value, bounds, above) in (
                (at, line[2][system]) for at, line in enumerate(lines) if system in line[2]
            ):
                level = place + 0.8 * ((number + 0.5) / count - 0.5)
                _point(panel, level, value, bounds, colour, hollow=not above, marker=marker)
        panel.set_yticks(range(len(lines)), [textwrap.fill(name, 24) for name, _, _ in lines])
        for place, (text, (_, is_mean, _)) in enumerate(zip(panel.get_yticklabels(), lines, strict=True)):
            text.set_fontweight("bold" if is_mean else "normal")
            panel.axhspan(
                place - 0.5, place + 0.5, color="#dfe5ec" if is_mean else "#f4f4f4" if place % 2 else "w", zorder=0
            )
        panel.axvline(0, color=COLOURS[3], linewidth=0.8)
        panel.yaxis.grid(False)
        panel.set(xlabel="floor = 0, best = 1", ylim=(max(len(lines), 1) - 0.5, -0.5))
        labels = [*(f" {label}" for label in overview.labels.values()), " not shown to be above the floor"]
        figure.legend([*keys, _HOLLOW], labels, loc="outside lower center")
        return rendered(figure, kind)


def _point(
    panel: Axes, level: float, value: float, bounds: Any, colour: str, *, hollow: bool, marker: str = "o"
) -> None:
    if bounds:
        panel.plot(bounds, [level, level], color=colour, linewidth=0.9)
    panel.plot(value, level, marker, color=colour, markersize=3.5, mew=0.8, mfc="white" if hollow else None)


def loss_plots(board: Board, kind: str) -> Iterator[tuple[str, str, bytes]]:
    """Model, loss and plot, for the best rows of the best models: a colour for a row, a line for a seed and fold."""
    curves = {row: found for _, row in board.ranking if (found := row.curves)}
    for rows, name in product(grouped(curves, lambda row: row.record.model)[:MOST_MODELS], LOSSES):
        if not any(name in point for row in rows for curve in curves[row] for point in curve):
            continue
        with new_figure(COLUMN_INCHES, 2 + 0.18 * len(rows[: len(COLOURS)])) as figure:
            panel, keys = figure.subplots(), {}
            for colour, row in zip(COLOURS, rows, strict=False):
                for points in ([point for point in curve if name in point] for curve in curves[row]):
                    line = [point["step"] for point in points], [point[name] for point in points]
                    [keys[f" {board.label(row)}"]] = panel.plot(*line, "-" if name == "loss" else ".-", color=colour)
            panel.set(xlabel="step", ylabel=LOSSES[name], title=rows[0].record.model)
            panel.locator_params(axis="x", integer=True)
            figure.legend(keys.values(), keys, loc="outside lower left")
            plot = rendered(figure, kind)
        yield rows[0].record.model, name, plot
