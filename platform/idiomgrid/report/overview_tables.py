"""An overview as tables: a line for each test set, or a line for each model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from idiomgrid.report import tables
from idiomgrid.report.editions import Edition, System
from idiomgrid.report.findings import FLOOR, group_finding, overview_finding
from idiomgrid.report.identity import as_text, grouped
from idiomgrid.report.naming import listed, set_name
from idiomgrid.report.notes import mark_notes
from idiomgrid.report.overview import Group, Overview
from idiomgrid.report.tables import Entry, Table, interval_text

MOST_SYSTEMS_ACROSS = 8
"""More systems than this get a line each, and not a column."""
_SCALE = f"A mean weighs its sets equally, each scaled from its floor (0), {FLOOR}, to the best possible score (1)."
_FLOORS = "Where a baseline asks a row's own model, floors differ: marks go by the row's own, and means by the set's."


def overview_tables(overview: Overview, *, brief: bool = False) -> list[Table]:
    """For formats that cannot scroll. If brief, only the means have intervals."""
    if len(overview.labels) > MOST_SYSTEMS_ACROSS:
        found, notes = tables_by_model(overview, brief=brief)
        found[0] = replace(found[0], finding=f"{overview_finding(overview)}\n{found[0].finding}".strip())
        return [*found[:-1], replace(found[-1], notes=notes)]
    return [_table_by_set(overview, brief=brief)]


def _table_by_set(overview: Overview, *, brief: bool) -> Table:
    """A line for each test set and a column for each system."""
    rows, totals = [], set()
    for group in overview.groups:
        for one in group.sets:
            scores = [_score(overview, one, system, brief=brief) for system in overview.labels]
            rows.append([Entry(_name(one)), _items(one), _floor(one), *scores])
        if group.means:
            totals.add(len(rows))
            means = mean_entries(group, brief=brief)
            scores = [means.get(system, _NO_MEAN) for system in overview.labels]
            rows.append([Entry(mean_name(group)), Entry(""), Entry("0", value=0), *scores])
    header = ["Test set", "Items", "Floor", *overview.labels.values()]
    notes = _notes(overview, tables.figures_of(rows, 3))
    title = f"{overview.title}: models by test set"
    said = filter(None, [overview_finding(overview), *(group_finding(overview, group) for group in overview.groups)])
    return Table(title, header, rows, 1, notes, [], "\n".join(said), "overview", frozenset(totals))


def tables_by_model(overview: Overview, *, brief: bool = False) -> tuple[list[Table], list[str]]:
    """A table for each group of sets, with a line for each system, best first, and the notes that they share."""
    found = [_group_table(overview, group, brief=brief) for group in overview.groups]
    rows = chain.from_iterable(table.rows for table in found)
    return found, _notes(overview, tables.figures_of(rows, 1))


def _group_table(overview: Overview, group: Group, *, brief: bool) -> Table:
    means = mean_entries(group, brief=brief)

    def line(name: str, mean: Entry, scores: Sequence[Entry]) -> list[Entry]:
        return [Entry(name), mean, *scores] if means else [Entry(name), *scores]

    rows = []
    for system in dict.fromkeys([*means, *overview.labels]):
        scores = [_score(overview, one, system, brief=brief) for one in group.sets]
        if any(score.text != "-" for score in scores):
            rows.append(line(overview.labels[system], means.get(system, _NO_MEAN), scores))
    floors = line("Floor", Entry("0", value=0), list(map(_floor, group.sets)))
    items = line("Items", Entry(""), list(map(_items, group.sets)))
    header = ["Model", mean_name(group)] if means else ["Model"]
    header += map(_name, group.sets)
    links = {place: one.board for place, one in enumerate(group.sets, len(header) - len(group.sets))}
    title, said = f"{overview.title}: {group.name}", group_finding(overview, group)
    return Table(title, header, rows, 1, [], [floors, items], said, "overview", links=links)


def mean_comparison_table(overview: Overview) -> Table | None:
    """The tests between the systems' means in each group. None if there are none."""
    rows = []
    for group in overview.groups:
        for test in group.comparisons:
            entries = tables.comparison_entries(test, lambda mean: overview.labels[mean.system], 3)
            rows.append([Entry(group.name), *entries])
    title, header = f"{overview.title}: differences between means", ["Group", *tables.TEST_HEADER]
    notes = tables.test_notes(len(overview.labels))
    return Table(title, header, rows, 3, notes, name="mean-differences") if rows else None


def mean_name(group: Group) -> str:
    return f"Mean: {group.name}{' (unfinished)' if group.unfinished else ''}"


def _name(one: Edition) -> str:
    return set_name(one.result.record)


def _items(one: Edition) -> Entry:
    data, count = one.result.record.data, one.board.items
    text = f"{count:,}"
    if data:
        split = f"{data.folds}-fold" if data.folds else "" if data.split == "all" else data.split
        total = f" of {data.sampled_from:,}" if data.sampled_from else ""
        text = f"{text}{total} {split}".strip()
        if data.our_protocol or data.split_is_ours:
            text += "*"
    return Entry(text, value=count, hint=one.result.data)


def _floor(one: Edition) -> Entry:
    return Entry(tables.span_text(one.floors, one.metric.decimals), value=one.floor)


def _score(overview: Overview, one: Edition, system: System, *, brief: bool) -> Entry:
    if system not in one.rows:
        return Entry("not yet" if (one.benchmark, system) in overview.awaited else "-")
    row, board = one.rows[system]
    entry = tables.score_entry(board, row, board.headline)
    if board is not one.board:
        entry = replace(entry, text=f"{entry.text}¶", value=None, best=False)
    details = [] if brief else list(entry.details)
    if row.unread:
        details.append(f"{row.unread:,} unread")
    if board.headline != one.key:
        details.append(board.metrics[board.headline].label)
    text = f"{entry.text}!" if row.warnings else entry.text
    hint = " ".join([entry.hint, *row.warnings])
    return replace(entry, text=text, hint=hint, details=tuple(details), link=board)


_NO_MEAN = Entry("-", hint="It lacks a score on some of these sets.")


def mean_entries(group: Group, *, brief: bool) -> dict[System, Entry]:
    """Best first."""
    rivals = [mean.value for mean in group.means.values() if mean.comparable]
    lowest, highest = min(rivals, default=0), max(rivals, default=0)
    found = {}
    for system, mean in group.means.items():
        is_best = mean.comparable and mean.above_floor and mean.value == highest > lowest
        text = f"{mean.value:z.3f}{'' if mean.above_floor else '°'}{'' if mean.comparable else '¶'}"
        found[system] = Entry(text, interval_text(mean.bounds, 2 if brief else 3), mean.value, is_best)
    return found


def _notes(overview: Overview, scores: Sequence[Entry]) -> list[str]:
    marks = mark_notes(entry.text for entry in scores)
    return [*_about_sets(overview), *about_systems(overview), *marks]


def _about_sets(overview: Overview) -> Iterator[str]:
    usual, *others = sorted(grouped(overview.sets, lambda one: one.metric.label), key=len, reverse=True)
    named = [f"{same[0].metric.label} on {', '.join(map(_name, same))}" for same in others]
    yield f"Metric: {'; '.join([usual[0].metric.label, *named])}. Brackets hold 95% intervals, and ± is over seeds."
    if any(group.means for group in overview.groups):
        yield _SCALE
    unscaled = []
    for group in overview.groups:
        unscaled += [_name(one) for one in group.sets if one not in group.scaled]
    if unscaled:
        yield f"In no mean, for want of a floor, a best score or items of its own: {listed(unscaled)}."
    if any(abs(one.floors[-1] - one.floors[0]) > 1e-9 for one in overview.sets if one.floors):
        yield _FLOORS
    if any(_items(one).text.endswith("*") for one in overview.sets):
        yield "* The split or the protocol is ours, not the set's authors'."


def about_systems(overview: Overview) -> Iterator[str]:
    """Each system's warnings, what it learnt from, and which of its settings it has where it ran with several."""
    for system, label in overview.labels.items():
        warnings: list[str] = []
        sources: list[str] = []
        first_settings = []
        for one in overview.sets:
            if system not in one.rows:
                continue
            row = one.rows[system].row
            warnings += [f"{_name(one)}: {text}" for text in row.warnings]
            sources += [text for text in row.settings if text.startswith("trained on")]
            if row.suffix and row.names == system:
                first_settings.append(f"{', '.join(as_text(row.suffix))} on {_name(one)}")
        if warnings:
            yield f"! {label} on {'; on '.join(warnings)}."
        if sources:
            yield f"{label} is {listed(list(dict.fromkeys(sources)))}."
        if first_settings:
            yield f"{label} has the settings that it first ran with: {'; '.join(first_settings)}."
