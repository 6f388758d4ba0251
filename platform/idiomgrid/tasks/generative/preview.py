"""One record as a model is trained on it."""

from typing import Any

from idiomgrid.data.records import Dataset
from idiomgrid.data.splits import partitions
from idiomgrid.errors import InputError
from idiomgrid.models.backbones import Prompter
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.generative import Layout
from idiomgrid.tasks.base import task_named
from idiomgrid.tasks.generative.encoding import example_of
from idiomgrid.tasks.generative.prompts import Prompts
from idiomgrid.tasks.generative.settings import Prompting, Shots
from idiomgrid.tasks.generative.task import GenerativeTask


def rendered_example(name: str, cell: Cell, dataset: Dataset[Any]) -> list[tuple[str, bool]]:
    """Runs of text, and whether each is supervised."""
    task, settings, record = task_named(name), cell.settings, dataset.records[0]
    if not isinstance(task, GenerativeTask) or cell.model.base_url:
        raise InputError(f"--show-prompt needs a local model that is trained on a prompt, which {cell.label} is not")
    template = task.prompt(cell, dataset)
    task.check_prompt(template, dataset)
    shots = Shots(count=settings.shots, seed=cell.seed) if settings.shots else None
    prompting = Prompting(task=name, prompt=template, system_prompt=settings.system_prompt, shots=shots)
    prompt = Prompts(prompting, partitions(dataset.records, "test")[0].train).of(record)
    layout = Layout(chat=settings.chat, continues_prompt=task.continues_prompt)
    prompter = Prompter(cell.model.checkpoint, settings.pictures, layout)
    picture = dataset.pictures.get(getattr(record, "image", ""))
    return prompter.show(example_of(record, prompter, prompt, record.description, picture))
