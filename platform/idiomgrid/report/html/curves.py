"""Loss curves: a plot for each model, a colour for each variant, a line for each seed and fold."""

from collections.abc import Sequence

from matplotlib.lines import Line2D

from idiomgrid.report.leaderboard import Board
from idiomgrid.report.plots import COLOURS, new_figure, rendered
from idiomgrid.report.rows import Row, grouped
from idiomgrid.store.curves import Point, read_curve

MOST_PLOTS = 12


def curve_plots(board: Board) -> list[bytes]:
    """As SVG, for the best rows of the best models. MLflow has every curve."""
    plots = []
    for rows in grouped((row for _, row in board.ranking), lambda row: row.record.model):
        if trained := [(board.label(row), curves) for row in rows if (curves := _curves(row))]:
            plots.append(_plot(rows[0].record.model, trained[: len(COLOURS)]))
        if len(plots) == MOST_PLOTS:
            break
    return plots


def _curves(row: Row) -> list[list[Point]]:
    found = (read_curve(result.store, key) for result in row.results for key in result.record.artifacts("train"))
    return list(filter(None, found))


def _plot(model: str, trained: Sequence[tuple[str, list[list[Point]]]]) -> bytes:
    with new_figure(10, 3) as figure:
        validated = any("validation_loss" in point for _, curves in trained for curve in curves for point in curve)
        names = ["loss", "validation_loss"] if validated else ["loss"]
        panels = dict(zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True))
        for name, panel in panels.items():
            for colour, (_, curves) in zip(COLOURS, trained, strict=False):
                for curve in curves:
                    steps = [point["step"] for point in curve if name in point]
                    losses = [point[name] for point in curve if name in point]
                    panel.plot(steps, losses, "-" if name == "loss" else ".-", color=colour, linewidth=1.2, alpha=0.85)
            panel.set(xlabel="step", ylabel="training loss" if name == "loss" else "validation loss")
            panel.xaxis.get_major_locator().set_params(integer=True)
        panels["loss"].set_title(model, loc="left")
        keys = [Line2D([], [], color=colour) for colour in COLOURS[: len(trained)]]
        figure.legend(keys, [f" {label}" for label, _ in trained], loc="outside right upper")
        return rendered(figure, "svg")
