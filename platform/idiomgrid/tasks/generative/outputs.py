"""The predictions artifact."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.data.predictions import read_predictions
from idiomgrid.store.artifacts import Draft
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.inputs import stored_data
from idiomgrid.tasks.generative.settings import Outside


def write_predictions(output: Draft, ids: Sequence[str], texts: Sequence[str], cut_off: Sequence[bool] | None) -> None:
    """Whether outside predictions were cut off is unknown."""
    flags = pa.nulls(len(ids), pa.bool_()) if cut_off is None else pa.array(cut_off)
    pq.write_table(pa.table({"id": ids, "prediction": texts, "cut_off": flags}), output.folder / "predictions.parquet")
    output.meta["diagnostics"] = {"empty_share": sum(not text.strip() for text in texts) / len(texts)}
    if cut_off:
        output.meta["diagnostics"]["cut_off_share"] = sum(cut_off) / len(cut_off)


def import_predictions(job: Job[Outside]) -> None:
    data = stored_data(job)
    given = read_predictions(job.settings.file, data.records)
    ids = [record.id for record in data.split(job.settings.evaluation.split)]
    write_predictions(job.output, ids, [given[id_] for id_ in ids], None)


def join_folds(job: Job[Any]) -> None:
    """Joins each Parquet file of the folds. Their routing stays with them, since each fold's experts are its own."""
    folds, sizes = list(job.step.inputs), []
    for file in job.input(folds[0]).glob("*.parquet"):
        tables = [pq.read_table(job.input(fold) / file.name) for fold in folds]
        pq.write_table(pa.concat_tables(tables, promote_options="default"), job.output.folder / file.name)
        sizes = [len(table) for table in tables]
    shares = [job.input_meta(fold).get("diagnostics", {}) for fold in folds]
    job.output.meta["diagnostics"] = {
        name: float(np.average([share[name] for share in shares], weights=sizes)) for name in shares[0]
    }
