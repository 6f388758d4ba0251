"""What a score step keeps of its pass before the judges, so that no encoder reads the same answers twice."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.api.metrics.base import Statistics
from idiomgrid.api.metrics.registry import key_of
from idiomgrid.engine.scoring.measuring import metric_inputs
from idiomgrid.engine.scoring.steps import OWN, Scored
from idiomgrid.engine.scoring.stored import ITEMS_FILE, statistics_column
from idiomgrid.store.artifacts import DamagedArtifactError
from idiomgrid.store.steps import Job


def earlier_statistics(job: Job[Scored], ids: Sequence[str]) -> dict[str, list[Statistics]]:
    """By metric, for those that read no other step and scored every item. Notes which answers this pass reads."""
    # Answers that were made again need not be what they were.
    answers = job.output.meta["answers"] = job.store.required(job.step.inputs["predictions"].key).digests
    earlier = job.store.manifest(job.step.key)
    if not (earlier and earlier.partial and earlier.meta.get("answers") == answers):
        return {}
    try:
        items = pq.read_table(pa.BufferReader(job.store.read(earlier, ITEMS_FILE)))
    except DamagedArtifactError:
        return {}
    found = {}
    for name in job.settings.metrics:
        column = statistics_column(key_of(name))
        if not metric_inputs(name, OWN, job) and column in items.column_names and not items[column].null_count:
            by_id = dict(zip(items["id"].to_pylist(), items[column].to_pylist(), strict=True))
            found[name] = [by_id[one] for one in ids]
    job.output.builds_on = earlier if found else None
    return found
