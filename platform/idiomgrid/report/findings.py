"""A board's result in a sentence or two, made from its tests: what is above the floor, what differs, what is open."""

from collections.abc import Iterator, Sequence
from statistics import median

from idiomgrid.report.comparisons import compare
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.rows import Row, merit

MOST_NAMES = 3


def finding(board: Board) -> str:
    metric = board.metrics[board.headline]
    rows = [row for place, row in board.ranking if place]
    if not rows:
        return f"No row has enough scored items to be ranked in {metric.label}."
    if not any(row.scores[board.headline].reliable for row in rows):
        return f"{metric.label} cannot be trusted on this data, so no row is shown to be good, or better than another."
    sentences = list(_floor(board, rows))
    if not is_on_floor(board):
        sentences += [*_lead(board, rows), *_without_model(board, rows)]
    if any(row.scores[board.headline].outdated for row in rows):
        sentences.append("These scores are outdated.")
    return " ".join(sentences)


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
    where = "any board" if failed == list(boards) else f"{len(failed)} of the {len(boards)} boards ({names})"
    return f"No row is above the floor on {where}: none is shown to beat an answer that ignores the input."


def listed(names: Sequence[str]) -> str:
    if len(names) > MOST_NAMES + 1:
        names = [*names[:MOST_NAMES], f"{len(names) - MOST_NAMES} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _items(board: Board, rows: Sequence[Row]) -> str:
    counts = sorted({row.scores[board.headline].items for row in rows})
    scored = " to ".join(f"{count:,}" for count in dict.fromkeys([counts[0], counts[-1]]))
    return f"these {scored} {'items' if counts == [board.items] else 'scored items'}"


def _floor(board: Board, rows: Sequence[Row]) -> Iterator[str]:
    metric, scores = board.metrics[board.headline], [row.scores[board.headline] for row in rows]
    floors = sorted({round(score.floor.value, metric.decimals) for score in scores if score.floor})
    if not floors:
        return
    figure = " to ".join(f"{value:.{metric.decimals}f}" for value in dict.fromkeys([floors[0], floors[-1]]))
    floor = f"{'above' if metric.higher_is_better else 'better than'} the floor in {metric.label} ({figure})"
    above = [board.label(row) for row, score in zip(rows, scores, strict=True) if score.above_floor]
    if not above:
        yield f"No row is {floor}: on {_items(board, rows)}, none is shown to beat an answer that ignores the input."
    elif len(above) == len(rows):
        yield f"{f'{above[0]} is' if len(rows) == 1 else 'Every row is'} {floor}."
    else:
        yield f"{len(above)} of {len(rows)} rows {'is' if len(above) == 1 else 'are'} {floor}: {listed(above)}."


def _without_model(board: Board, rows: Sequence[Row]) -> Iterator[str]:
    """A baseline that reads the input sets no floor, but a reader must know if no row beats it."""
    key, metric = board.headline, board.metrics[board.headline]
    values = {row: row.scores[key].value for row in board.baselines if key in row.scores and not row.ignores_input}
    best = max(values, key=lambda row: merit(metric, values[row]), default=None)
    if best and merit(metric, values[best]) >= merit(metric, rows[0].scores[key].value):
        figure = f"{values[best]:.{metric.decimals}f}"
        yield f"But no row beats the baseline {best.variant} ({figure}), which needs no model."


def _lead(board: Board, rows: Sequence[Row]) -> Iterator[str]:
    metric, tests = board.metrics[board.headline], compare(board, board.headline)
    first = next((row for row in rows if row.scores[board.headline].can_win), rows[0])
    figure = f"{first.scores[board.headline].value:.{metric.decimals}f}"
    if len(rows) == 1:
        yield f"{'It' if first.scores[board.headline].floor else board.label(first)} scores {figure} in {metric.label}."
        return
    own = [test for test in tests if first in (test.first, test.second)]
    wins = [test for test in own if test.is_win and test.first is first]
    if wins:
        untested = ", though other seeds are untested" * (not all(test.seeds_tested for test in wins))
        beaten = listed([board.label(test.second) for test in wins])
        yield f"{board.label(first)} ({figure} in {metric.label}) is better than {beaten}{untested}."
    elif others := [test for test in tests if test.is_win]:
        yield f"{board.label(others[0].first)} is better than {board.label(others[0].second)} in {metric.label}."
    else:
        yield f"No row is shown to be better than another in {metric.label}."
    open_ = [test for test in own if not test.is_win]
    by_seeds = [test for test in open_ if test.conclusion == "within seed spread"]
    by_items = [test for test in open_ if test not in by_seeds and test.conclusion != "not above the floor"]
    subject = "it" if wins else f"{board.label(first)} ({figure})"
    for cause, undecided in ((_items(board, rows).capitalize(), by_items), ("The seeds", by_seeds)):
        if undecided:
            rivals = listed([board.label(test.second if test.first is first else test.first) for test in undecided])
            reaches = [(test.bounds[1] - test.bounds[0]) / 2 for test in undecided if test.bounds]
            reach = median(reaches) if reaches and undecided is by_items else 0
            margin = f"; a gap is known to about ±{reach:.{metric.decimals}f}" if reach else ""
            yield f"{cause} cannot tell {subject} from {rivals}{margin}."
