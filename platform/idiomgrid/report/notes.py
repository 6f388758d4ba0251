"""What a reader must know before quoting a board's figures."""

from collections.abc import Iterator

from idiomgrid.metrics.registry import METRICS
from idiomgrid.report.comparisons import FEW_GROUPS
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.results import MIN_COVERAGE
from idiomgrid.report.rows import Row, grouped

LOW_COVERAGE = "†"
UNRELIABLE = "‡"


def board_notes(board: Board) -> list[str]:
    return [*_reading(board), *_judges(board), *_about_rows(board)]


def _reading(board: Board) -> Iterator[str]:
    seeds = " Scores are means over seeds, ± their standard deviation." * any(
        len(row.results) > 1 for row in board.rows
    )
    yield f"Ordered by {METRICS[board.headline].label}. Brackets hold 95% bootstrap intervals over items.{seeds}"
    if board.groups < FEW_GROUPS:
        yield (
            f"Too small a test set to tell any but large differences: {board.groups} independent items. "
            "Intervals on so few are rough, and too narrow where all items score alike."
        )
    if board.rows[0].summary.average_languages:
        yield "Each score is the mean of the languages' scores."
    if any(not score.ranked for row in board.rows for score in row.scores.values()):
        yield f"{LOW_COVERAGE} Under {MIN_COVERAGE:.0%} of the items have a verdict, so this score is not ranked."


def _judges(board: Board) -> Iterator[str]:
    summaries = [result.summary for row in board.rows for result in row.results]
    if calibrations := [summary.calibration for summary in summaries if summary.calibration]:
        tone = max(calibrations, key=lambda calibration: calibration.coverage)
        ceiling, kappa = ("undefined" if figure is None else f"{figure:.3f}" for figure in (tone.ceiling, tone.kappa))
        yield (
            f"Tone judge: floor {tone.floor:.3f} (always answering {' + '.join(tone.constant) or 'no tone'}), "
            f"ceiling {ceiling} (gold explanations, {tone.coverage:.0%} of {tone.items} judged), Cohen's kappa {kappa}."
        )
        if not all(calibration.reliable for calibration in calibrations):
            yield f"{UNRELIABLE} Unreliable: on gold explanations the tone judge does not beat a constant answer."
    if gold := next((summary.gold_scores for summary in summaries if summary.gold_scores), None):
        figures = ", ".join(f"{METRICS[key].label} {value:.3f}" for key, value in gold.items())
        yield f"IV judge on gold explanations: {figures}."
    judged = [share for summary in summaries for key, share in summary.coverage.items() if METRICS[key].judged]
    if judged and min(judged) == 1:
        yield "Coverage: every verdict is there (100%)."


def _about_rows(board: Board) -> Iterator[str]:
    remarks = [(remark, row) for row in board.rows for remark in dict.fromkeys(_remarks(row))]
    for alike in grouped(remarks, lambda entry: entry[0]):
        remark = alike[0][0].rstrip(".")
        if len(alike) == len(board.rows):
            yield f"{remark[:1].upper()}{remark[1:]}."
        else:
            yield f"{', '.join(board.label(row) for _, row in alike)}: {remark}."


def _remarks(row: Row) -> Iterator[str]:
    for alike in grouped(row.summary.omitted.items(), lambda entry: entry[1]):
        yield f"{', '.join(METRICS[key].label for key, _ in alike)} left out: {alike[0][1]}"
    for key in row.summary.signatures:
        if key not in row.scores:
            yield f"{METRICS[key].label} is missing, as every verdict failed"
    for result in row.results:
        yield from result.summary.notes
