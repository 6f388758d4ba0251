"""The model's part in `recognition`: each meaning's likelihood after its own prompt and after its decoys'."""

from collections import defaultdict
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.builtin.explain.decoys import Decoys
from idiomgrid.builtin.explain.recognition import LIKELIHOODS_FILE
from idiomgrid.store.progress import in_parts
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.inputs import EvaluatedItems
from idiomgrid.tasks.generative.predicting import blaming_plugins, open_model

PROMPTS_AT_ONCE = 16
_SCHEMA = pa.schema({
    "id": pa.string(),
    "decoys": pa.list_(pa.string()),
    "log_likelihoods": pa.list_(pa.list_(pa.float64())),
})  # fmt: skip


def swap(job: Job[Any]) -> None:
    """Writes, for each of an item's meanings, its log-likelihood after its own prompt and then after each decoy's."""
    items = EvaluatedItems(job)
    records, decoys = items.records, Decoys(items.records)
    chosen = decoys.few(job.settings.decoys)
    read_after = {index: [index, *chosen[index]] for pool in decoys.pools for index in pool if chosen[index]}
    prompts = {index: items.prompts.of(records[index]) for index in read_after}
    with open_model(job) as model:
        meanings, following = {}, defaultdict(list)
        for index, shown in read_after.items():
            # The same words follow every prompt, so the longest prompt decides how many fit.
            meanings[index] = [model.fitted(text, [prompts[one] for one in shown]) for text in records[index].meanings]
            for one in shown:
                following[one].append(index)

        def read(batch: list[int]) -> list[dict[str, list[float]]]:
            pairs = [(prompts[one], text) for one in batch for index in following[one] for text in meanings[index]]
            with blaming_plugins(job):
                values = iter(model.loglikelihood(pairs))
            return [
                {records[index].id: list(islice(values, len(meanings[index]))) for index in following[one]}
                for one in batch
            ]

        after = in_parts(job, {records[index].id: index for index in read_after}, read, "prompts", PROMPTS_AT_ONCE)
    rows = [
        {
            "id": record.id,
            "decoys": [records[one].id for one in chosen[index]],
            "log_likelihoods": list(zip(*(after[records[one].id][record.id] for one in shown), strict=True)),
        }
        for index, record in enumerate(records)
        for shown in [read_after.get(index, [])]
    ]
    pq.write_table(pa.Table.from_pylist(rows, _SCHEMA), job.output.folder / LIKELIHOODS_FILE)
