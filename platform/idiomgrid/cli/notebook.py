"""`idiomgrid run` as a Python function."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from idiomgrid.cli import options, quieten_libraries
from idiomgrid.data.in_memory import Table, kept_in_cache
from idiomgrid.errors import StepError
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.store.artifacts import DEFAULT_LOCATION

if TYPE_CHECKING:
    import pandas as pd


def run(
    benchmark: str | Path = "quickstart",
    *,
    data: "Table | None" = None,
    out: str | Path = DEFAULT_LOCATION,
    only: Mapping[str, str | int | Sequence[str | int]] | None = None,
    set: Mapping[str, Any] | None = None,
) -> "pd.DataFrame":
    """Runs what the store `out` lacks of a benchmark, and gives its rows as `results` does.

    `data` is whatever `--data` takes, a DataFrame, or a `datasets.Dataset` or `DatasetDict`.
    `only` keeps some cells, as in `{"variant": ["zero_shot", "finetune"]}`, and `set` changes settings, as in
    `{"training.epochs": 5}`. Raises InputError before any work, and StepError after it if a cell failed; the other
    cells are then in `results(out)`.
    """
    from idiomgrid.cli.session import run_grid
    from idiomgrid.report.frames import results_frame
    from idiomgrid.report.leaderboard import boards

    quieten_libraries()
    pairs = [
        (key, str(value))
        for key, values in (only or {}).items()
        for value in ([values] if isinstance(values, str | int) else values)
    ]
    path = None
    if data is not None:
        path = str(data) if isinstance(data, str | PathLike) else kept_in_cache(data)
    grid = Grid(find_document(str(benchmark)), options.with_data(set or {}, path))
    session = run_grid(grid.cells(options.chosen(pairs, options.CELL_NAMES)), options.store_location(str(out)))
    if session.failed:
        raise StepError("\n".join(f"{label}: {why}" for label, why in session.failed))
    return results_frame(boards(session.store, [planned.record for planned in session.cells]))
