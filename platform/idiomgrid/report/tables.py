"""Boards as tables of plain text, which each format then escapes and lays out in its own way."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TypeVar

import numpy as np

from idiomgrid.api.panels import Panel
from idiomgrid.engine.scoring.power import POWER
from idiomgrid.report.board import Board
from idiomgrid.report.comparisons import CONCLUSIONS, Comparison, compare, compare_parts
from idiomgrid.report.findings import finding
from idiomgrid.report.naming import language_name
from idiomgrid.report.notes import MARKS, board_notes, mark_notes, marks
from idiomgrid.report.pairs import MOST_IN_PAIRS
from idiomgrid.report.rows import Row
from idiomgrid.report.sensitivity import sensitivity

T = TypeVar("T")

COSTS: dict[str, tuple[str, Callable[[float], str]]] = {
    "seconds": ("Wall time", lambda seconds: f"{seconds:.0f} s" if seconds < 600 else f"{seconds / 60:.0f} min"),
    "gpu_hours": ("GPU hours", "{:.3g}".format),
    "peak_memory_bytes": ("Peak memory", lambda size: f"{size / 1e9:.1f} GB"),
    "trainable_parameters": ("Trainable parameters", "{:,.0f}".format),
    "requests": ("Requests", "{:,.0f}".format),
    "prompt_tokens": ("Prompt tokens", "{:,.0f}".format),
    "completion_tokens": ("Reply tokens", "{:,.0f}".format),
    "unmetered": ("Replies without a count", "{:,.0f}".format),
    "empty_share": ("Empty", "{:.0%}".format),
    "cut_off_share": ("Cut off", "{:.0%}".format),
}
TEST_HEADER = ["Ahead", "Behind", "Difference", "Paired p", "Holm p", "Welch p", "Conclusion"]
_MANY_ROWS = (
    f"Among more than {MOST_IN_PAIRS} rows, each is tested against the best, the next best and the first that ran. "
    "The correction still covers every pair."
)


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
    link: Board | None = None
    """Where the page leads from here."""

    @property
    def remarks(self) -> list[str]:
        """The settings and the warnings, for formats that show both alike."""
        return [*self.settings, *(f"warning: {warning}" for warning in self.warnings)]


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
    totals: frozenset[int] = frozenset()
    """The places of the rows that sum up those before them."""
    ranked_by: str = ""
    """The heading of the column that orders the rows, where it is one of several."""
    links: dict[int, Board] = field(default_factory=dict)
    """Where the page leads from the headings at these places."""

    @property
    def headings(self) -> list[str]:
        """The header, with a mark on the column that orders the rows."""
        return [f"{name} (ranks)" if name and name == self.ranked_by else name for name in self.header]

    @property
    def identifying(self) -> list[int]:
        """The columns of names that tell the rows apart. A narrow page can do without the others."""
        names = [at for at in range(self.names) if self.header[at] != "Seeds"]

        def differs(at: int) -> bool:
            return len({row[at].text for row in self.rows}) > 1

        differing = set(filter(differs, names))
        return sorted(differing | set(names[-1:] if self.baselines or not differing else ()))

    def only(self, columns: Sequence[int], *, remarks: bool = True) -> "Table":
        """These columns, less the baselines that have no figure in them."""

        def cut(row: list[Entry]) -> list[Entry]:
            return [row[at] if remarks else replace(row[at], settings=(), warnings=()) for at in columns]

        def has_figure(row: list[Entry]) -> bool:
            return {entry.text for entry in row[names:]} != {"-"}

        names = sum(at < self.names for at in columns)
        baselines = list(filter(has_figure, map(cut, self.baselines)))
        header, rows = [self.header[at] for at in columns], list(map(cut, self.rows))
        return replace(self, header=header, rows=rows, names=names, notes=[], baselines=baselines)

    def parts(self, width: Callable[["Table"], float], room: float) -> list["Table"]:
        """In as many parts as the room needs. Later ones repeat the names that tell rows apart."""
        found, columns = list[Table](), list(range(self.names))
        for at in range(self.names, len(self.header)):
            if columns[-1:] >= [self.names] and width(self.only([*columns, at], remarks=not found)) > room:
                found.append(self.only(columns, remarks=not found))
                columns = self.identifying
            columns = [*columns, at]
        return [*found, replace(self.only(columns, remarks=not found), notes=self.notes)]


def figures_of(rows: Iterable[Sequence[Entry]], names: int) -> list[Entry]:
    """All entries of these rows but the first few of each, which name it."""
    return list(chain.from_iterable(row[names:] for row in rows))


def one_line(text: str) -> str:
    """Without line breaks, or control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def wrapped(text: str, longest: int) -> list[str]:
    """Broken at spaces and after any hyphen, as models' names need."""
    lines = [""]
    for word in re.findall(r"[^ -]*[ -]?", one_line(text)):
        if lines[-1] and word and len(lines[-1] + word.rstrip()) > longest:
            lines.append("")
        lines[-1] += word
    return [line.rstrip() for line in lines]


def score_table(board: Board) -> Table:
    """The rows, best first, and below them the floor."""
    several = len(board.benchmarks) > 1
    rows = []
    for place, row in board.ranking:
        rank, seeds = Entry(str(place or "-"), value=place), Entry(str(len(row.seeds)), value=len(row.seeds))
        benchmark = [Entry(row.record.benchmark)] if several else []
        rows.append([rank, *benchmark, Entry(row.record.model), _variant(row), seeds, *_scores(board, row)])
    names = ["#", "Benchmark", "Model", "Variant", "Seeds"] if several else ["#", "Model", "Variant", "Seeds"]
    floor = [
        *[Entry("")] * (len(names) - 2),
        Entry("floor"),
        Entry(""),
        *(floor_entry(board, key) for key in board.keys),
    ]
    below = [floor] if any(board.floors.values()) else []
    table = Table(board.title, [*names, *_labels(board)], rows, len(names), board_notes(board), below, finding(board))
    return replace(table, name="scores", ranked_by=_ranked_by(board))


def baseline_table(board: Board) -> Table | None:
    rows = [[_variant(row), *_scores(board, row)] for row in board.baselines]
    meanings = {row.baseline: row.meaning for row in board.baselines if row.meaning}
    notes = [f"{name}: {meaning}" for name, meaning in meanings.items()]
    return Table("Baselines", ["Baseline", *_labels(board)], rows, 1, notes, name="baselines") if rows else None


def breakdown_table(board: Board, by: str) -> Table | None:
    """None unless the items fall into several parts. Of the baselines, each part shows its floor."""
    parts = board.parts(by)
    if len(parts) < 2:
        return None
    rows = []
    for name, part in parts.items():
        named = Entry(f"{name} ({part.items})", (language_name(name),) if by == "language" else ())
        rows += [
            [named, Entry(str(place or "-"), value=place), _part_name(part, row), *_scores(part, row)]
            for place, row in part.ranking
        ]
        floors = [floor_entry(part, key) for key in part.keys]
        if any(floor.text != "-" for floor in floors):
            rows.append([named, Entry(""), Entry("floor"), *floors])
    notes = mark_notes(entry.text for entry in figures_of(rows, 3))
    if not all(part.is_ranked for part in parts.values()):
        notes.append("A part of one independent item is not ranked.")
    header = [f"{by.capitalize()} (items)", "#", row_heading(board), *_labels(board)]
    return Table(f"By {by}", header, rows, 3, notes, name=f"by-{by}", ranked_by=_ranked_by(board))


def comparison_table(board: Board, key: str, by: str = "") -> Table | None:
    """Of the whole board, or within each of its parts."""
    metric = board.metrics[key]
    title = f"Differences in {metric.label}"
    if not by:
        rows = [comparison_entries(test, board.label, metric.decimals) for test in compare(board, key)]
        return Table(title, [*TEST_HEADER], rows, 2, test_notes(len(board.rows)), name="differences") if rows else None

    parts = board.parts(by)
    if len(parts) < 2:
        return None
    rows = []
    for name, part in parts.items():
        rows += [[Entry(name), *comparison_entries(test, part.label, metric.decimals)] for test in compare(part, key)]
    header = [by.capitalize(), *TEST_HEADER]
    notes = ["Each part is corrected by itself."]
    return Table(f"{title}, by {by}", header, rows, 3, notes, name=f"differences-by-{by}") if rows else None


def parts_comparison_table(board: Board, key: str, by: str) -> Table | None:
    """Each row's tests between its parts, such as Bengali against English."""
    metric, tests = board.metrics[key], compare_parts(board, key, by)
    rows = []
    for _, row in board.ranking:
        for test in tests.get(row, ()):
            entries = comparison_entries(test, lambda name: part_label(by, name), metric.decimals)
            rows.append([Entry(board.label(row)), *entries])
    header = [row_heading(board), *("p" if name == "Paired p" else name for name in TEST_HEADER)]
    notes = [
        "Parts have different items, so a gap may come from harder items or another floor.",
        "Each row is corrected by itself.",
    ]
    if len(board.parts(by)) > MOST_IN_PAIRS:
        notes.append(_MANY_ROWS.replace("rows", "parts").replace(" that ran", ""))
    title = f"{by.capitalize()} against {by}, in {metric.label}"
    return Table(title, header, rows, 3, notes, name=f"between-{by}") if rows else None


def part_label(by: str, name: str) -> str:
    return language_name(name) if by == "language" else name


def power_table(boards: Sequence[Board], difference: float) -> Table:
    """For each board, the least difference that it could show, and the items that this one needs."""

    def entry(value: float | None, digits: int = 0) -> Entry:
        return Entry("-") if value is None else Entry(f"{value:,.{digits}f}", value=value)

    rows = []
    for board in boards:
        found, metric = sensitivity(board), board.metrics[board.headline]
        figures = [Entry("-")] * 4
        if found:
            needed = [entry(found.items_needed(difference, pairs)) for pairs in (1, found.pairs)]
            figures = [entry(found.least_difference(), metric.decimals), needed[0], entry(found.pairs), needed[1]]
        rows.append([Entry(", ".join(board.benchmarks), link=board), Entry(metric.label), entry(board.items), *figures])
    header = ["Test set", "Metric", "Items", "Least difference", "Items needed", "Pairs", "Needed with correction"]
    notes = [
        f"For {POWER:.0%} power between two rows that vary from item to item as the board's best do. The last column "
        "allows for Holm's correction of that many pairs. The spread of seeds is not counted."
    ]
    return Table(f"Items needed to show a difference of {difference:g}", header, rows, 2, notes, name="power")


def panel_table(panel: Panel, row_label: str) -> Table:
    """What a plug-in has added about one row."""

    def entry(value: str | float) -> Entry:
        if isinstance(value, str):
            return Entry(value)
        return Entry(f"{value:,}" if isinstance(value, int) else f"{value:.4g}", value=value)

    names = 1 if any(row and isinstance(row[0], str) for row in panel.rows) else 0
    rows = [list(map(entry, row)) for row in panel.rows]
    return Table(f"{panel.title}: {row_label}", panel.columns, rows, names, [panel.note] if panel.note else [])


def cost_table(board: Board) -> Table | None:
    """What one cell of each row took. None if no row has a cost."""
    known = set().union(*(row.cost for row in board.rows))
    shown = {name: style for name, style in COSTS.items() if name in known}

    def entry(row: Row, name: str) -> Entry:
        return Entry(shown[name][1](row.cost[name]), value=row.cost[name]) if name in row.cost else Entry("-")

    rows = []
    for _, row in board.ranking:
        rows.append([Entry(board.label(row)), *(entry(row, name) for name in shown)])
    header = [row_heading(board), *(label for label, _ in shown.values())]
    return Table("Cost of one cell", header, rows, 1, name="cost") if shown else None


def row_heading(board: Board) -> str:
    """Of a column that has the rows' labels."""
    return "Model" if len(board.models) > 1 else "Variant"


def test_notes(rows: int) -> list[str]:
    """For a table of differences among this many rows."""
    return [_MANY_ROWS] if rows > MOST_IN_PAIRS else []


def span_text(values: Sequence[float], digits: int) -> str:
    """One figure, or the lowest and the highest."""
    ends = [min(values), max(values)] if values else []
    return "-".join(dict.fromkeys(f"{value:.{digits}f}" for value in ends)) or "-"


def interval_text(bounds: tuple[float, float] | None, digits: int) -> tuple[str, ...]:
    return (f"[{bounds[0]:z.{digits}f}, {bounds[1]:z.{digits}f}]",) if bounds else ()


def _labels(board: Board) -> list[str]:
    return [metric.label if metric.higher_is_better else f"{metric.label} ↓" for metric in board.metrics.values()]


def _ranked_by(board: Board) -> str:
    return _labels(board)[board.keys.index(board.headline)] if len(board.keys) > 1 else ""


def _part_name(part: Board, row: Row) -> Entry:
    """The row's name, with how many of its replies to these items could not be read."""
    unread = sum(sum(np.array(result.column("unread"))[row.places]) for result in row.results if result.summary.unread)
    return Entry(part.label(row), (f"{unread:,} replies unread",) if unread else ())


def _variant(row: Row) -> Entry:
    return Entry(row.variant, hint=row.meaning, settings=row.settings, warnings=tuple(row.warnings))


def _scores(board: Board, row: Row) -> list[Entry]:
    return [score_entry(board, row, key) if key in row.scores else Entry("-") for key in board.keys]


def floor_entry(board: Board, key: str) -> Entry:
    """The floor with the baseline that sets it, or the range of the rows' floors."""
    floors = board.floors[key]
    text = span_text([floor.value for floor in floors], board.metrics[key].decimals)
    return Entry(text, tuple(dict.fromkeys(floor.baseline for floor in floors)))


def is_floor(board: Board, row: Row, key: str) -> bool:
    """Whether this row is a baseline that sets the floor of another."""
    floors = board.floors[key] if row.baseline else ()
    return any(one.baseline == row.baseline and abs(one.value - row.scores[key].value) < 1e-9 for one in floors)


def score_entry(board: Board, row: Row, key: str) -> Entry:
    score, digits = row.scores[key], board.metrics[key].decimals
    details = interval_text(score.bounds, digits)
    if is_floor(board, row, key):
        details += ("floor",)
    if score.spread is not None:
        details += (f"±{score.spread:.{digits}f}",)
    if score.coverage < 1:
        details += (f"{int(score.coverage * 100 + 1e-9)}% judged",)
    elif score.items < board.items and not row.baseline:
        details += (f"{score.items:,} items",)
    hints = [f"{mark} {MARKS[mark][1]}" for mark in marks(score)]
    hints += [f"Floor: {score.floor.value:.{digits}f} ({score.floor.baseline})."] if score.floor else []
    value = score.value if score.ranked else None
    return Entry(f"{score.value:z.{digits}f}{marks(score)}", details, value, row in board.leaders[key], " ".join(hints))


def comparison_entries(test: Comparison[T], label: Callable[[T], str], digits: int) -> list[Entry]:
    return [
        Entry(label(test.first)),
        Entry(label(test.second)),
        Entry(f"{test.difference:+z.{digits}f}", interval_text(test.bounds, digits), test.difference),
        *map(p_entry, (test.p, test.p_holm, test.p_welch)),
        Entry(test.conclusion, best=test.is_win, hint=CONCLUSIONS[test.conclusion]),
    ]


def p_entry(p: float | None) -> Entry:
    return Entry("-") if p is None else Entry("<0.001" if p < 0.001 else f"{p:.3f}", value=p)
