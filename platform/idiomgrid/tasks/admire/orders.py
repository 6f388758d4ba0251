"""From candidates' scores to orders, and the predict artifact that holds them."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike

from idiomgrid.data.admire import Question
from idiomgrid.data.stored import StoredData
from idiomgrid.errors import StepError
from idiomgrid.store.steps import Job
from idiomgrid.tasks.admire.settings import Submitted

Orders = dict[str, list[str]]
"""A row's id to its pictures' names, best first."""
Pictures = Callable[[str], Path]
"""Finds the file of a candidate's `picture`."""

ORDERS_FILE = "predictions.parquet"


def vote(questions: Sequence[Question], scores: Sequence[ArrayLike]) -> Orders:
    """Soft voting over the models' scores, each rows by candidates. Ties keep the candidates' canonical order."""
    mean = np.mean([np.asarray(one) for one in scores], axis=0)
    if not np.isfinite(mean).all():
        raise StepError("the ranker gave a score that is not a number")
    places = np.argsort(-mean, axis=1, kind="stable")
    return {row.id: [row.candidates[i].name for i in best] for row, best in zip(questions, places, strict=True)}


def stored_data(job: Job[Any]) -> StoredData[Question]:
    return StoredData(job.input("data"), Question)


def model_role(round: int, member: int) -> str:
    return f"model {round}.{member}"


def round_models(job: Job[Any], round: int) -> list[Path]:
    return [job.input(role) for role in job.step.inputs if role.startswith(f"model {round}.")]


def write_orders(folder: Path, orders: Mapping[str, Sequence[str] | None]) -> None:
    predictions = pa.array(list(orders.values()), pa.list_(pa.string()))
    pq.write_table(pa.table({"id": list(orders), "prediction": predictions}), folder / ORDERS_FILE)


def adopt(job: Job[Submitted]) -> None:
    write_orders(job.output.folder, job.settings.orders)


def read_orders(folder: Path) -> dict[str, list[str] | None]:
    """None where the ranker gave no usable answer."""
    return {row["id"]: row["prediction"] for row in pq.read_table(folder / ORDERS_FILE).to_pylist()}
