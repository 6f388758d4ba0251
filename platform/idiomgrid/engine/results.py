"""The artifact of an inquiry: a table with each item's result."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.api.inquiry import Inquiry, Row, WriteAnswer
from idiomgrid.api.requests import Call, Generate, PairScore, part_text, prompt_text
from idiomgrid.api.tasks.base import task_named
from idiomgrid.api.tasks.inputs import partition_of
from idiomgrid.api.tasks.settings import Joining, Outside
from idiomgrid.errors import StepError
from idiomgrid.store.artifacts import Draft
from idiomgrid.store.steps import Job

FILE = "predictions.parquet"


def check_result(result: Any, who: str, *, needs_prediction: bool) -> None:
    """Raises StepError for a result that cannot be stored or scored. `who` names the plug-in and the item."""
    if not isinstance(result, Mapping):
        raise StepError(f"{who} read the responses as {result!r:.60}, which is no dictionary")
    if needs_prediction and "prediction" not in result:
        raise StepError(f"{who} gave a result without a `prediction`")
    try:
        json.dumps(dict(result), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise StepError(f"{who} gave a result that is not plain texts, finite numbers and lists: {error}") from None


def write_results(output: Draft, inquiry: Inquiry, records: Sequence[Any], results: Sequence[Row]) -> None:
    """Stores a result for each record, with the inquiry's diagnostics of them all."""
    rows = [{**result, "id": record.id} for record, result in zip(records, results, strict=True)]
    names = dict.fromkeys(["id", *(name for row in rows for name in row)])
    table = pa.table({name: [row.get(name) for row in rows] for name in names})
    pq.write_table(table, output.folder / FILE)
    output.meta["diagnostics"] = inquiry.diagnostics(records, results)


def read_results(folder: Path) -> dict[str, Row]:
    """Each item's result, by its id."""
    [file] = folder.glob("*.parquet")
    return {row["id"]: row for row in pq.read_table(file).to_pylist()}


def as_example(calls: Sequence[Call], model: Any) -> list[str]:
    """An item's requests for people to read, as the model got them. What is scored follows its prompt in «»."""
    texts = []
    for request in (call.request for call in calls):
        if isinstance(request, PairScore):
            texts.append(f"{prompt_text(request.prompt)}«{part_text(request.option)}»")
        elif isinstance(request, Generate):
            texts.append(model.text(request.prompt) or prompt_text(request.prompt))
        else:
            prompt, continuation = request.prompt, request.continuation
            whole = model.text(prompt, continuation) or prompt_text(prompt) + continuation
            # A chat template may drop the space before the answer.
            scored = continuation if whole.endswith(continuation) else continuation.strip()
            texts.append(f"{whole.removesuffix(scored)}«{scored}»")
    return texts


def import_predictions(job: Job[Outside]) -> None:
    """The work of the step that stores predictions from elsewhere."""
    settings, records = job.settings, job.data.records
    evaluated = partition_of(records, settings.evaluation.split, None, settings.evaluated).evaluated
    given = task_named(settings.task).read_predictions(settings.file, records, evaluated)
    results = [{"prediction": given[record.id], "cut_off": None, "refusal": None} for record in evaluated]
    are_texts = all(isinstance(result["prediction"], str) for result in results)
    write_results(job.output, WriteAnswer() if are_texts else Inquiry(), evaluated, results)


def join_folds(job: Job[Any]) -> None:
    """Joins the results of the folds. A method's figures stay apart, since each fold has a model of its own."""
    folds = list(job.step.inputs)
    results = {item: result for fold in folds for item, result in read_results(job.input(fold)).items()}
    names = dict.fromkeys(name for result in results.values() for name in result)
    table = pa.table({name: [result.get(name) for result in results.values()] for name in names})
    pq.write_table(table, job.output.folder / FILE)

    sizes = [len(read_results(job.input(fold))) for fold in folds]
    diagnostics = [job.input_meta(fold).get("diagnostics", {}) for fold in folds]
    joined = {}
    for name in diagnostics[0]:
        weights = [size / sum(sizes) if name.endswith("_share") else 1 for size in sizes]
        joined[name] = sum(weight * own.get(name, 0) for weight, own in zip(weights, diagnostics, strict=True))
    example = job.input_meta(folds[0]).get("example", [])
    job.output.meta |= {"diagnostics": joined, "example": example, "panels": _panels(job, folds)}


def _panels(job: Job[Any], inputs: Sequence[str]) -> list[dict[str, Any]]:
    """The panels of each input, with the input's name in their titles."""
    found = []
    for name in inputs:
        found += [panel | {"title": f"{panel['title']} ({name})"} for panel in job.input_meta(name).get("panels", [])]
    return found


def join_wordings(job: Job[Joining]) -> None:
    """Each input but the data is the same inquiry under another prompt."""
    inquiry, wordings = job.settings.inquiry, [role for role in job.step.inputs if role != "data"]
    tables = [read_results(job.input(wording)) for wording in wordings]
    records = [record for record in job.data.records if record.id in tables[0]]
    results = [inquiry.join_wordings(record, [table[record.id] for table in tables]) for record in records]
    write_results(job.output, inquiry, records, results)
    examples = [job.input_meta(wording).get("example", []) for wording in wordings]
    job.output.meta["example"] = [text for example in examples for text in example]
    job.output.meta["panels"] = _panels(job, wordings)
