"""Matplotlib figures, without a display or global state."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler

from idiomgrid.report.identity import grouped
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.rows import Row
from idiomgrid.store.curves import Point, read_curve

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
            if score.low is not None and score.high is not None:
                panel.plot([score.low, score.high], [place, place], color=COLOURS[0])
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
    curves = {row: found for _, row in board.ranking if (found := _curves(row))}
    for rows in grouped(curves, lambda row: row.record.model)[:MOST_MODELS]:
        trained = [(board.label(row), curves[row]) for row in rows[: len(COLOURS)]]
        for name in LOSSES:
            if any(name in point for _, lines in trained for curve in lines for point in curve):
                yield rows[0].record.model, name, _loss_plot(rows[0].record.model, name, trained, kind)


def _curves(row: Row) -> list[list[Point]]:
    found = (read_curve(result.store, key) for result in row.results for key in result.model_steps("train"))
    return list(filter(None, found))


def _loss_plot(model: str, name: str, trained: Sequence[tuple[str, list[list[Point]]]], kind: str) -> bytes:
    with new_figure(5, 2.6 + 0.18 * len(trained)) as figure:
        panel = figure.subplots()
        for colour, (_, curves) in zip(COLOURS, trained, strict=False):
            for curve in curves:
                steps = [point["step"] for point in curve if name in point]
                losses = [point[name] for point in curve if name in point]
                panel.plot(steps, losses, "-" if name == "loss" else ".-", color=colour, linewidth=1.2, alpha=0.85)
        panel.set(xlabel="step", ylabel=LOSSES[name])
        panel.locator_params(axis="x", integer=True)
        panel.set_title(model, loc="left")
        keys = [Line2D([], [], color=colour) for colour in COLOURS[: len(trained)]]
        figure.legend(keys, [f" {label}" for label, _ in trained], loc="outside lower left")
        return rendered(figure, kind)
