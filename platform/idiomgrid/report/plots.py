"""Matplotlib figures, without a display or global state."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler

from idiomgrid.report.identity import grouped
from idiomgrid.report.leaderboard import Board

COLOURS = ["#2563a8", "#d9730d", "#2e8b57", "#b83b5e", "#7a5cb8", "#8a6d3b", "#1f9fb5", "#666666"]
MOST_MODELS = 12
LOSSES = {"loss": "training loss", "validation_loss": "validation loss"}

_STYLE = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # A dollar sign in a name is text.
    "svg.fonttype": "none",  # The viewer draws the text, and so shapes any script properly.
    "svg.hashsalt": "idiomgrid",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}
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


def interval_plot(board: Board, key: str, kind: str) -> bytes:
    """Each row's score and interval against its floor. A point is hollow unless it is shown to be above it."""
    rows = [row for _, row in board.ranking if key in row.scores and row.scores[key].ranked]
    with new_figure(6, 1.1 + 0.28 * len(rows)) as figure:
        panel = figure.subplots()
        for place, row in enumerate(rows):
            score = row.scores[key]
            if score.bounds:
                panel.plot(score.bounds, [place, place], color=COLOURS[0])
            panel.plot(score.value, place, "o", color=COLOURS[0], mfc="white" if score.above_floor is False else None)
            if score.floor:
                panel.plot([score.floor.value] * 2, [place - 0.5, place + 0.5], color=COLOURS[3], linewidth=1)
        panel.set_yticks(range(len(rows)), [board.label(row) for row in rows])
        lower = ", lower is better" * (not board.metrics[key].higher_is_better)
        panel.set(xlabel=f"{board.metrics[key].label}, with 95% interval{lower}", ylim=(max(len(rows), 1) - 0.5, -0.5))
        if any(row.scores[key].floor for row in rows):
            marks = [Line2D([], [], color=COLOURS[3], linewidth=1)]
            marks.append(Line2D([], [], linestyle="", marker="o", color=COLOURS[0], mfc="white"))
            figure.legend(marks, ["floor", "not shown to be above the floor"], loc="outside upper right", ncols=2)
        return rendered(figure, kind)


def loss_plots(board: Board, kind: str) -> Iterator[tuple[str, str, bytes]]:
    """Model, loss and plot, for the best rows of the best models: a colour for a row, a line for a seed and fold."""
    curves = {row: found for _, row in board.ranking if (found := row.curves)}
    for rows, name in product(grouped(curves, lambda row: row.record.model)[:MOST_MODELS], LOSSES):
        if not any(name in point for row in rows for curve in curves[row] for point in curve):
            continue
        with new_figure(5, 2.6 + 0.18 * len(rows[: len(COLOURS)])) as figure:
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
