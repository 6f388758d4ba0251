"""From a cell to its chain of steps. This is where the planning of any task begins."""

from pathlib import Path
from typing import Any

from idiomgrid.api.tasks.base import TASKS, task_named
from idiomgrid.api.tasks.inputs import partition_of
from idiomgrid.api.tasks.rows import check_rows
from idiomgrid.api.tasks.settings import Outside
from idiomgrid.data.records import Dataset
from idiomgrid.engine.asking_steps import asking_step
from idiomgrid.engine.plan import CellPlan, plan_cell
from idiomgrid.engine.scoring.steps import score_step
from idiomgrid.errors import InputError, UnsuitedError
from idiomgrid.spec.base import digest
from idiomgrid.spec.benchmark import Cell
from idiomgrid.store.steps import Step


def cell_steps(cell: Cell, data: Step, dataset: Dataset[Any]) -> Step:
    """The cell's score step, from which all its other steps hang. Raises InputError if the cell cannot run."""
    if not task_named(cell.settings.task).rows(cell, dataset):
        check_rows(cell, dataset)
    plan = plan_cell(cell, data, dataset)
    if plan.inquiry.asks_model:
        _check_model(plan)
    plan.task.check(plan.cell, dataset, plan.abilities)
    if plan.task.has_prompt:
        for asked in filter(None, [plan.training, plan, *plan.other_wordings]):
            plan.task.check_prompt(asked.cell, asked.dataset)
    predictions = asking_step(plan, plan.inquiry)
    return score_step(cell, data, dataset, predictions, plan=plan if plan.inquiry.asks_model else None)


def outside_steps(cell: Cell, data: Step, dataset: Dataset[Any], file: Path) -> Step:
    """The score step of a cell whose predictions were made elsewhere, and are in a file."""
    task, evaluation = task_named(cell.settings.task), cell.settings.evaluation
    rows = task.rows(cell, dataset)
    if not rows:
        check_rows(cell, dataset)
    evaluated = partition_of(dataset.records, evaluation.split, None, rows).evaluated
    given = task.read_predictions(file, dataset.records, evaluated)
    if not all(record.id in given for record in evaluated):
        raise InputError(f"{file}: the leaderboard needs predictions for the {evaluation.split} split")
    settings = Outside(
        task=task.name,
        task_source=TASKS.origin(task.name),
        predictions=digest({record.id: given[record.id] for record in evaluated}),
        file=file,
        evaluation=evaluation,
        evaluated=rows,
    )
    work = f"{__package__}.results:import_predictions"
    predictions = Step("predict", "outside predictions", work, settings, {"data": data}, runs_on="driver")
    return score_step(cell, data, dataset, predictions)


def _check_model(plan: CellPlan) -> None:
    """Refuses a model that cannot do what the cell needs."""
    entry, method, able = plan.cell.model, plan.method, plan.abilities
    runs = f"{entry.name} runs on the engine {plan.backend.name}, so it cannot take {plan.cell.variant}"
    if method.needs_weights and not able.builds:
        cause = "needs soft tokens" if method.overrides("soft_tokens") else "changes the model's layers"
        raise InputError(f"{runs}, which {cause}; leave that out of its `variants:`")
    if plan.cell.settings.quantization and not able.builds:
        raise InputError(f"{entry.name} runs on the engine {plan.backend.name}, which has no setting quantization")
    if method.trains and not able.trains:
        raise InputError(f"{runs}, which is trained; give it `variants:` that train nothing")
    if entry.sees_pictures and not (able.pictures or method.signals) and plan.task.needs_pictures(plan.dataset):
        raise UnsuitedError(
            f"{entry.name} cannot see pictures, and these items need theirs. To ask it without them, as a control, "
            "give it `sees_pictures: false`"
        )
    plan.backend.check(plan)
