"""The predictions artifact."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.data.predictions import read_predictions
from idiomgrid.models.interface import Reply
from idiomgrid.store.artifacts import Draft
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.inputs import stored_data
from idiomgrid.tasks.generative.settings import Outside


def write_predictions(output: Draft, replies: Mapping[str, str]) -> None:
    """By id. Whether a plain text, such as an outside prediction, was cut off is unknown."""
    flags = [text.cut_off if isinstance(text, Reply) else None for text in replies.values()]
    refusals = [Reply.of(text).refusal for text in replies.values()]
    columns = {"cut_off": pa.array(flags, pa.bool_()), "refusal": pa.array(refusals, pa.string())}
    table = pa.table({"id": list(replies), "prediction": list(map(str, replies.values())), **columns})
    pq.write_table(table, output.folder / "predictions.parquet")
    diagnostics = output.meta["diagnostics"] = {
        "empty_share": sum(not text.strip() for text in replies.values()) / len(replies),
        "refused": sum(map(bool, refusals)),
    }
    if None not in flags:
        diagnostics["cut_off_share"] = flags.count(True) / len(flags)


def import_predictions(job: Job[Outside]) -> None:
    data = stored_data(job)
    given = read_predictions(job.settings.file, data.records)
    ids = [record.id for record in data.split(job.settings.evaluation.split)]
    write_predictions(job.output, {id_: given[id_] for id_ in ids})


def join_folds(job: Job[Any]) -> None:
    """Joins each Parquet file of the folds. Their routing stays with them, since each fold's experts are its own."""
    folds, sizes = list(job.step.inputs), []
    for file in job.input(folds[0]).glob("*.parquet"):
        tables = [pq.read_table(job.input(fold) / file.name) for fold in folds]
        pq.write_table(pa.concat_tables(tables, promote_options="default"), job.output.folder / file.name)
        sizes = [len(table) for table in tables]
    each = [job.input_meta(fold).get("diagnostics", {}) for fold in folds]
    by_name = {name: [one.get(name, 0) for one in each] for name in each[0]}
    job.output.meta["diagnostics"] = {
        name: float(np.average(values, weights=sizes)) if name.endswith("_share") else sum(values)
        for name, values in by_name.items()
    }
