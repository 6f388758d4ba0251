"""A board as tables of plain text, which each format then escapes and lays out in its own way."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from idiomgrid.metrics.registry import METRICS
from idiomgrid.report.comparisons import Comparison
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.notes import LOW_COVERAGE, UNRELIABLE, board_notes
from idiomgrid.report.rows import Row, Score

COSTS: dict[str, tuple[str, Callable[[float], str]]] = {
    "seconds": ("Wall time", lambda seconds: f"{seconds:.0f} s" if seconds < 600 else f"{seconds / 60:.0f} min"),
    "gpu_hours": ("GPU hours", "{:.3g}".format),
    "peak_memory_bytes": ("Peak memory", lambda size: f"{size / 1e9:.1f} GB"),
    "trainable_parameters": ("Trainable parameters", "{:,.0f}".format),
    "empty_share": ("Empty", "{:.0%}".format),
    "cut_off_share": ("Cut off", "{:.0%}".format),
}


@dataclass(frozen=True)
class Entry:
    text: str
    details: tuple[str, ...] = ()
    """Smaller print: the interval, then the spread of seeds, then coverage."""
    value: float | None = None
    """To sort by."""
    best: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Entry]]
    names: int
    """How many of the first columns name a row. The rest hold figures."""
    notes: list[str] = field(default_factory=list)


def one_line(text: str) -> str:
    """Without line breaks, or control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def score_table(board: Board) -> Table:
    best = {key: _best([row.scores.get(key) for row in board.rows]) for key in board.keys}
    rows = [
        [Entry(str(place or "-"), value=place), *_names(board, row), *score_entries(row.scores, board.keys, best)]
        for place, row in board.ranking
    ]
    names = ["#", *_name_header(board)]
    return Table(board.title, [*names, *labels(board.keys)], rows, len(names), board_notes(board))


def breakdown_table(board: Board, by: str) -> Table | None:
    """None unless the items fall into several parts."""
    slices = board.rows[0].slices(by)
    if len(slices) < 2:
        return None
    rows = []
    for name, chosen in slices.items():
        scores = {row: row.scores_of(chosen) for _, row in board.ranking}
        best = {key: _best([found.get(key) for found in scores.values()]) for key in board.keys}
        part = Entry(f"{name} ({chosen.sum()})")
        rows += [[part, Entry(board.label(row)), *score_entries(scores[row], board.keys, best)] for row in scores]
    return Table(f"By {by}", [f"{by.capitalize()} (items)", "Variant", *labels(board.keys)], rows, 2)


def comparison_table(board: Board, key: str, comparisons: Sequence[Comparison]) -> Table | None:
    digits = METRICS[key].decimals
    rows = [
        [
            Entry(board.label(test.first)),
            Entry(board.label(test.second)),
            Entry(f"{test.difference:+.{digits}f}", interval_text(test.low, test.high, digits), test.difference),
            *map(_p_value, (test.p, test.p_holm, test.p_welch)),
            Entry(test.verdict, best=test.differs),
        ]
        for test in comparisons
    ]
    header = ["Higher", "Lower", "Difference", "Paired p", "Holm p", "Welch p", "Verdict"]
    note = "The paired test is over items, and Holm corrects it for the number of pairs. Welch's test is over seeds."
    return Table(f"Differences in {METRICS[key].label}", header, rows, 2, [note]) if rows else None


def cost_table(board: Board) -> Table | None:
    shown = {name: style for name, style in COSTS.items() if any(name in row.cost for row in board.rows)}
    rows = [
        [Entry(board.label(row))]
        + [
            Entry(show(row.cost[name]), value=row.cost[name]) if name in row.cost else Entry("-")
            for name, (_, show) in shown.items()
        ]
        for _, row in board.ranking
    ]
    return Table("Cost of one cell", ["Variant", *(label for label, _ in shown.values())], rows, 1) if shown else None


def labels(keys: Sequence[str]) -> list[str]:
    return [METRICS[key].label for key in keys]


def score_entries(scores: Mapping[str, Score], keys: Sequence[str], best: Mapping[str, float | None]) -> list[Entry]:
    return [_score_entry(key, scores[key], best.get(key)) if key in scores else Entry("-") for key in keys]


def _score_entry(key: str, score: Score, best: float | None) -> Entry:
    digits = METRICS[key].decimals
    marks = ("" if score.ranked else LOW_COVERAGE) + ("" if score.reliable else UNRELIABLE)
    details = interval_text(score.low, score.high, digits)
    if score.spread is not None:
        details += (f"±{score.spread:.{digits}f}",)
    if score.coverage < 1:
        details += (f"{int(score.coverage * 100 + 1e-9)}% judged",)
    value = score.value if score.ranked else None
    return Entry(f"{score.value:.{digits}f}{marks}", details, value, best is not None and value == best)


def _best(scores: Sequence[Score | None]) -> float | None:
    values = [score.value for score in scores if score and score.ranked and score.reliable]
    return max(values) if values and max(values) - min(values) > 1e-9 else None


def interval_text(low: float | None, high: float | None, digits: int) -> tuple[str, ...]:
    return () if low is None else (f"[{low:z.{digits}f}, {high:z.{digits}f}]",)


def _p_value(p: float | None) -> Entry:
    return Entry("-") if p is None else Entry("<0.001" if p < 0.001 else f"{p:.3f}", value=p)


def _name_header(board: Board) -> list[str]:
    return [*(["Benchmark"] if len(board.benchmarks) > 1 else []), "Model", "Variant", "Seeds"]


def _names(board: Board, row: Row) -> list[Entry]:
    benchmark = [Entry(row.record.benchmark)] if len(board.benchmarks) > 1 else []
    return [*benchmark, Entry(row.record.model), Entry(row.variant), Entry(str(len(row.seeds)), value=len(row.seeds))]
