"""The predictions artifact."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.data.predictions import read_predictions
from idiomgrid.data.stored import StoredData
from idiomgrid.store.artifacts import Draft
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.settings import Outside


def write_predictions(output: Draft, ids: Sequence[str], texts: Sequence[str], cut_off: Sequence[bool] | None) -> None:
    """Whether outside predictions were cut off is unknown."""
    flags = pa.nulls(len(ids), pa.bool_()) if cut_off is None else pa.array(cut_off)
    pq.write_table(pa.table({"id": ids, "prediction": texts, "cut_off": flags}), output.folder / "predictions.parquet")
    output.meta["diagnostics"] = {"empty_share": sum(not text.strip() for text in texts) / len(texts)}
    if cut_off:
        output.meta["diagnostics"]["cut_off_share"] = sum(cut_off) / len(cut_off)


def adopt(job: Job[Outside]) -> None:
    data = StoredData(job.input("data"), job.settings.record_type)
    given = read_predictions(job.settings.file, data.records)
    ids = [record.id for record in data.split(job.settings.evaluation.split)]
    write_predictions(job.output, ids, [given[id_] for id_ in ids], None)
