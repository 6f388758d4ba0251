"""A store's results as pandas DataFrames."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from idiomgrid.engine.scoring.stored import CALLS_COLUMN, GOLD_PREFIX, PICKS_PREFIX, PREDICTION_PREFIX
from idiomgrid.errors import InputError
from idiomgrid.report.board import Board
from idiomgrid.report.data_formats import entries, row_names
from idiomgrid.report.document import Report
from idiomgrid.report.identity import as_text
from idiomgrid.report.leaderboard import boards
from idiomgrid.report.results import LOG_PROBABILITY, OPTIONS, Result
from idiomgrid.report.rows import Row
from idiomgrid.store.artifacts import DEFAULT_LOCATION, Store
from idiomgrid.store.cells import read_cells

if TYPE_CHECKING:
    import pandas as pd

_ITEM_COLUMNS = ("id", "prediction", "language", "text", "gold", "group")
_ANSWER_COLUMNS = ("verdict", "refusal", "unread", "replies", CALLS_COLUMN)
_USUAL: dict[str, Any] = {"coverage": 1.0, "reliable": True, "outdated": False}
"""What a score's entry leaves out unless it is otherwise."""
_RESULT_COLUMNS = (
    "benchmark model variant metric value low high sd floor above_floor higher_is_better headline board rank seeds "
    "items differences coverage reliable outdated warnings signature sample unread replies"
)


def results(out: str | Path = DEFAULT_LOCATION, *, baselines: bool = False) -> "pd.DataFrame":
    """A line for each row of the leaderboard and each of its metrics, with the figures that `report` prints.

    `low` and `high` bound the 95% interval, and `sd` is over seeds. Values may be compared where `board` and
    `signature` agree. With `baselines`, those get lines too, with `baseline` as their model.
    """
    return results_frame(_boards(out), baselines=baselines)


def results_frame(found: list[Board], *, baselines: bool = False) -> "pd.DataFrame":
    import pandas as pd

    lines = []
    for entry in entries(Report(found, baselines=baselines), tested=False):
        of_row = {
            "seeds": len(entry["seeds"]),
            "warnings": "; ".join(entry["warnings"]),
            "differences": ", ".join(as_text(entry["differences"])),
        }
        for key, score in entry["metrics"].items():
            of_metric = {"metric": key, "headline": key == entry["headline"]}
            lines.append(_USUAL | entry | score | of_row | of_metric)
    figures = dict.fromkeys(("low", "high", "sd", "floor"), "float64")
    return pd.DataFrame(lines, columns=_RESULT_COLUMNS.split()).astype(
        figures | {"rank": "Int64", "above_floor": "boolean"}
    )


def items(out: str | Path = DEFAULT_LOCATION) -> "pd.DataFrame":
    """A line for each cell and item: its prediction, the gold fields, the user's columns, and its own scores.

    `prediction` is what the board's headline scored, and `prediction.KEY` what a metric with a pick of its own did.
    `log_probability` has a number for each of `options`, and `picks.KEY` the index of the option that was taken in
    each rotation and wording. `unread` counts the item's replies that could not be read, and `calls` has
    what a method asked its model.
    A corpus score, such as BLEU, is not the mean of its column. A field that is named like one of our columns or like
    a metric gets `data.` before its name.
    """
    import pandas as pd

    frames = []
    for number, board in enumerate(_boards(out), 1):
        for _, row in board.ranking:
            names = row_names(row) | {"differences": ", ".join(as_text(row.differences))}
            for seed, result in row.by_seed.items():
                frames.append(pd.DataFrame(names | {"seed": seed} | _items(board, row, result) | {"board": number}))
    return pd.concat(frames, ignore_index=True)


def _boards(out: str | Path) -> list[Board]:
    store = Store(out)
    found = boards(store, read_cells(store))
    if not found:
        raise InputError(f"{out} has no scored cell; `idiomgrid.run` makes some")
    return found


def _items(board: Board, row: Row, result: Result) -> dict[str, Any]:
    own = [
        *_ITEM_COLUMNS,
        *(column for column in result.labels.values() if not column.startswith(GOLD_PREFIX)),
        *_ANSWER_COLUMNS,
        *result.summary.parts,
    ]
    for key in row.sources:
        own += [PREDICTION_PREFIX + key, PICKS_PREFIX + key]
    columns: dict[str, Any] = {name: result.column(name) for name in own if name in result.column_names}
    columns["prediction"] = result.answers(board.headline)
    likelihoods = result.log_probabilities() if OPTIONS in result.column_names else None
    if likelihoods:
        columns[LOG_PROBABILITY] = likelihoods
    sources = {key: row.source(key, result) for key in row.sources}
    scores = {key: source.item_scores(key) for key, source in sources.items() if source}
    taken = {*row_names(row), "seed", "board", *scores}
    for name, column in result.fields:
        values = result.column(column)
        if columns.get(name) != values:
            columns[f"data.{name}" if name in taken or name in columns else name] = values
    return columns | scores
