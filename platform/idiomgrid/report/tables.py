"""Boards as tables of plain text, which each format then escapes and lays out in its own way."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from idiomgrid.report.comparisons import CONCLUSIONS, Comparison, compare
from idiomgrid.report.findings import finding
from idiomgrid.report.identity import as_text
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.notes import MARKS, board_notes, mark_notes, marks
from idiomgrid.report.rows import Row, Score

COSTS: dict[str, tuple[str, Callable[[float], str]]] = {
    "seconds": ("Wall time", lambda seconds: f"{seconds:.0f} s" if seconds < 600 else f"{seconds / 60:.0f} min"),
    "gpu_hours": ("GPU hours", "{:.3g}".format),
    "peak_memory_bytes": ("Peak memory", lambda size: f"{size / 1e9:.1f} GB"),
    "trainable_parameters": ("Trainable parameters", "{:,.0f}".format),
    "empty_share": ("Empty", "{:.0%}".format),
    "cut_off_share": ("Cut off", "{:.0%}".format),
}
_TEST_HEADER = ["Ahead", "Behind", "Difference", "Paired p", "Holm p", "Welch p", "Conclusion"]
_TEST_NOTE = "The paired test is over items, and Holm corrects it for the number of pairs. Welch's test is over seeds."


@dataclass(frozen=True)
class Entry:
    text: str
    details: tuple[str, ...] = ()
    """Smaller print: the interval, then the spread of seeds, then coverage."""
    value: float | None = None
    """To sort by."""
    best: bool = False
    hint: str = ""
    """What the text or its marks mean, for formats that can show it on request."""
    settings: tuple[str, ...] = ()
    """How the row that this names differs from the others."""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Entry]]
    names: int
    """How many of the first columns name a row. The rest hold figures."""
    notes: list[str] = field(default_factory=list)
    baselines: list[list[Entry]] = field(default_factory=list)
    """Rows below a rule, which are not ranked."""
    finding: str = ""
    """Stands before the title."""
    name: str = "table"
    """For files and LaTeX labels."""


def one_line(text: str) -> str:
    """Without line breaks, or control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def score_table(board: Board) -> Table:
    several = len(board.benchmarks) > 1
    rows = [
        [
            Entry(str(place or "-"), value=place),
            *([Entry(row.record.benchmark)] * several),
            Entry(row.record.model),
            _variant(row),
            Entry(str(len(row.seeds)), value=len(row.seeds)),
            *_scores(board, row),
        ]
        for place, row in board.ranking
    ]
    baselines = [
        [*[Entry("")] * (1 + several), Entry("baseline"), _variant(row), Entry(""), *_scores(board, row)]
        for row in board.baselines
    ]
    names = ["#", *["Benchmark"] * several, "Model", "Variant", "Seeds"]
    header = [*names, *_labels(board)]
    return Table(board.title, header, rows, len(names), board_notes(board), baselines, finding(board), "scores")


def breakdown_table(board: Board, by: str) -> Table | None:
    """None unless the items fall into several parts. Of the baselines, each part shows its floor."""
    parts = board.parts(by)
    if len(parts) < 2:
        return None
    rows = []
    for name, part in parts.items():
        named = Entry(f"{name} ({part.items})")
        rows += [
            [named, Entry(str(place or "-"), value=place), Entry(part.label(row)), *_scores(part, row)]
            for place, row in part.ranking
        ]
        floors = [_floor(part, key) for key in part.keys]
        if any(floor.text != "-" for floor in floors):
            rows.append([named, Entry(""), Entry("floor"), *floors])
    notes = mark_notes(score for part in parts.values() for row in part.rows for score in row.scores.values())
    if not all(part.is_ranked for part in parts.values()):
        notes.append("A part of one independent item is not ranked.")
    header = [f"{by[:1].upper()}{by[1:]} (items)", "#", "Variant", *_labels(board)]
    return Table(f"By {by}", header, rows, 3, notes, name=f"by-{by}")


def comparison_table(board: Board, key: str) -> Table | None:
    rows = [_comparison(board, key, test) for test in compare(board, key)]
    title = f"Differences in {board.metrics[key].label}"
    return Table(title, _TEST_HEADER, rows, 2, [_TEST_NOTE], name="differences") if rows else None


def part_comparison_table(board: Board, by: str) -> Table | None:
    key, parts = board.headline, board.parts(by)
    rows = [
        [Entry(name), *_comparison(part, key, test)]
        for name, part in (parts.items() if len(parts) > 1 else ())
        for test in compare(part, key)
    ]
    title, note = f"Differences in {board.metrics[key].label}, by {by}", "Each part is corrected by itself."
    header = [by[:1].upper() + by[1:], *_TEST_HEADER]
    return Table(title, header, rows, 3, [note], name=f"differences-by-{by}") if rows else None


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
    header = ["Variant", *(label for label, _ in shown.values())]
    return Table("Cost of one cell", header, rows, 1, name="cost") if shown else None


def interval_text(low: float | None, high: float | None, digits: int) -> tuple[str, ...]:
    return () if low is None else (f"[{low:z.{digits}f}, {high:z.{digits}f}]",)


def _labels(board: Board) -> list[str]:
    return [metric.label + " ↓" * (not metric.higher_is_better) for metric in board.metrics.values()]


def _variant(row: Row) -> Entry:
    settings = as_text({name: value for name, value in row.differences.items() if name not in row.telling})
    return Entry(row.variant, hint=row.meaning, settings=tuple(settings), warnings=tuple(row.warnings))


def _scores(board: Board, row: Row) -> list[Entry]:
    entries = []
    for key in board.keys:
        entry = (
            score_entry(board, key, row.scores[key], best=row in board.best(key)) if key in row.scores else Entry("-")
        )
        if row.baseline and key in row.scores and any(_is_floor(row, other, key) for other in board.rows):
            entry = replace(entry, details=(*entry.details, "floor"))
        entries.append(entry)
    return entries


def _is_floor(baseline: Row, row: Row, key: str) -> bool:
    floor = row.scores[key].floor if key in row.scores else None
    return (
        floor is not None
        and floor.baseline == baseline.baseline
        and abs(floor.value - baseline.scores[key].value) < 1e-9
    )


def _floor(board: Board, key: str) -> Entry:
    """That of the best row which has one."""
    floors = (row.scores[key].floor for _, row in board.ranking if key in row.scores.keys() - row.incomparable)
    floor = next(filter(None, floors), None)
    return Entry(f"{floor.value:.{board.metrics[key].decimals}f}", (floor.baseline,)) if floor else Entry("-")


def score_entry(board: Board, key: str, score: Score, *, best: bool) -> Entry:
    digits = board.metrics[key].decimals
    exact = score.floor is None and score.low is not None and score.high is not None and score.high - score.low < 1e-9
    details = () if exact else interval_text(score.low, score.high, digits)  # Chance has no interval worth showing.
    if score.spread is not None:
        details += (f"±{score.spread:.{digits}f}",)
    if score.coverage < 1:
        details += (f"{int(score.coverage * 100 + 1e-9)}% judged",)
    hints = [f"{mark} {MARKS[mark][1]}" for mark in marks(score)]
    hints += [f"Floor: {score.floor.value:.{digits}f} ({score.floor.baseline})."] if score.floor else []
    value = score.value if score.ranked else None
    return Entry(f"{score.value:z.{digits}f}{marks(score)}", details, value, best, " ".join(hints))


def _comparison(board: Board, key: str, test: Comparison) -> list[Entry]:
    digits = board.metrics[key].decimals
    return [
        Entry(board.label(test.first)),
        Entry(board.label(test.second)),
        Entry(f"{test.difference:+z.{digits}f}", interval_text(test.low, test.high, digits), test.difference),
        *map(_p_value, (test.p, test.p_holm, test.p_welch)),
        Entry(test.conclusion, best=test.is_win, hint=CONCLUSIONS[test.conclusion]),
    ]


def _p_value(p: float | None) -> Entry:
    return Entry("-") if p is None else Entry("<0.001" if p < 0.001 else f"{p:.3f}", value=p)
