"""What a reader must know before quoting a board's figures."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, product

from idiomgrid.api.metrics.base import Calibration
from idiomgrid.report.board import Board
from idiomgrid.report.comparisons import FEW_GROUPS
from idiomgrid.report.identity import grouped
from idiomgrid.report.results import MIN_COVERAGE
from idiomgrid.report.rows import Row, Score
from idiomgrid.report.sensitivity import sensitivity_note

MARKS: dict[str, tuple[Callable[[Score], bool], str]] = {
    "°": (
        lambda score: score.above_floor is False,
        "Not shown to be above the floor, which is the score that a baseline gets without understanding.",
    ),
    "†": (
        lambda score: score.coverage < MIN_COVERAGE,
        f"Under {MIN_COVERAGE:.0%} of the items have a verdict, so this score is not ranked.",
    ),
    "‡": (lambda score: not score.reliable, "Unreliable on this data, so this score is not compared."),
    "§": (
        lambda score: score.outdated,
        "Outdated: an earlier release computed this score. `idiomgrid run` scores it again, without training.",
    ),
    "¶": (
        lambda score: not score.comparable,
        "Scored in another way than its rivals, so it is not ranked or compared with them.",
    ),
}


def marks(score: Score) -> str:
    return "".join(mark for mark, (applies, _) in MARKS.items() if applies(score))


def mark_notes(texts: Iterable[str]) -> list[str]:
    used = "".join(texts)
    return [f"{mark} {meaning}" for mark, (_, meaning) in MARKS.items() if mark in used]


def board_notes(board: Board) -> list[str]:
    """The first says what orders the rows."""
    used_marks: list[str] = []
    for row in board.rows:
        used_marks += map(marks, row.scores.values())
    return [*_reading(board), *mark_notes(used_marks), *_judges(board), *_draws(board), *_about_rows(board)]


def left_out(board: Board) -> list[str]:
    """The metrics that no row has, in one line."""
    keys = [key for key in board.rows[0].omitted if key not in board.signatures]
    labels = ", ".join(map(board.rows[0].summary.label, keys))
    return [f"Left out, as `report` explains: {labels}."] if keys else []


def _reading(board: Board) -> Iterator[str]:
    metric, data = board.metrics[board.headline], board.newest.record.data
    yield f"Ordered by {metric.label}{f': {metric.meaning}' if metric.meaning else '.'}"
    if data is None:
        yield "The store does not say which split or sample this is. `idiomgrid run` records that, without training."
    elif data.our_protocol:
        yield f"The protocol is ours: {data.our_protocol.rstrip('.')}."
    has_seeds = any(len(row.results) > 1 for row in board.rows)
    seeds = " Scores are means over seeds, ± their standard deviation." if has_seeds else ""
    yield f"Brackets hold 95% intervals over items.{seeds}"
    lower = [metric.label for metric in board.metrics.values() if not metric.higher_is_better]
    if lower:
        yield f"Lower is better in {', '.join(lower)}."
    if board.groups < FEW_GROUPS:
        yield f"Too small a test set to tell any but large differences: {board.groups} independent items."
    yield from sensitivity_note(board)
    if board.rows[0].summary.average_languages:
        yield "Each score is the mean of the languages' scores."
    if not board.baselines:
        yield "There is no floor: no baseline was scored. `idiomgrid run` adds them unless scoring.baselines is none."
    for key in board.rescored:
        yield f"{board.metrics[key].label} was scored in several ways; `report --metric {key}` ranks each apart."


def _judges(board: Board) -> Iterator[str]:
    summaries = list(chain.from_iterable(row.summaries for row in board.rows))
    calibrations = [summary.calibration for summary in summaries if summary.calibration]
    if calibrations:
        yield _calibration_note(max(calibrations, key=lambda calibration: calibration.coverage))
    for key, metric in board.metrics.items():
        doubts = [summary.cautions[key] for summary in summaries if key in summary.cautions]
        if doubts or any(key in summary.unreliable for summary in summaries):
            why = doubts[-1] if doubts else "on gold explanations its judge does not beat a constant answer"
            yield f"{metric.label} is unreliable: {why.rstrip('.')}."
    gold: dict[str, float] = {}
    for summary in summaries:
        gold |= {key: value for key, value in summary.gold_scores.items() if key in board.metrics}
    if gold:
        figures = ", ".join(f"{board.metrics[key].label} {value:.3f}" for key, value in gold.items())
        yield f"The gold explanations themselves get: {figures}."
    judged = [key for key, metric in board.metrics.items() if metric.judged]
    if judged and all(summary.coverage.get(key, 1) == 1 for summary, key in product(summaries, judged)):
        yield "Coverage: every verdict is there (100%)."


def _calibration_note(calibration: Calibration) -> str:
    def shown(figure: float | None) -> str:
        return "undefined" if figure is None else f"{figure:.3f}"

    judge = f"{calibration.judge.capitalize() or 'The'} judge"
    share = f"{calibration.coverage:.0%} of {calibration.items} judged"
    figures = f"ceiling {shown(calibration.ceiling)}, Cohen's kappa {shown(calibration.kappa)}"
    return f"{judge} on gold explanations ({share}): {figures}."


def _draws(board: Board) -> Iterator[str]:
    """A note on each setting that changes which units dropout hides, where the rows differ in it."""
    labels_by_setting: dict[str, dict[object, list[str]]] = {}
    for row in board.rows:
        for result in row.results:
            for name, value in result.reported("train", "drawn_with").items():
                labels_by_setting.setdefault(name, {}).setdefault(value, []).append(board.label(row))
    for name, labels_by_value in labels_by_setting.items():
        if len(labels_by_value) > 1:
            uses = [f"{value} for {', '.join(dict.fromkeys(labels))}" for value, labels in labels_by_value.items()]
            yield f"With dropout, {name} acts like a seed, and it differs: {'; '.join(uses)}."


def _about_rows(board: Board) -> Iterator[str]:
    """Each remark once, with the rows that it is about unless it is about all."""
    labels_by_remark: dict[str, list[str]] = {}
    for row in board.rows:
        for remark in dict.fromkeys(_remarks(row)):
            labels_by_remark.setdefault(remark, []).append(board.label(row))
    for remark, labels in labels_by_remark.items():
        text = remark.rstrip(".")
        if len(labels) == len(board.rows):
            yield f"{text[:1].upper()}{text[1:]}."
        else:
            yield f"{', '.join(labels)}: {text}."


def _remarks(row: Row) -> Iterator[str]:
    labels: dict[str, str] = {}
    for summary in row.summaries:
        labels |= summary.omitted_labels
    for alike in grouped(row.omitted.items(), lambda entry: entry[1]):
        yield f"{', '.join(labels.get(key, key) for key, _ in alike)} left out: {alike[0][1]}"
    for key, results in row.sources.items():
        if key not in row.scores:
            cause = "every verdict failed" if row.description(key).judged else "no item could be scored in it"
            yield f"{row.description(key).label} is missing, as {cause}"
        elif len(results) != len(row.results):
            yield f"{row.description(key).label} is of seed {', '.join(str(one.record.seed) for one in results)} only"
    for key, score in row.scores.items():
        metric = row.description(key)
        # In a share of mistakes, being above chance is a finding, and ° alone would not tell it from being at chance.
        if not metric.higher_is_better and score.floor and score.floor.baseline == "chance" and score.bounds:
            chance = score.floor.value
            yield f"{metric.label} is {_against(score.bounds, chance)} chance ({chance:.{metric.decimals}f})"
    yield from row.notes


def _against(bounds: tuple[float, float], floor: float) -> str:
    """A score's interval reaches its floor unless the paired test tells the two apart."""
    if bounds[0] > floor:
        return "above"
    return "below" if bounds[1] < floor else "not shown to differ from"
