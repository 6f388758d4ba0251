"""A store's results as pandas DataFrames."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from idiomgrid.errors import InputError
from idiomgrid.report.data_formats import row_names
from idiomgrid.report.identity import as_text
from idiomgrid.report.leaderboard import Board, boards
from idiomgrid.report.results import Result
from idiomgrid.report.rows import Row
from idiomgrid.store.artifacts import DEFAULT_LOCATION, Store
from idiomgrid.store.cells import read_cells

if TYPE_CHECKING:
    import pandas as pd

_ITEM_COLUMNS = ("id", "prediction", "language", "text", "gold", "group", "tones", "sense", "verdict")


def results(out: str | Path = DEFAULT_LOCATION, *, baselines: bool = False) -> "pd.DataFrame":
    """A line for each row of the leaderboard and each of its metrics, with the figures that `report` prints.

    `low` and `high` bound the 95% interval, and `sd` is over seeds. Values may be compared where `board` and
    `signature` agree. With `baselines`, those get lines too, with `baseline` as their model.
    """
    return results_frame(_boards(out), baselines=baselines)


def results_frame(found: list[Board], *, baselines: bool = False) -> "pd.DataFrame":
    import pandas as pd

    lines = [
        line
        for number, board in enumerate(found, 1)
        for place, row in [*board.ranking, *((None, row) for row in (board.baselines if baselines else ()))]
        for line in _scores(number, board, place, row)
    ]
    if not lines:
        return pd.DataFrame(columns=["benchmark", "model", "variant", "metric", "value", "low", "high"])
    figures = dict.fromkeys(("low", "high", "sd", "floor"), "float64")
    return pd.DataFrame(lines).astype(figures | {"rank": "Int64", "above_floor": "boolean"})


def items(out: str | Path = DEFAULT_LOCATION) -> "pd.DataFrame":
    """A line for each cell and item: its prediction, the gold fields, the user's columns, and its own scores.

    A corpus score, such as BLEU, is not the mean of its column. A field that is named like one of our columns or like
    a metric gets `data.` before its name.
    """
    import pandas as pd

    frames = []
    for number, board in enumerate(_boards(out), 1):
        for _, row in board.ranking:
            for seed, result in row.by_seed.items():
                frames.append(pd.DataFrame(_names(row) | {"seed": seed} | _items(row, result) | {"board": number}))
    return pd.concat(frames, ignore_index=True)


def _boards(out: str | Path) -> list[Board]:
    store = Store(out)
    if not (found := boards(store, read_cells(store))):
        raise InputError(f"{out} has no scored cell; `idiomgrid.run` makes some")
    return found


def _names(row: Row) -> dict[str, Any]:
    return row_names(row) | {"differences": ", ".join(as_text(row.differences))}


def _scores(number: int, board: Board, place: int | None, row: Row) -> Iterator[dict[str, Any]]:
    names = _names(row)
    differences = names.pop("differences")
    for key, score in row.scores.items():
        yield names | {
            "metric": key,
            "value": score.value,
            "low": score.low,
            "high": score.high,
            "sd": score.spread,
            "floor": score.floor and score.floor.value,
            "above_floor": score.above_floor,
            "higher_is_better": row.description(key).higher_is_better,
            "headline": key == board.headline,
            "board": number,
            "rank": place,
            "seeds": len(row.seeds),
            "items": board.items,
            "differences": differences,
            "coverage": score.coverage,
            "reliable": score.reliable,
            "outdated": score.outdated,
            "warnings": "; ".join(row.warnings),
            "signature": row.signature(key),
        }


def _items(row: Row, result: Result) -> dict[str, Any]:
    columns: dict[str, Any] = {name: result.column(name) for name in _ITEM_COLUMNS if name in result.column_names}
    scores = {
        key: np.array(source.item_scores(key), dtype=float)
        for key, sources in row.sources.items()
        for source in sources
        if source.predictions == result.predictions
    }
    taken = {*_names(row), "seed", "board", *scores}
    for name, column in result.fields:
        if columns.get(name) != (values := result.column(column)):
            columns[f"data.{name}" if name in taken or name in columns else name] = values
    return columns | scores
