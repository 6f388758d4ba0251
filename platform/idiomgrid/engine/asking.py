"""The step that puts an inquiry to a cell's model: its predictions, or what a metric or a floor needs."""

import logging
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, fields, replace
from typing import Any, cast

import numpy as np

from idiomgrid.api.inquiry import Items, Row
from idiomgrid.api.method import METHODS, GenerativeMethod
from idiomgrid.api.model import Prompt
from idiomgrid.api.panels import Panel
from idiomgrid.api.requests import Call, Generate, Request
from idiomgrid.api.tasks.inputs import EvaluatedItems, partition_of
from idiomgrid.api.tasks.prompts import Prompts
from idiomgrid.api.tasks.settings import Inference
from idiomgrid.data.records import Dataset
from idiomgrid.engine.methods import method_results
from idiomgrid.engine.results import as_example, check_result, read_results, write_results
from idiomgrid.engine.runner import Runner
from idiomgrid.errors import StepError
from idiomgrid.plugins import blaming
from idiomgrid.store.cost import measured
from idiomgrid.store.steps import Job, Step, run_step

logger = logging.getLogger(__name__)

MOST_ROUNDS = 16
"""Of requests and their follow-ups. An inquiry that goes on longer is taken never to end."""


def ask(job: Job[Inference]) -> None:
    """Writes each evaluated item's result. `job.service` is the Runner, where several steps share one."""
    settings, evaluated = job.settings, EvaluatedItems(job)
    items = _items(job, evaluated)
    if settings.inquiry.asks_model:
        results = _ask_model(job, evaluated, items)
    else:
        results = [_read(settings, record, [], items) for record in items.records]
    _note_failures(job, items, results)
    with _blaming_asker(settings):
        write_results(job.output, settings.inquiry, items.records, results)


def _ask_model(job: Job[Inference], evaluated: EvaluatedItems, items: Items) -> list[Row]:
    settings, method = job.settings, cast(GenerativeMethod, items.method)
    with nullcontext(job.service) if isinstance(job.service, Runner) else Runner() as runner:
        runner.begin(job)
        if settings.answering:
            _seed_generators(job.step)
            results, example = method_results(job, evaluated, runner)
        else:
            results, example = _results(settings, items, runner)
        if job.step.kind == "predict" and method.overrides("diagnose"):
            with blaming(f"the method {method.name}", settings.method_source):
                job.output.meta |= _as_meta(method.diagnose(evaluated.blinded(items.records), runner.model))
    job.output.meta["example"] = example
    return results


def _note_failures(job: Job[Inference], items: Items, results: Sequence[Row]) -> None:
    """An artifact with failed items is partial, so that the next run makes it again. With nothing else, it fails."""
    failures = [
        f"item {record.id}: {result['failure']}"
        for record, result in zip(items.records, results, strict=True)
        if result.get("failure")
    ]
    if not failures:
        return
    if len(failures) == len(results):
        raise StepError(f"no item got a prediction; {failures[0]}")
    logger.warning("%d of %d items have no prediction, such as %s", len(failures), len(results), failures[0])
    job.output.partial = True


def _as_meta(diagnosis: Mapping[str, Any]) -> dict[str, Any]:
    """What a method's `diagnose` gave, as it is stored: panels for the page, and the other figures for MLflow."""
    figures = {name: value for name, value in diagnosis.items() if not isinstance(value, Panel)}
    panels = [value.model_dump() for value in diagnosis.values() if isinstance(value, Panel)]
    return {"figures": figures, "panels": panels}


def _items(job: Job[Inference], evaluated: EvaluatedItems) -> Items:
    settings = job.settings
    predictions = {}
    if settings.inquiry.reads_predictions:
        predictions = {item: result["prediction"] for item, result in read_results(job.input("predictions")).items()}
    method = METHODS.named(settings.method)
    return Items(evaluated.records, evaluated.train, evaluated.prompts, settings.protocol, predictions, method, job)


def _results(settings: Inference, items: Items, runner: Runner) -> tuple[list[Row], list[str]]:
    """Asks in rounds, each with the requests of all items. Gives the results, and the first item's requests."""
    inquiry = settings.inquiry
    calls: dict[str, list[Call]] = {record.id: [] for record in items.records}
    asking = list(items.records)
    for round_number in range(1, MOST_ROUNDS + 2):
        waiting = {}
        for record in asking:
            with _blaming_asker(settings, record):
                if round_number == 1:
                    requests = inquiry.requests(record, items)
                else:
                    requests = inquiry.follow_up(record, calls[record.id], items)
                waiting[record.id] = _checked(requests, settings, record)
        asking = [record for record in asking if waiting[record.id]]
        if not asking:
            break
        if round_number > MOST_ROUNDS:
            raise StepError(f"{settings.asker} still asks about item {asking[0].id} after {MOST_ROUNDS} rounds")
        unit = "prompts" if round_number == 1 else f"prompts of round {round_number}"
        for item, responses in runner.answer_in_parts(waiting, unit).items():
            calls[item] += map(Call, waiting[item], responses)

    results = [_read(settings, record, calls[record.id], items) for record in items.records]
    return results, as_example(calls[items.records[0].id], runner.model) if settings.predicts else []


def _read(settings: Inference, record: Any, calls: Sequence[Call], items: Items) -> Row:
    with _blaming_asker(settings, record):
        result = settings.inquiry.read(record, calls, items)
    check_result(result, f"{settings.asker}, on item {record.id},", needs_prediction=settings.predicts)
    return result


def _checked(requests: Any, settings: Inference, record: Any) -> list[Request]:
    who = f"{settings.asker}, on item {record.id},"
    if isinstance(requests, str | Mapping) or not hasattr(requests, "__iter__"):
        raise StepError(f"{who} gave {requests!r:.60} in place of a list of requests")
    listed = list(requests)
    for request in listed:
        if not isinstance(request, Request):
            raise StepError(f"{who} asked {request!r:.60}, which is no Generate, Likelihood or PairScore")
        if isinstance(request, Generate) and not settings.generates:
            raise StepError(f"{who} asked for a text, but its inquiry has `generates = False`")
    return listed


@contextmanager
def _blaming_asker(settings: Inference, record: Any = None) -> Iterator[None]:
    where = f", on item {record.id}," if record else ""
    with blaming(settings.asker + where, settings.metric_source or settings.task_source):
        yield


def _seed_generators(step: Step) -> None:
    """What a method draws must not depend on which steps its worker has done since it loaded the model."""
    if step.runs_on == "worker":
        random.seed(0)
        np.random.seed(0)
        if "torch" in sys.modules:
            sys.modules["torch"].manual_seed(0)


def planned_prompts(step: Step, dataset: Dataset[Any]) -> list[Prompt]:
    """The prompt of each distinct request that a step begins with, for an estimate of its cost."""
    settings = cast(Inference, step.settings)
    if settings.inquiry.reads_predictions:
        return []
    partition = partition_of(dataset.records, settings.evaluation.split, settings.fold, settings.evaluated)
    shots_from = partition_of(dataset.training.dataset.records, "test", None) if dataset.training else partition
    prompts, method = Prompts(settings, shots_from.train), METHODS.named(settings.method)
    items = Items(partition.evaluated, partition.train, prompts, settings.protocol, method=method)
    requests: list[Request] = []
    for record in items.records:
        with _blaming_asker(settings, record):
            requests += _checked(settings.inquiry.requests(record, items), settings, record)
    return [request.prompt for request in (requests if settings.samples else dict.fromkeys(requests))]


@dataclass(frozen=True, eq=False)
class _SharedStep(Step):
    """The last of several steps that share a model. It does the others first, and each writes its own artifact."""

    earlier: tuple[Step, ...] = ()


def together(steps: Sequence[Step]) -> Step:
    """One step for a worker, which does all of these in their order with one Runner, and stops at the first failure.

    A call to the model holds the requests of one step only, so that a bad item fails its own cell and no other.
    """
    last = {field.name: getattr(steps[-1], field.name) for field in fields(Step)}
    last["work"] = f"{__name__}:ask_together"
    return _SharedStep(**last, earlier=tuple(steps[:-1]))


def ask_together(job: Job[Inference]) -> None:
    """The work of a step that `together` has made."""
    with Runner() as runner:
        for step in cast(_SharedStep, job.step).earlier:
            # Another job on this store may have made it meanwhile.
            if not job.store.has(step.key):
                run_step(step, job.store, runner)
        with measured(on_worker=job.step.runs_on == "worker") as own_cost:
            ask(replace(job, service=runner))
    job.output.meta = own_cost | job.output.meta
