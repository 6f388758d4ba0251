"""The steps that stand for a data set. They have no work of their own: the planner copies the data into the store."""

from typing import Any

from idiomgrid.data.records import Dataset
from idiomgrid.data.stored import Content, content_digest, other_columns
from idiomgrid.spec.base import digest
from idiomgrid.store.steps import Step


def data_step(dataset: Dataset[Any]) -> Step:
    """The first step of every cell: the checked records and their pictures."""
    content = Content(digest=content_digest(dataset))
    return Step("data", "data", "", content, runs_on="driver", record_type=type(dataset.records[0]))


def with_columns(data: Step, dataset: Dataset[Any]) -> dict[str, Step]:
    """The inputs of a step that needs the records' `columns` or `line_breaks`, and reads `job.data`.

    Not for steps that train, predict or judge: editing a column of notes would redo them.
    """
    columns = other_columns(dataset)
    if not columns:
        return {"data": data}
    content = Content(digest=digest(columns))
    return {"data": data, "columns": Step("data", "columns", "", content, {"data": data}, runs_on="driver")}
