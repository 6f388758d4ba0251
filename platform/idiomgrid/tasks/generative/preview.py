"""One record as a model is trained on it."""

from typing import Any

from idiomgrid.data.records import Dataset
from idiomgrid.models.backbones import Prompter
from idiomgrid.spec.benchmark import Cell
from idiomgrid.tasks import entail, explain
from idiomgrid.tasks.generative.encoding import example_of
from idiomgrid.tasks.generative.prompts import check_prompt


def rendered_example(task: str, cell: Cell, dataset: Dataset[Any]) -> list[tuple[str, bool]]:
    """Runs of text, and whether each is supervised."""
    template = cell.settings.prompt or (explain if task == "explain" else entail).default_prompt(dataset)
    check_prompt(template, dataset.records)
    record, prompter = dataset.records[0], Prompter(cell.model.checkpoint, cell.settings.pictures)
    return prompter.show(example_of(record, prompter, template, dataset.pictures.get(record.image), answered=True))
