"""A task in which a language model is prompted with a record, and trained to write its description."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, cast

from idiomgrid.api.inquiry import Inquiry, Items, WriteAnswer
from idiomgrid.data.predictions import read_predictions
from idiomgrid.data.reading import read_records
from idiomgrid.data.records import Dataset
from idiomgrid.data.splits import Partition, partitions
from idiomgrid.errors import InputError, UnsuitedError
from idiomgrid.models.interface import Part, Prompt
from idiomgrid.models.methods import METHODS, GenerativeMethod
from idiomgrid.spec.base import digest
from idiomgrid.spec.benchmark import OUTSIDE, Cell
from idiomgrid.spec.data import Data
from idiomgrid.spec.scoring import Scoring
from idiomgrid.store.steps import Step
from idiomgrid.tasks.base import TASKS, Task
from idiomgrid.tasks.evaluation import score_step
from idiomgrid.tasks.evaluation.files import score_files
from idiomgrid.tasks.generative.planning import CellPlan
from idiomgrid.tasks.generative.prompts import Prompts, check_prompt, prompt_fields
from idiomgrid.tasks.generative.settings import Outside

FEW_STEPS = 10
Protocol = dict[str, Any] | None


class GenerativeTask(Task):
    """Its records have `text`, the figurative words; `description`, what a model should write; and may have `image`."""

    method_type = GenerativeMethod
    answer_fields: ClassVar[tuple[str, ...]] = ()
    """The record's fields that a prompt may not show."""
    continues_prompt: ClassVar[bool] = False
    """Without a chat template, the answer follows the prompt as `target` gives it, not on a line of its own."""
    _checked: tuple[Dataset[Any], object, list[str]] | None = None

    @abstractmethod
    def default_prompt(self, dataset: Dataset[Any]) -> str:
        """A template over the records' fields."""

    def read(self, path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Any]:
        return read_records(path, settings, self.record_type, decode_pictures=decode_pictures)

    def prompt(self, cell: Cell, dataset: Dataset[Any]) -> str:
        return cell.settings.prompt or self.default_prompt(dataset)

    def protocol(self, cell: Cell, dataset: Dataset[Any]) -> Protocol:
        """Its own settings of how it asks, as JSON. They are hashed, and handed to the next three methods."""
        return None

    def prompt_fields(self, record: Any, protocol: Protocol) -> dict[str, str | None]:
        """What a template may name."""
        return prompt_fields(record)

    def prompt_parts(
        self, record: Any, text: str, picture_file: Callable[[str], Path], protocol: Protocol
    ) -> list[Part]:
        """The filled template with the record's pictures."""
        return [*map(picture_file, record.picture_names), text]

    def target(self, record: Any, protocol: Protocol) -> str:
        """What follows the prompt in a training example or a shot."""
        return " " * self.continues_prompt + record.description

    def inquiry(self, cell: Cell, dataset: Dataset[Any]) -> Inquiry:
        """How the cell's model is asked for its predictions. By default it writes a text after each prompt."""
        return WriteAnswer()

    def other_prompts(self, cell: Cell) -> Sequence[str]:
        """Further wordings of the benchmark's `prompt`, for an inquiry that runs in every wording."""
        return ()

    def requests(self, step: Step, prompts: Prompts, record: Any) -> list[Prompt]:
        """What a step asks about a record, for an estimate of its cost."""
        settings: Any = step.settings
        return [
            one.prompt for one in settings.inquiry.requests(record, Items([record], [], prompts, settings.protocol))
        ]

    def needs_pictures(self, dataset: Dataset[Any]) -> bool:
        """Whether the items cannot be answered without their pictures."""
        return False

    def plan(self, cell: Cell, data: Step, dataset: Dataset[Any]) -> CellPlan:
        wordings = []
        for prompt in dict.fromkeys([cell.settings.prompt, *self.other_prompts(cell)]):
            worded = replace(cell, settings=cell.settings.model_copy(update={"prompt": prompt}))
            wordings.append(self.plan_wording(worded, data, dataset))
        return replace(wordings[0], other_wordings=tuple(wordings[1:]))

    def plan_wording(self, cell: Cell, data: Step, dataset: Dataset[Any]) -> CellPlan:
        prompt, protocol = self.prompt(cell, dataset), self.protocol(cell, dataset)
        training = self.plan_wording(cell, *dataset.training) if dataset.training else None
        return CellPlan(
            cell, data, dataset, self.inquiry(cell, dataset), prompt, self.continues_prompt, protocol, training
        )

    def check_prompt(self, plan: CellPlan) -> list[str]:
        # It reads every record, and a grid's cells mostly share their data and prompt.
        asked = plan.prompt, plan.protocol
        if self._checked is None or self._checked[0] is not plan.dataset or self._checked[1] != asked:
            fields = partial(self.prompt_fields, protocol=plan.protocol)
            self._checked = (
                plan.dataset,
                asked,
                check_prompt(plan.prompt, plan.dataset.records, self.answer_fields, fields),
            )
        return list(self._checked[2])

    def check_model(self, plan: CellPlan) -> None:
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
        if entry.sees_pictures and not (able.pictures or method.signals) and self.needs_pictures(plan.dataset):
            raise UnsuitedError(
                f"{entry.name} cannot see pictures, and these items need theirs. To ask it without them, as a control, "
                "give it `sees_pictures: false`"
            )
        plan.backend.check(plan)

    def steps(self, cell: Cell, data: Step, dataset: Dataset[Any]) -> Step:
        _check_rows(cell, dataset)
        plan = self.plan(cell, data, dataset)
        self.check_model(plan)
        for asked in filter(None, [plan.training, plan, *plan.other_wordings]):
            self.check_prompt(asked)
        return score_step(cell, data, dataset, plan.asking(plan.inquiry), plan=plan)

    def outside_steps(self, cell: Cell, data: Step, dataset: Dataset[Any], predictions: Path) -> Step:
        _check_rows(cell, dataset)
        evaluation = cell.settings.evaluation
        given = read_predictions(predictions, dataset.records)
        ids = [record.id for record in dataset.records if record.split == evaluation.split]
        if not given.keys() >= set(ids):
            raise InputError(f"{predictions}: the leaderboard needs predictions for the {evaluation.split} split")
        content = digest({id_: given[id_] for id_ in ids})
        settings = Outside(
            task=self.name,
            task_source=TASKS.origin(self.name),
            predictions=content,
            file=predictions,
            evaluation=evaluation,
        )
        work = "idiomgrid.engine.results:import_predictions"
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
        found = self.check_prompt(self.plan(cell, cast(Step, None), dataset))
        if settings.shots and dataset.pictures:
            found.append("shots are shown without their pictures")
        rows = training.examples or len(_partitions(cell, dataset)[0].train)
        updates = training.epochs * -(-rows // training.batch_size)
        if _trains(cell) and updates < FEW_STEPS:
            steps = "one step" if updates == 1 else f"{updates} steps"
            found.append(f"a cell trains for only {steps}; lower training.batch_size or raise training.epochs")
        return found


def _trains(cell: Cell) -> bool:
    return getattr(METHODS.get(cell.method), "trains", False)


def _partitions(cell: Cell, dataset: Dataset[Any]) -> list[Partition[Any]]:
    """With `data.train`, the rows to learn from are the other set's."""
    own = partitions(dataset.records, cell.settings.evaluation.split)
    if not dataset.training:
        return own
    [other] = partitions(dataset.training.dataset.records, "test")
    return [Partition(None, other.train, other.validation, own[0].evaluated)]


def _check_rows(cell: Cell, dataset: Dataset[Any]) -> None:
    settings, trains = cell.settings, _trains(cell)
    shots = 0 if cell.variant == OUTSIDE else settings.shots
    for partition in _partitions(cell, dataset):
        needed: dict[str, list[Any]] = {settings.evaluation.split: partition.evaluated}
        if trains or shots:
            needed["train"] = partition.train
        if trains and settings.training.keep == "best":
            needed["validation"] = partition.validation
        for split, rows in needed.items():
            if not rows:
                where = settings.data.path or settings.name
                raise UnsuitedError(f"{where}: no row is in the {split} split; add rows, or change data.split")
        wanted = {"shots": shots, "training.examples": (trains and settings.training.examples) or 0}
        for name, count in wanted.items():
            if count > len(partition.train):
                raise InputError(f"{name} is {count}, but the train split has only {len(partition.train)} rows")
    evaluated = [record for record in dataset.records if record.split == settings.evaluation.split]
    if settings.evaluation.shuffle_pictures and len({name for row in evaluated for name in row.picture_names}) < 2:
        raise InputError(f"{settings.data.path}: evaluation.shuffle_pictures needs two evaluated rows with pictures")
