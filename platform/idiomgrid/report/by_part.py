"""Models by language, or by any other part of the items, as a paper's main table."""

from collections import defaultdict
from dataclasses import replace

from idiomgrid.report import tables
from idiomgrid.report.board import Board
from idiomgrid.report.editions import Edition, Placed
from idiomgrid.report.findings import FLOOR, finding
from idiomgrid.report.naming import counted
from idiomgrid.report.notes import mark_notes
from idiomgrid.report.overview import Group, Overview
from idiomgrid.report.overview_tables import about_systems, mean_entries
from idiomgrid.report.tables import Entry, Table, part_label

_INTERVALS = "Brackets hold 95% intervals over items."


def board_by_part(board: Board, by: str) -> Table:
    """A line for each row, with its headline on all items and on each part."""
    key = board.headline
    columns = [("All", board), *((part_label(by, name), part) for name, part in board.parts(by).items())]
    places = {row: place for place, row in enumerate(board.rows)}
    rows = []
    for _, row in board.ranking:
        owns = [(part, part.rows[places[row]]) for _, part in columns]
        scores = [tables.score_entry(part, own, key) if key in own.scores else Entry("-") for part, own in owns]
        rows.append([Entry(board.label(row), settings=row.settings, warnings=tuple(row.warnings)), *scores])
    floors = [Entry("Floor"), *(replace(tables.floor_entry(part, key), details=()) for _, part in columns)]
    items = [Entry("Items"), *(Entry(f"{part.items:,}") for _, part in columns)]
    header = [tables.row_heading(board), *(name for name, _ in columns)]
    notes = [_INTERVALS, *mark_notes(entry.text for entry in tables.figures_of(rows, 1))]
    title = f"{board.metrics[key].label} by {by}, {board.title}"
    below = [floors, items] if board.floors[key] else [items]
    return Table(title, header, rows, 1, notes, below, finding(board), ranked_by="All")


def part_groups(overview: Overview, by: str) -> list[Group]:
    """A group for each part, such as a language, with those items of every set that has some."""
    found = defaultdict(list)
    for one in overview.sets:
        for name, part in one.board.parts(by).items():
            rows = {}
            for system, (row, board) in one.rows.items():
                own_part = board.parts(by).get(name)
                if own_part is None:
                    continue
                own_row = own_part.rows[board.rows.index(row)]
                if own_part.headline in own_row.scores:
                    rows[system] = Placed(own_row, own_part)
            if rows:
                found[part_label(by, name)].append(Edition(part, rows))
    return [Group(name, sets) for name, sets in found.items()]


def overview_by_part(overview: Overview, groups: list[Group], by: str) -> Table:
    """A line for each system, with its mean over the sets of each part."""
    means = [mean_entries(group, brief=True) for group in groups]
    rows = []
    for system, label in overview.labels.items():
        rows.append([Entry(label), *(own.get(system, Entry("-")) for own in means)])
    sets = [Entry("Test sets"), *(Entry(str(len(group.scaled))) for group in groups)]
    items = [Entry("Items")]
    for group in groups:
        count = sum(one.board.items for one in group.scaled)
        items.append(Entry(f"{count:,}"))
    notes = [
        f"Each score is the mean over the test sets that have such items, each scaled from its floor (0), {FLOOR}, to "
        f"the best possible score (1). A model needs a score on all of them. {_INTERVALS}",
        *about_systems(overview),
        *mark_notes(entry.text for entry in tables.figures_of(rows, 1)),
    ]
    title = f"{overview.title}: models by {by}, over {counted(len(overview.sets), 'test set')}"
    return Table(title, ["Model", *(group.name for group in groups)], rows, 1, notes, [sets, items])
