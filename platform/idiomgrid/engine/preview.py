"""One record as a model is trained on it."""

from typing import Any, cast

from idiomgrid.data.records import Dataset
from idiomgrid.data.splits import partitions
from idiomgrid.engine.plan import plan_cell
from idiomgrid.errors import InputError
from idiomgrid.models.backbones import Prompter
from idiomgrid.spec.benchmark import Cell
from idiomgrid.store.steps import Step
from idiomgrid.tasks.backends import backend_of
from idiomgrid.tasks.base import task_named
from idiomgrid.tasks.generative.prompts import Prompts
from idiomgrid.tasks.generative.settings import Prompting
from idiomgrid.tasks.generative.task import GenerativeTask


def rendered_example(name: str, cell: Cell, dataset: Dataset[Any]) -> list[tuple[str, bool]]:
    """Runs of text, and whether each is supervised."""
    task, record = task_named(name), dataset.records[0]
    if not isinstance(task, GenerativeTask) or not backend_of(cell.model).abilities(cell.model).trains:
        raise InputError(f"--show-prompt needs a local model that is trained on a prompt, which {cell.label} is not")
    plan = plan_cell(cell, cast(Step, None), dataset)
    task.check_prompt(cell, dataset)
    prompting = Prompting(**plan.prompting(None) | {"task": name})
    prompts = Prompts(prompting, partitions(dataset.records, "test")[0].train, dataset.pictures.__getitem__)
    prompter = Prompter(cell.model.checkpoint, cell.settings.pictures, plan.architecture.layout)
    return prompter.show(prompter.example(prompts.of(record), prompts.target(record)))
