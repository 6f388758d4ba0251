"""What a reader must know before quoting a board's figures."""

from collections.abc import Callable, Iterable, Iterator

from idiomgrid.report.comparisons import FEW_GROUPS
from idiomgrid.report.identity import grouped
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.results import MIN_COVERAGE
from idiomgrid.report.rows import Row, Score

MARKS: dict[str, tuple[Callable[[Score], bool], str]] = {
    "°": (
        lambda score: score.above_floor is False,
        "Not shown to be above the floor, which is the best score of an answer that ignores the input.",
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
        "Scored in another way than the rest of its column, so it is not ranked or compared with them.",
    ),
}


def marks(score: Score) -> str:
    return "".join(mark for mark, (applies, _) in MARKS.items() if applies(score))


def mark_notes(scores: Iterable[Score]) -> list[str]:
    used = "".join(map(marks, scores))
    return [f"{mark} {meaning}" for mark, (_, meaning) in MARKS.items() if mark in used]


def board_notes(board: Board) -> list[str]:
    scores = [score for row in board.rows for score in row.scores.values()]
    return [*_reading(board), *mark_notes(scores), *_judges(board), *_draws(board), *_about_rows(board)]


def _reading(board: Board) -> Iterator[str]:
    metric = board.metrics[board.headline]
    yield f"Ordered by {metric.label}{f': {metric.meaning}' if metric.meaning else '.'}"
    seeds = " Scores are means over seeds, ± their standard deviation."
    yield "Brackets hold 95% intervals over items." + seeds * any(len(row.results) > 1 for row in board.rows)
    if lower := [metric.label for metric in board.metrics.values() if not metric.higher_is_better]:
        yield f"Lower is better in {', '.join(lower)}."
    if board.groups < FEW_GROUPS:
        yield f"Too small a test set to tell any but large differences: {board.groups} independent items."
    if board.rows[0].summary.average_languages:
        yield "Each score is the mean of the languages' scores."
    if any(result.is_released for row in board.rows for result in row.results):
        yield "The first release scored no baselines. `idiomgrid run` adds them and the floors, without training."
    for key in board.rescored:
        yield f"{board.metrics[key].label} was scored in several ways; `report --metric {key}` ranks each apart."


def _judges(board: Board) -> Iterator[str]:
    summaries = [summary for row in board.rows for summary in row.summaries]
    if calibrations := [summary.calibration for summary in summaries if summary.calibration]:
        tone = max(calibrations, key=lambda calibration: calibration.coverage)
        ceiling, kappa = ("undefined" if figure is None else f"{figure:.3f}" for figure in (tone.ceiling, tone.kappa))
        yield (
            f"Tone judge: floor {tone.floor:.3f} (always answering {' + '.join(tone.constant) or 'no tone'}), "
            f"ceiling {ceiling} (gold explanations, {tone.coverage:.0%} of {tone.items} judged), Cohen's kappa {kappa}."
        )
    doubts = {
        key: "on gold explanations its judge does not beat a constant answer"
        for one in summaries
        for key in one.unreliable
    }
    doubts |= {key: why for summary in summaries for key, why in summary.cautions.items()}
    yield from (
        f"{board.metrics[key].label} is unreliable: {why.rstrip('.')}."
        for key, why in doubts.items()
        if key in board.metrics
    )
    gold = {key: value for summary in summaries for key, value in summary.gold_scores.items() if key in board.metrics}
    if gold:
        figures = ", ".join(f"{board.metrics[key].label} {value:.3f}" for key, value in gold.items())
        yield f"The gold explanations themselves get: {figures}."
    judged = [key for key, metric in board.metrics.items() if metric.judged]
    if judged and all(summary.coverage.get(key, 1) == 1 for summary in summaries for key in judged):
        yield "Coverage: every verdict is there (100%)."


def _draws(board: Board) -> Iterator[str]:
    drawn = [(row, result.drawn_with) for row in board.rows for result in row.results if result.drawn_with]
    for name in dict.fromkeys(name for _, settings in drawn for name in settings):
        rows: dict[object, dict[str, None]] = {}
        for row, settings in drawn:
            rows.setdefault(settings.get(name), {})[board.label(row)] = None
        if len(rows) > 1:
            values = "; ".join(f"{value} for {', '.join(labels)}" for value, labels in rows.items())
            yield f"With dropout, {name} acts like a seed, and it differs: {values}."


def _about_rows(board: Board) -> Iterator[str]:
    remarks = [(remark, row) for row in board.rows for remark in dict.fromkeys(_remarks(row))]
    for alike in grouped(remarks, lambda entry: entry[0]):
        remark = alike[0][0].rstrip(".")
        if len(alike) == len(board.rows):
            yield f"{remark[:1].upper()}{remark[1:]}."
        else:
            yield f"{', '.join(board.label(row) for _, row in alike)}: {remark}."


def _remarks(row: Row) -> Iterator[str]:
    labels = {key: label for summary in row.summaries for key, label in summary.omitted_labels.items()}
    for alike in grouped(row.omitted.items(), lambda entry: entry[1]):
        yield f"{', '.join(labels.get(key, key) for key, _ in alike)} left out: {alike[0][1]}"
    for key, results in row.sources.items():
        if key not in row.scores:
            yield f"{row.description(key).label} is missing, as every verdict failed"
        elif len(results) != len(row.results):
            yield f"{row.description(key).label} is of seed {', '.join(str(one.record.seed) for one in results)} only"
    yield from row.notes
