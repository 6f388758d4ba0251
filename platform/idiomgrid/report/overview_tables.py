"""An overview as tables, and what it says of model against model."""

from collections.abc import Iterator
from dataclasses import replace

from idiomgrid.report import tables
from idiomgrid.report.findings import listed
from idiomgrid.report.identity import grouped
from idiomgrid.report.naming import set_name
from idiomgrid.report.notes import mark_notes
from idiomgrid.report.overview import Group, Overview, System, TestSet, system_of
from idiomgrid.report.tables import Entry, Table, interval_text

_SCALE = "A mean weighs its sets equally, each scaled from its floor (0) to the best possible score (1)."
_FLOORS = "Where a baseline uses a row's own model, floors differ: marks go by the row's own, and means by the lowest."


def overview_table(overview: Overview, *, brief: bool = False) -> Table:
    """A line for each test set and a column for each system. If brief, only the means have intervals."""
    rows, totals = [], set()
    for group in overview.groups:
        for one in group.sets:
            scores = [_score(one, system, brief=brief) for system in overview.labels]
            rows.append([Entry(set_name(one.result.record), link=one.board), _items(one), _floor(one), *scores])
        if group.means:
            totals.add(len(rows))
            names = [Entry(f"Mean: {group.name}"), Entry(""), Entry("0", value=0)]
            rows.append([*names, *(_mean(group, system, brief=brief) for system in overview.labels)])
    notes = [*_notes(overview), *mark_notes(entry.text for row in rows for entry in row[3:])]
    header, title = ["Test set", "Items", "Floor", *overview.labels.values()], f"{overview.name}: models by test set"
    return Table(title, header, rows, 1, notes, [], "\n".join(_finding(overview)), "overview", frozenset(totals))


def mean_comparison_table(overview: Overview) -> Table | None:
    rows = [
        [Entry(group.name), *tables.comparison_entries(test, lambda row: overview.labels[system_of(row)], 3)]
        for group in overview.groups
        for test in group.comparisons
    ]
    title, header = f"{overview.name}: differences between means", ["Group", *tables.TEST_HEADER]
    return Table(title, header, rows, 3, [tables.TEST_NOTE], name="mean-differences") if rows else None


def _items(one: TestSet) -> Entry:
    data, count = one.result.record.data, one.board.items
    text = f"{count:,}"
    if data:
        split = f"{data.folds}-fold" if data.folds else "" if data.split == "all" else data.split
        total = f" of {data.sampled_from:,}" if data.sampled_from else ""
        text = f"{text}{total} {split}".strip() + "*" * bool(data.our_protocol or data.split_is_ours)
    return Entry(text, value=count, hint=one.result.data)


def _floor(one: TestSet) -> Entry:
    figures = list(dict.fromkeys(f"{value:.{one.metric.decimals}f}" for value in (*one.floors[:1], *one.floors[-1:])))
    return Entry("-".join(figures) or "-", value=next(iter(one.floors), None))


def _score(one: TestSet, system: System, *, brief: bool) -> Entry:
    if system not in one.rows:
        return Entry("-")
    row, board = one.rows[system]
    entry = tables.score_entry(board, row, board.headline)
    if board is not one.board:
        entry = replace(entry, text=f"{entry.text}¶", value=None, best=False)
    other = (board.metrics[board.headline].label,) * (board.headline != one.key)
    text, hint = entry.text + "!" * bool(row.warnings), " ".join([entry.hint, *row.warnings])
    return replace(entry, text=text, hint=hint, details=(*(() if brief else entry.details), *other), link=board)


def _mean(group: Group, system: System, *, brief: bool) -> Entry:
    if not (mean := group.means.get(system)):
        return Entry("-", hint="It lacks a score on some of these sets.")
    rivals = [one.value for one in group.means.values() if one.comparable]
    best = mean.comparable and mean.above_floor and mean.value == max(rivals) > min(rivals)
    text = f"{mean.value:z.3f}{'°' * (not mean.above_floor)}{'¶' * (not mean.comparable)}"
    return Entry(text, interval_text(mean.bounds, 2 if brief else 3), mean.value, best)


def _notes(overview: Overview) -> Iterator[str]:
    usual, *others = sorted(grouped(overview.sets, lambda one: one.metric.label), key=len, reverse=True)
    named = [f"{same[0].metric.label} on {', '.join(set_name(one.result.record) for one in same)}" for same in others]
    yield f"Metric: {'; '.join([usual[0].metric.label, *named])}. Brackets hold 95% intervals, and ± is over seeds."
    if any(group.means for group in overview.groups):
        yield _SCALE
    if unscaled := [
        set_name(one.result.record) for group in overview.groups for one in group.sets if one not in group.scaled
    ]:
        yield f"In no mean, for want of a floor, a best score or items of its own: {listed(unscaled)}."
    if any(one.floors[-1] - one.floors[0] > 1e-9 for one in overview.sets if one.floors):
        yield _FLOORS
    if any(_items(one).text.endswith("*") for one in overview.sets):
        yield "* The split or the protocol is ours, not the set's authors'."
    for system, label in overview.labels.items():
        rows = [(one, one.rows[system][0]) for one in overview.sets if system in one.rows]
        if warnings := [f"{set_name(one.result.record)}: {text}" for one, row in rows for text in row.warnings]:
            yield f"! {label} on {'; on '.join(warnings)}."
        if sources := dict.fromkeys(text for _, row in rows for text in row.settings if text.startswith("trained on")):
            yield f"{label} is {listed(list(sources))}."


def _finding(overview: Overview) -> Iterator[str]:
    scores = [row.scores[board.headline] for one in overview.sets for row, board in one.rows.values()]
    means = [mean for group in overview.groups for mean in group.means.values()]
    if means and not any(one.above_floor for one in scores) and not any(one.above_floor for one in means):
        yield "No row is above the floor on any test set."
        return
    for group in (group for group in overview.groups if group.means):
        yield f"{group.name[:1].upper()}{group.name[1:]}: {_of_group(overview, group)}."


def _of_group(overview: Overview, group: Group) -> str:
    above = [(system, mean) for system, mean in group.means.items() if mean.above_floor]
    if not above:
        return "no mean is above the floor"
    system, mean = next((entry for entry in above if entry[1].comparable), above[0])
    tests = [test for test in group.comparisons if test.first is mean.rows[0]]
    beaten, tied = ([overview.labels[system_of(t.second)] for t in tests if t.is_win == won] for won in (True, False))
    untested = ", with other seeds untested" * any(test.is_win and not test.seeds_tested for test in tests)
    clauses = [f"is better than {listed(beaten)}{untested}"] * bool(beaten)
    clauses += [f"cannot be told from {listed(tied)}"] * bool(tied)
    return f"{overview.labels[system]} ({mean.value:.3f}) {', and '.join(clauses) or 'is above the floor'}"
