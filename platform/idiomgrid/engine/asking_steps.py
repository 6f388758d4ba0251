"""Makes the steps that put an inquiry to a cell's model."""

from typing import Any

from pydantic_core import to_jsonable_python

from idiomgrid.api.backend import BACKENDS
from idiomgrid.api.inquiry import Inquiry
from idiomgrid.api.method import METHODS
from idiomgrid.api.metrics.registry import METRICS, key_of
from idiomgrid.api.tasks.settings import Answering, Inference, Joining, TaskSettings
from idiomgrid.engine.plan import CellPlan
from idiomgrid.engine.work import work_step
from idiomgrid.errors import InputError
from idiomgrid.spec.base import digest, recipe
from idiomgrid.store.steps import Kind, Step


def asking_step(plan: CellPlan, inquiry: Inquiry, metric: str | None = None, predictions: Step | None = None) -> Step:
    """The step with an inquiry's results, in which those of each fold and each wording are joined.

    Args:
        metric: The registered name of the metric that asks. None for the task's predictions.
        predictions: Their step, for an inquiry that reads them.
    """
    if not isinstance(inquiry, Inquiry):
        who = f"the metric {key_of(metric)}" if metric else f"the task {plan.task.name}"
        raise InputError(f"{who} asks with {inquiry!r:.60}, which is no instance of idiomgrid.Inquiry")
    wordings = [plan, *plan.other_wordings] if inquiry.in_every_wording else [plan]
    steps = [_over_folds(wording, inquiry, metric, predictions) for wording in wordings]
    if len(steps) == 1:
        return steps[0]
    inputs = {"data": plan.data} | {f"prompt {number}": step for number, step in enumerate(steps)}
    settings, work = Joining(**plan.task_settings, inquiry=inquiry), f"{__package__}.results:join_wordings"
    return Step(steps[0].kind, f"{inquiry.name} of all prompts", work, settings, inputs, runs_on="driver")


def _over_folds(plan: CellPlan, inquiry: Inquiry, metric: str | None, predictions: Step | None) -> Step:
    # What a metric asks belongs to its score: it is no part of the row's identity, nor of the cost of its predictions.
    kind: Kind = "score" if metric else "predict"
    backend, settings = plan.backend, _settings(plan, inquiry, metric)
    inputs = plan.record_steps | plan.shot_steps
    if inquiry.reads_predictions:
        if predictions is None:
            raise InputError(f"the inquiry {inquiry.name} makes the predictions, so it cannot read them")
        inputs["predictions"] = predictions
    inputs |= {name: work_step(work, {"data": plan.data}) for name, work in inquiry.features().items()}

    place: dict[str, Any] = {"runs_on": backend.runs_on, "uses_torch": backend.uses_torch}
    if not inquiry.asks_model:
        place = {"runs_on": "driver" if inquiry.light else "worker"}
    steps = []
    for fold in plan.folds:
        model_inputs = plan.model_steps(fold)
        model_key = _model_key(plan, model_inputs) if inquiry.asks_model else None
        inference = Inference(**plan.prompting(fold), **settings, model_key=model_key)
        steps.append(Step(kind, inquiry.name, f"{__package__}.asking:ask", inference, inputs | model_inputs, **place))
    if len(steps) == 1:
        return steps[0]
    folds, work = {f"fold {fold}": step for fold, step in enumerate(steps)}, f"{__package__}.results:join_folds"
    return Step(kind, f"{inquiry.name} of all folds", work, TaskSettings(**plan.task_settings), folds, runs_on="driver")


def _settings(plan: CellPlan, inquiry: Inquiry, metric: str | None) -> dict[str, Any]:
    """Those of Inference that all folds share."""
    cell, backend = plan.cell, plan.backend
    answering = _answering(plan) if inquiry.asks_model and not metric else None
    settings = {
        "evaluation": cell.settings.evaluation,
        "evaluated": plan.rows,
        "engine": backend.name,
        "engine_source": BACKENDS.origin(backend.name),
        "answering": answering,
        "method": cell.method,
        "limits": cell.settings.generation,
        "inquiry": inquiry,
        "metric": metric and key_of(metric),
        "metric_source": metric and METRICS.origin(metric),
        "samples": bool(cell.model.temperature),
    }
    if inquiry.asks_model:
        settings |= backend.settings(plan, generates=inquiry.generates or answering is not None)
    hashed_fields = {name: getattr(inquiry, name) for name in recipe(inquiry)}
    taken = hashed_fields.keys() & {*settings, *Inference.model_fields}
    if taken:
        raise InputError(f"the inquiry {inquiry.name} cannot have a field named {min(taken)}; choose another name")
    return settings | hashed_fields


def _answering(plan: CellPlan) -> Answering | None:
    method = plan.method
    if not method.overrides("answer"):
        return None
    options = plan.cell.settings.options_of(method.name, method.Options)
    return Answering(method=method.name, source=METHODS.origin(method.name), options=options)


def _model_key(plan: CellPlan, model_inputs: dict[str, Step]) -> str | None:
    """A digest of all that makes the model. Frozen features are left out, as they belong to a data set."""
    backend = plan.backend
    if not backend.loads_weights:
        return None
    weights = {role: step.key for role, step in model_inputs.items() if step.kind != "encode"}
    # Unhashed settings count too, such as the size of a batch.
    settings = to_jsonable_python(backend.settings(plan, generates=True), fallback=repr)
    return digest([backend.name, settings, weights])
