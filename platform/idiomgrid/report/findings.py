"""A result in a few plain sentences, made from its tests: what was asked, who did best, and what is still open."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import median

from idiomgrid.api.metrics.base import Description
from idiomgrid.report.board import Board
from idiomgrid.report.comparisons import compare
from idiomgrid.report.identity import grouped
from idiomgrid.report.naming import counted, listed
from idiomgrid.report.overview import Group, Mean, Overview
from idiomgrid.report.rows import Row, merit
from idiomgrid.store import migrate
from idiomgrid.store.cells import CellRecord

FLOOR = "the score that a baseline gets without understanding"
"""True of any metric. `floor_meaning` says which baselines count."""


def finding(board: Board) -> str:
    metric = board.metrics[board.headline]
    rows = [row for place, row in board.ranking if place]
    asked = f"{_were_asked([row.names for row in board.rows], [board.newest.record])} on {_items(board, rows)}"
    if not rows:
        return f"{asked}, but too few answers have a score in {metric.label} to be ranked."
    if not any(row.scores[board.headline].reliable for row in rows):
        return f"{asked}, but {metric.label} cannot be trusted on this data, so no answers are shown to be good."
    if is_on_floor(board):
        subject = "it is not" if len(board.rows) == 1 else "none is"
        floor = f"the floor ({_floors(board)} in {metric.label}), {floor_meaning([metric])}"
        sentences = [f"{asked}, and {subject} shown to beat {floor}."]
    else:
        best = next((row for row in rows if row.scores[board.headline].can_win), rows[0])
        tied = [board.label(row) for row in rows if _merit(board, row) == _merit(board, best)]
        figure = f"{best.scores[board.headline].value:.{metric.decimals}f} in {metric.label}"
        # A low share of one kind of mistake may come from making other mistakes.
        led = "did best" if metric.higher_is_better else "scored lowest"
        outcome = f"scored {figure}" if len(board.rows) == 1 else f"{listed(tied)} {led}, with {figure}"
        sentences = [f"{asked}, and {outcome}.", *_above_floor(board, rows), *_lead(board, rows, best)]
        sentences += _without_model(board, rows)
    if any(row.scores[board.headline].outdated for row in rows):
        sentences.append("These scores are outdated.")
    return " ".join(sentences)


def floor_meaning(metrics: Iterable[Description]) -> str:
    """What the floor of these metrics is, as a phrase."""
    is_strict = {metric.label: metric.strict_floor for metric in metrics}
    strict = [label for label in is_strict if is_strict[label]]
    if len(strict) == len(is_strict):
        return "the best score of an answer that needs no model"
    exception = f" or, in {listed(strict)}, of any answer that needs no model" if strict else ""
    return f"the best score of an answer that ignores the input{exception}"


def is_on_floor(board: Board) -> bool:
    """Whether the headline has a floor, and no row is shown to be above it."""
    scores = [row.scores[board.headline] for row in board.rows if board.headline in row.scores]
    return bool(scores) and all(score.above_floor is False for score in scores)


def opening(boards: Sequence[Board]) -> str | None:
    """The first line of a report with several boards, if on any of them no row is above the floor."""
    failed = [board for board in boards if is_on_floor(board)]
    if len(boards) < 2 or not failed:
        return None
    names = listed(list(dict.fromkeys(name for board in failed for name in board.benchmarks)))
    where = "each" if len(failed) == len(boards) else str(len(failed))
    return f"On {where} of these {len(boards)} leaderboards ({names}), no model is shown to beat the floor, {FLOOR}."


def _were_asked(names: Sequence[tuple[str, str]], sets: Iterable[CellRecord]) -> str:
    """`3 models were asked to explain idioms`, from each row's model and variant."""
    models = list(dict.fromkeys(model for model, _ in names))
    who = models[0] if len(models) == 1 else counted(len(models), "model")
    if len(names) > len(models):
        who += f", run in {len(names)} ways,"
    questions = {(record.data and record.data.asks, migrate.presentation(record).purpose) for record in sets}
    purposes = {purpose for _, purpose in questions}
    question = questions.pop()[0] if len(questions) == 1 else None
    what = f"“{question}”" if question else purposes.pop() if len(purposes) == 1 else None
    return f"{who} {'was' if len(models) == 1 else 'were'} {f'asked {what}' if what else 'tested'}"


def _merit(board: Board, row: Row) -> float:
    return merit(board.metrics[board.headline], row.scores[board.headline].value)


def _items(board: Board, rows: Sequence[Row]) -> str:
    counts = sorted({row.scores[board.headline].items for row in rows}) or [board.items]
    scored = " to ".join(f"{count:,}" for count in dict.fromkeys([counts[0], counts[-1]]))
    return f"{scored} {'items' if counts == [board.items] else 'scored items'}"


def _floors(board: Board) -> str:
    values, digits = (
        sorted(floor.value for floor in board.floors[board.headline]),
        board.metrics[board.headline].decimals,
    )
    return " to ".join(dict.fromkeys(f"{value:.{digits}f}" for value in (values[0], values[-1])))


def _above_floor(board: Board, rows: Sequence[Row]) -> Iterator[str]:
    if not board.floors[board.headline]:
        return
    above = [board.label(row) for row in rows if row.scores[board.headline].above_floor]
    floor = f"the floor ({_floors(board)}), {floor_meaning([board.metrics[board.headline]])}"
    if not above:
        yield f"None is shown to beat {floor}."
    elif len(above) < len(rows):
        yield f"Only {listed(above)} {'is' if len(above) == 1 else 'are'} shown to beat {floor}."
    else:
        yield f"{'That beats' if len(rows) == 1 else 'All beat'} {floor}."


def _without_model(board: Board, rows: Sequence[Row]) -> Iterator[str]:
    """A baseline that reads the input may set no floor, but a reader must know if no row beats it."""
    key, metric = board.headline, board.metrics[board.headline]
    others = [row for row in board.baselines if key in row.scores and not row.counts_towards_floor(key)]
    best = max(others, key=lambda row: _merit(board, row), default=None)
    if best and _merit(board, best) >= _merit(board, rows[0]):
        figure = f"{best.scores[key].value:.{metric.decimals}f}"
        yield f"But no row beats the baseline {best.variant} ({figure}), which needs no model."


def _lead(board: Board, rows: Sequence[Row], best: Row) -> Iterator[str]:
    if len(rows) == 1:
        return
    metric, tests = board.metrics[board.headline], compare(board, board.headline)
    own = [test for test in tests if best in (test.first, test.second)]
    wins = [test for test in own if test.is_win and test.first is best]
    if wins:
        untested = "" if all(test.seeds_tested for test in wins) else ", though other seeds are untested"
        yield f"{board.label(best)} is better than {listed([board.label(test.second) for test in wins])}{untested}."
    elif others := [test for test in tests if test.is_win]:
        yield f"{board.label(others[0].first)} is better than {board.label(others[0].second)}."
    else:
        yield "No row is shown to be better than another."
    by_seeds = [test for test in own if test.conclusion == "within seed spread"]
    by_items = [test for test in own if test.conclusion in ("too few items to tell", "no difference shown")]
    subject = "it" if wins else board.label(best)
    for cause, undecided in (("These items", by_items), ("The seeds", by_seeds)):
        if undecided:
            rivals = listed([board.label(test.second if test.first is best else test.first) for test in undecided])
            reaches = [(test.bounds[1] - test.bounds[0]) / 2 for test in undecided if test.bounds]
            reach = median(reaches) if reaches and undecided is by_items else 0
            margin = f"; a gap is known to about ±{reach:.{metric.decimals}f}" if reach else ""
            yield f"{cause} cannot tell {subject} from {rivals}{margin}."


def overview_finding(overview: Overview) -> str:
    """One sentence on the whole suite."""
    asked = _were_asked(list(overview.labels), [one.result.record for one in overview.sets])
    asked += f" on {counted(len(overview.sets), 'test set')}{' so far' if overview.unfinished else ''}"
    groups = [group for group in overview.groups if group.means]
    leaders = {group: mean for group in groups if (mean := _leader(group))}
    scores = [row.scores[board.headline] for one in overview.sets for row, board in one.rows.values()]
    if groups and not leaders and not any(score.above_floor for score in scores):
        return f"{asked}, and on none of them is an answer shown to beat the floor, {FLOOR}."
    clauses = []
    for led in grouped(leaders, lambda group: leaders[group].system) if len(overview.labels) > 1 else ():
        where = f" on {listed([group.name for group in led])}" if len(overview.groups) > 1 else ""
        clauses.append(f"{overview.labels[leaders[led[0]].system]} did best{where}")
    return f"{asked}, and {'; '.join(clauses)}." if clauses else f"{asked}."


def group_finding(overview: Overview, group: Group) -> str:
    """One sentence on the means of a group of sets. Empty if it has none."""
    if not group.means:
        return ""
    best = _leader(group)
    said = _lead_in_group(overview, group, best) if best else "no mean is shown to beat the floor"
    return f"{group.name[:1].upper()}{group.name[1:]}{', so far' if group.unfinished else ''}: {said}."


def _leader(group: Group) -> Mean | None:
    """The best mean that is above its floor, among those that were scored in the usual way if there is one."""
    return next((mean for mean in group.means.values() if mean.above_floor), None)


def _lead_in_group(overview: Overview, group: Group, best: Mean) -> str:
    tests = [test for test in group.comparisons if test.first is best]
    beaten = [overview.labels[test.second.system] for test in tests if test.is_win]
    tied = [overview.labels[test.second.system] for test in tests if not test.is_win]
    untested = any(test.is_win and not test.seeds_tested for test in tests)
    clauses = [f"is better than {listed(beaten)}{', with other seeds untested' if untested else ''}"] if beaten else []
    clauses += [f"cannot be told from {listed(tied)}"] if tied else []
    return f"{overview.labels[best.system]} ({best.value:.3f}) {', and '.join(clauses) or 'beats the floor'}"
