"""A choice cell's questions, as a peer is to be asked them, and our answers."""

from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.plan import Planner
from idiomgrid.pipeline.preflight import writable_store
from idiomgrid.store.artifacts import Draft, Store
from idiomgrid.store.cells import read_cells
from idiomgrid.store.steps import Job


def predict_job(benchmark: str, overrides: dict[str, Any], location: Path) -> Job[Any]:
    """With the data in its store."""
    store = writable_store(str(location))
    [planned] = Planner(store, ask_hub=True).plan(Grid(find_document(benchmark), overrides).cells())
    planned.source.import_into(store)
    step = next(step for step in planned.steps if step.kind == "predict")
    return Job(step, step.settings, store, Draft(location))


def stored_answers(location: Path, key: str | None = None) -> dict[str, dict[str, Any]]:
    """By item. Without a key, those of the store's one cell."""
    store = Store(location)
    folder = store.open(key or read_cells(store)[0].artifacts("predict")[0])
    return {row["id"]: row for row in pq.read_table(folder / "predictions.parquet").to_pylist()}


def best(values: list[float]) -> int:
    return values.index(max(values))
