"""One record as a model is trained on it."""

from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any

from idiomgrid.api.backend import backend_of, files_of
from idiomgrid.api.tasks.base import task_named
from idiomgrid.api.tasks.generative import GenerativeTask
from idiomgrid.api.tasks.prompts import Prompts
from idiomgrid.api.tasks.settings import Prompting
from idiomgrid.data.records import Dataset
from idiomgrid.data.splits import partitions
from idiomgrid.engine.data_steps import data_step
from idiomgrid.engine.plan import plan_cell
from idiomgrid.errors import InputError
from idiomgrid.models.hf.backbones import Prompter
from idiomgrid.pipeline.revisions import Revisions
from idiomgrid.spec.benchmark import Cell
from idiomgrid.store.artifacts import Store


def rendered_example(name: str, cell: Cell, dataset: Dataset[Any]) -> list[tuple[str, bool]]:
    """Runs of text, and whether each is supervised."""
    task, record = task_named(name), dataset.records[0]
    if not isinstance(task, GenerativeTask) or not backend_of(cell.model).abilities(cell.model).trains:
        raise InputError(f"--show-prompt needs a local model that is trained on a prompt, which {cell.label} is not")
    # Only a model that is resolved knows the base of an adapter. A preview leaves nothing in the user's store.
    with TemporaryDirectory() as folder:
        store = Store(folder)
        entry = backend_of(cell.model).resolve(cell.model, store, Revisions(store, ask_hub=False).pin, ask=False)
    cell = replace(cell, model=entry)
    plan = plan_cell(cell, data_step(dataset), dataset)
    task.check_prompt(cell, dataset)
    prompting = Prompting(**plan.prompting(None) | {"task": name})
    prompts = Prompts(prompting, partitions(dataset.records, "test")[0].train, dataset.pictures.__getitem__)
    prompter = Prompter(files_of(entry), cell.settings.pictures, plan.architecture.layout)
    return prompter.show(prompter.example(prompts.of(record), prompts.target(record)))
