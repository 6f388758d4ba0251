"""The model's part in `recognition`: each meaning's likelihood after its own prompt and after its decoys'."""

from collections import defaultdict
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.builtin.explain.decoys import Decoys
from idiomgrid.builtin.explain.recognition import LIKELIHOODS_FILE, SwapTest
from idiomgrid.models.examples import SOFT_TOKENS
from idiomgrid.models.likelihood import continued, log_likelihoods
from idiomgrid.plugins import blaming
from idiomgrid.store.progress import in_parts
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.predicting import LoadedModel

PROMPTS_AT_ONCE = 16
_SCHEMA = pa.schema({
    "id": pa.string(),
    "decoys": pa.list_(pa.string()),
    "log_likelihoods": pa.list_(pa.list_(pa.float64())),
})  # fmt: skip


def swap(job: Job[SwapTest]) -> None:
    """Writes, for each of an item's meanings, its log-likelihood after its own prompt and then after each decoy's."""
    method = f"the method {job.settings.architecture.variant}", job.settings.architecture.method_source
    with blaming(*method):
        model = LoadedModel(job)
    records, prompter, decoys = model.records, model.explainer.prompter, Decoys(model.records)
    chosen = decoys.few(job.settings.decoys)
    read_after = {index: [index, *chosen[index]] for pool in decoys.pools for index in pool if chosen[index]}
    prompts = {index: model.tokens(records[index]) for index in read_after}

    meanings, following = {}, defaultdict(list)
    for index, shown in read_after.items():
        # The same tokens follow every prompt, so the longest decides how many fit.
        room = prompter.context - SOFT_TOKENS - max(len(prompts[one]["input_ids"]) for one in shown)
        whole = [prompter.answer_ids(model.prompts.of(records[index]), text) for text in records[index].meanings]
        meanings[index] = [tokens[: int(min(len(tokens), max(room, 1)))] for tokens in whole]
        for one in shown:
            following[one].append(index)

    def read(batch: list[int]) -> list[dict[str, list[float]]]:
        examples = []
        for one in batch:
            prompt = prompts[one] | model.features(records[one])
            examples += [continued(prompt, tokens) for index in following[one] for tokens in meanings[index]]
        with blaming(*method):
            values = iter(log_likelihoods(model.explainer, examples))
        return [
            {records[index].id: list(islice(values, len(meanings[index]))) for index in following[one]} for one in batch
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
