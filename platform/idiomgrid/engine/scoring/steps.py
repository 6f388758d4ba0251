"""The steps that score a cell's predictions, for every task. Building them imports no metric library.

A cell has one score step. What is the same for all cells of its data, which is the scores of the text baselines and of
the gold answers, lies in one more step, which they share.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Annotated, Any

from pydantic import Field, SerializeAsAny

from idiomgrid.api.metrics.base import MetricRequest, ModelFacts, Needs, Unavailable
from idiomgrid.api.metrics.registry import METRICS, key_of
from idiomgrid.api.rows import Rows
from idiomgrid.api.tasks.base import TASKS, task_named
from idiomgrid.api.tasks.inputs import partition_of
from idiomgrid.api.tasks.settings import TaskSettings
from idiomgrid.data.records import Dataset
from idiomgrid.engine.asking_steps import asking_step
from idiomgrid.engine.data_steps import with_columns
from idiomgrid.engine.plan import CellPlan
from idiomgrid.engine.scoring.judging import verdict_step
from idiomgrid.engine.scoring.selection import select, versions
from idiomgrid.engine.work import work_step
from idiomgrid.spec.base import UNHASHED, Settings
from idiomgrid.spec.benchmark import Cell
from idiomgrid.store.steps import Step

GOLD = "gold"
"""Stands among the baselines' names for the gold answers."""
OWN = "own"
"""Stands among the baselines' names for the cell's own answers."""


class BaselineAnswers(TaskSettings):
    split: str
    baseline: str


class Measured(TaskSettings):
    split: str
    metrics: tuple[str, ...]
    """Their registered names."""
    versions: dict[str, str]
    options: dict[str, Any]
    """The settings of each metric that has any."""
    with_baselines: bool


class Shared(Measured):
    systems: dict[str, tuple[str, ...]]
    """For each metric, the text baselines that it scores, and the gold."""


class Scored(Measured):
    headlines: tuple[str, ...]
    evaluated: SerializeAsAny[Rows] | None = None
    """For a task that chooses the rows itself."""
    picker: str | None = None
    """As in Selection. Its version, options and inputs are listed with those of the scored metrics."""
    notes: tuple[str, ...] = ()
    omitted: Annotated[dict[str, str], UNHASHED] = Field(default_factory=dict)


def role(name: str, system: str, input_name: str = "") -> str:
    """Of an input that a metric asked for, to score one system's answers."""
    return f"metric {name}, {system} answers: {input_name}"


def score_step(
    cell: Cell, data: Step, dataset: Dataset[Any], predictions: Step, *, plan: CellPlan | None = None
) -> Step:
    """The step that scores a cell. Only the judges and models that the chosen metrics need become steps.

    Args:
        plan: Of the model that made the predictions, which metrics may then ask for more.
    """
    settings, task = cell.settings, task_named(cell.settings.task)
    rows = task.rows(cell, dataset)
    split = rows.name if rows else settings.evaluation.split
    records = partition_of(dataset.records, split, None, rows).evaluated
    verdicts = cache(partial(_verdicts, cell, data, predictions))
    model = _model_facts(plan) if plan else None
    request = MetricRequest("", records, settings.scoring, verdicts, cell, dataset, settings.data, model)
    selection = select(task.metrics, request)

    stored = with_columns(data, dataset)
    inputs = {**stored, "predictions": predictions}
    planned = dict(selection.needs)
    if selection.picker and selection.picker_needs:
        planned[selection.picker] = selection.picker_needs
    for name, needs in planned.items():
        inputs |= _input_steps(name, OWN, needs, data)
        for input_name, inquiry in needs.asks.items():
            assert plan, "a metric that asks is left out where there is no model"
            inputs[role(name, OWN, input_name)] = asking_step(plan, inquiry, name, predictions)
    # Where options are picked, the task's floors take the place of the text baselines.
    if has_text(records) and not (rows or selection.picker):
        shared = _shared_step(selection.needs, request, stored)
        inputs |= {"baselines": shared} if shared else {}

    notes = list(task.notes(cell, dataset))
    if settings.evaluation.shuffle_pictures:
        notes.append("each item was shown another item's picture")
    scored = Scored(
        **_measured(planned, cell, split) | {"metrics": tuple(selection.needs)},
        evaluated=rows,
        picker=selection.picker,
        headlines=selection.headlines,
        notes=tuple(dict.fromkeys(notes)),
        omitted=selection.omitted,
    )
    return _step("scores", f"{__package__}.work:score", scored, inputs, selection.needs)


def _input_steps(name: str, system: str, needs: Needs, data: Step) -> dict[str, Step]:
    """The verdicts and features that a metric needs in order to score one system's answers, by role."""
    steps = {}
    for input_name, needed in needs.inputs.items():
        step = needed if isinstance(needed, Step) else work_step(needed, {"data": data})
        steps[role(name, system, input_name)] = step
    return steps


def _model_facts(plan: CellPlan) -> ModelFacts:
    abilities = replace(plan.abilities, pictures=plan.abilities.pictures and plan.cell.model.sees_pictures)
    return ModelFacts(
        abilities,
        plan.inquiry,
        plan.protocol,
        needs_pictures=plan.task.needs_pictures(plan.dataset),
        is_trained=plan.method.trains,
        method_answers=plan.method.overrides("answer"),
    )


def has_text(records: Sequence[Any]) -> bool:
    """Whether the task's answers are texts, with gold texts to compare."""
    return hasattr(records[0], "description")


def _verdicts(cell: Cell, data: Step, predictions: Step | None, judge: Any) -> Step:
    judges = cell.settings.judges
    if judge not in judges.by_role:
        raise Unavailable(f"judges.{judge} is not set")
    return verdict_step(judges, judge, data, predictions, cell.settings.evaluation.split, cell.settings.task)


def _task(cell: Cell, split: str) -> dict[str, Any]:
    """A user's task decides the gold texts and the groups, so its code is in the hash."""
    return {"task": cell.settings.task, "task_source": TASKS.origin(cell.settings.task), "split": split}


def _measured(needs: Mapping[str, Needs], cell: Cell, split: str) -> dict[str, Any]:
    return _task(cell, split) | {
        "metrics": tuple(needs),
        "versions": {name: versions(name) for name in needs},
        "options": {name: one.settings for name, one in needs.items() if one.settings is not None},
        "with_baselines": cell.settings.scoring.baselines != "none",
    }


def _step(name: str, work: str, settings: Settings, inputs: Mapping[str, Step], needs: Mapping[str, Needs]) -> Step:
    runs_on: Any = "worker" if any(one.worker for one in needs.values()) else "driver"
    optional = frozenset(one for one in inputs if one == "baselines" or one.startswith("metric "))
    return Step("score", name, work, settings, inputs, version=2, runs_on=runs_on, optional=optional)


def _shared_step(needs: Mapping[str, Needs], request: MetricRequest, stored: Mapping[str, Step]) -> Step | None:
    """The step that scores the text baselines and the gold, for all cells. None if no metric needs it."""
    cell, data, wanted = request.cell, stored["data"], request.scoring.baselines
    assert cell
    split, text_baselines = cell.settings.evaluation.split, task_named(cell.settings.task).text_baselines
    # These run only for a metric with a step of its own on the answers, such as a judge's.
    work = f"{__package__}.shared:write_answers"
    answers = {
        name: _step(f"{name} answers", work, BaselineAnswers(**_task(cell, split), baseline=name), {"data": data}, {})
        for name in (GOLD, *text_baselines)
    }
    # A judge reads the gold when it is given no predictions.
    verdicts = {
        name: cache(partial(_verdicts, cell, data, None if name == GOLD else answers[name])) for name in answers
    }
    inputs, systems = dict(stored), {}
    for name in needs:
        metric = METRICS[name]
        # A metric that asks the model has no score for answers that no model gave.
        if needs[name].asks:
            continue
        if not metric.textual or (wanted == "none" and not metric.on_gold):
            continue
        # Verdicts are dear, so by default a judge reads only the baselines that can set the floor.
        scores_all = wanted == "all" or metric.strict_floor or not metric.judged
        baselines = [baseline for baseline, made in text_baselines.items() if scores_all or made.ignores_input]
        if wanted == "none":
            baselines = []
        systems[name] = (GOLD, *baselines) if metric.on_gold else tuple(baselines)
        if not needs[name].inputs:
            continue
        for system in systems[name]:
            asked = replace(request, key=key_of(name), verdicts=verdicts[system])
            inputs |= _input_steps(name, system, metric.plan(asked), data)
    if not systems:
        return None
    needs = {name: needs[name] for name in systems}
    settings = Shared(**_measured(needs, cell, split), systems=systems)
    return _step("baselines", f"{__package__}.shared:score_baselines", settings, inputs, needs)
