"""A task in which a language model is prompted with a record, and trained to write its description."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from idiomgrid.data.predictions import read_predictions
from idiomgrid.data.reading import read_records
from idiomgrid.data.records import Dataset
from idiomgrid.data.splits import partitions
from idiomgrid.errors import InputError
from idiomgrid.models.methods import METHODS, GenerativeMethod
from idiomgrid.models.support import check_support
from idiomgrid.spec.base import digest
from idiomgrid.spec.benchmark import OUTSIDE, Cell
from idiomgrid.spec.data import Data
from idiomgrid.spec.scoring import Scoring
from idiomgrid.store.steps import Step
from idiomgrid.tasks.base import Task
from idiomgrid.tasks.generative.planning import CellPlan
from idiomgrid.tasks.generative.prompts import check_prompt
from idiomgrid.tasks.generative.settings import Inference, Outside
from idiomgrid.tasks.scoring import score_step
from idiomgrid.tasks.scoring.files import score_files

FEW_STEPS = 10


class GenerativeTask(Task):
    """Its records have `text`, the figurative words; `description`, what a model should write; and may have `image`."""

    method_type = GenerativeMethod
    answer_fields: ClassVar[tuple[str, ...]] = ()
    """The record's fields that a prompt may not show."""
    continues_prompt: ClassVar[bool] = False
    """Without a chat template, the answer follows the prompt after a space, and not on a line of its own."""
    _checked: tuple[Dataset[Any], str, list[str]] | None = None

    @abstractmethod
    def default_prompt(self, dataset: Dataset[Any]) -> str:
        """A template over the records' fields."""

    def read(self, path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Any]:
        return read_records(path, settings, self.record_type, decode_pictures=decode_pictures)

    def check_prompt(self, template: str, dataset: Dataset[Any]) -> list[str]:
        # It reads every record, and a grid's cells mostly share their data and prompt.
        if self._checked is None or self._checked[0] is not dataset or self._checked[1] != template:
            self._checked = dataset, template, check_prompt(template, dataset.records, self.answer_fields)
        return list(self._checked[2])

    def plan(self, cell: Cell, data: Step, dataset: Dataset[Any]) -> CellPlan:
        return CellPlan(cell, data, dataset, self.prompt(cell, dataset), self.continues_prompt)

    def prompt(self, cell: Cell, dataset: Dataset[Any]) -> str:
        return cell.settings.prompt or self.default_prompt(dataset)

    def predictions(self, plan: CellPlan) -> Step:
        return plan.generated()

    def steps(self, cell: Cell, data: Step, dataset: Dataset[Any]) -> Step:
        _check_rows(cell, dataset)
        if cell.model.base_url:
            _check_endpoint(cell)
        plan = self.plan(cell, data, dataset)
        self.check_prompt(plan.prompt, dataset)
        return score_step(cell, data, dataset, self.predictions(plan))

    def check_models(self, cell: Cell, steps: Sequence[Step]) -> None:
        pinned = next((step.settings for step in steps if isinstance(step.settings, Inference)), None)
        if pinned:
            check_support(pinned.architecture, cell.settings)

    def outside_steps(self, cell: Cell, data: Step, dataset: Dataset[Any], predictions: Path) -> Step:
        _check_rows(cell, dataset)
        evaluation = cell.settings.evaluation
        given = read_predictions(predictions, dataset.records)
        ids = [record.id for record in dataset.records if record.split == evaluation.split]
        if not given.keys() >= set(ids):
            raise InputError(f"{predictions}: the leaderboard needs predictions for the {evaluation.split} split")
        content = digest({id_: given[id_] for id_ in ids})
        settings = Outside(task=self.name, predictions=content, file=predictions, evaluation=evaluation)
        work = f"{__package__}.outputs:import_predictions"
        step = Step("predict", "outside predictions", work, settings, {"data": data}, runs_on="driver")
        return score_step(cell, data, dataset, step)

    def score_files(
        self, gold: Path, predictions: Path, scoring: Scoring, data: Data, split: str | None = None
    ) -> dict[str, float]:
        return score_files(self, gold, predictions, scoring, data, split)

    def warnings(self, cell: Cell, dataset: Dataset[Any]) -> Sequence[str]:
        if cell.variant == OUTSIDE:
            return []
        settings, training = cell.settings, cell.settings.training
        found = self.check_prompt(self.prompt(cell, dataset), dataset)
        if settings.shots and dataset.pictures:
            found.append("shots are shown without their pictures")
        rows = training.examples or len(partitions(dataset.records, settings.evaluation.split)[0].train)
        updates = training.epochs * -(-rows // training.batch_size)
        if _trains(cell) and updates < FEW_STEPS:
            steps = "one step" if updates == 1 else f"{updates} steps"
            found.append(f"a cell trains for only {steps}; lower training.batch_size or raise training.epochs")
        return found


def _trains(cell: Cell) -> bool:
    return getattr(METHODS.get(cell.method), "trains", False)


def _check_rows(cell: Cell, dataset: Dataset[Any]) -> None:
    settings, trains = cell.settings, _trains(cell)
    shots = 0 if cell.variant == OUTSIDE else settings.shots
    for partition in partitions(dataset.records, settings.evaluation.split):
        needed: dict[str, list[Any]] = {settings.evaluation.split: partition.evaluated}
        if trains or shots:
            needed["train"] = partition.train
        if trains and settings.training.keep == "best":
            needed["validation"] = partition.validation
        for split, rows in needed.items():
            if not rows:
                raise InputError(
                    f"{settings.data.path}: no row is in the {split} split; add rows, or change data.split"
                )
        wanted = {"shots": shots, "training.examples": (trains and settings.training.examples) or 0}
        for name, count in wanted.items():
            if count > len(partition.train):
                raise InputError(f"{name} is {count}, but the train split has only {len(partition.train)} rows")
    evaluated = [record for record in dataset.records if record.split == settings.evaluation.split]
    if settings.evaluation.shuffle_pictures and len({getattr(row, "image", None) for row in evaluated} - {None}) < 2:
        raise InputError(f"{settings.data.path}: evaluation.shuffle_pictures needs two evaluated rows with pictures")


def _check_endpoint(cell: Cell) -> None:
    if _trains(cell) or METHODS.origin(cell.method):
        raise InputError(
            f"{cell.model.name} is behind an endpoint, so it cannot take the method {cell.method}; give it "
            "`variants:` that are based on zero_shot"
        )
    if not cell.settings.chat:
        raise InputError(f"{cell.model.name} is behind a chat endpoint, so chat cannot be false for it")
