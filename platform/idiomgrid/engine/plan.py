"""The plan of a cell: what it asks, and the steps that make its model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

from idiomgrid.api.backend import BACKENDS, ENCODER_BACKEND, Backend, backend_for
from idiomgrid.api.inquiry import Inquiry
from idiomgrid.api.method import METHODS, GenerativeMethod
from idiomgrid.api.requests import Abilities
from idiomgrid.api.rows import Rows
from idiomgrid.api.tasks.base import TASKS, task_named
from idiomgrid.api.tasks.generative import GenerativeTask
from idiomgrid.api.tasks.prompts import used_fields
from idiomgrid.api.tasks.settings import (
    Finetuning,
    Shots,
    SignalFeatures,
    TaskSettings,
    Tokenisation,
    VisionFeatures,
)
from idiomgrid.data.records import Dataset
from idiomgrid.engine.data_steps import with_columns
from idiomgrid.engine.work import work_step
from idiomgrid.models.encoders.cross_settings import CrossEncoderSettings
from idiomgrid.spec.base import digest
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.generative import Architecture, PromptLayout
from idiomgrid.store.steps import Step

_WORK = "idiomgrid.models.hf"


@dataclass(frozen=True)
class CellPlan:
    """What a back end is told of a cell. `plan_cell` makes it."""

    cell: Cell
    data: Step
    dataset: Dataset[Any]
    task: GenerativeTask
    backend: Backend
    inquiry: Inquiry
    """How the task asks for the predictions."""
    prompt: str
    protocol: dict[str, Any] | None = None
    rows: Rows | None = None
    """For a task that chooses the rows itself."""
    cross_encoder: CrossEncoderSettings | None = None
    """For a task that has the model run as this cross-encoder."""
    training: "CellPlan | None" = None
    """With `data.train`: the same cell on the set that it learns from."""
    other_wordings: tuple["CellPlan", ...] = ()
    """The same cell under each further wording of its prompt."""

    @property
    def method(self) -> GenerativeMethod:
        return cast(GenerativeMethod, METHODS[self.cell.method])

    @property
    def abilities(self) -> Abilities:
        return self.backend.abilities(self.cell.model)

    @property
    def continues_prompt(self) -> bool:
        return self.task.continues_prompt

    @cached_property
    def architecture(self) -> Architecture:
        """The network that the cell's method makes of its backbone."""
        entry, settings = self.cell.model, self.cell.settings
        layout = PromptLayout(chat=settings.chat, continues_prompt=self.continues_prompt)
        architecture = self.method.architecture(entry.checkpoint, settings)
        architecture = architecture.model_copy(update={"layout": None if layout == PromptLayout() else layout})
        return self.backend.suited(architecture, self)

    @cached_property
    def features(self) -> dict[str, Step]:
        """The caches of frozen features, which outlast a new split or a corrected meaning."""
        architecture, data, steps = self.architecture, {"data": self.data}, {}
        pictures = digest(sorted(set(self.dataset.picture_digests.values())))
        if self.dataset.pictures:
            tower = {name: getattr(architecture, name) for name in ("backbone", "pictures", "precision")}
            vision, work = VisionFeatures(task=self.task.name, **tower), f"{_WORK}.encoding:encode_pictures"
            steps["vision"] = Step("encode", "picture features", work, vision, data, reads=pictures)
        if architecture.signal_encoders:
            texts = digest(sorted({record.text for record in self.dataset.records}))
            signals = SignalFeatures(task=self.task.name, signal_encoders=architecture.signal_encoders)
            work = f"{_WORK}.encoding:encode_signals"
            steps["signals"] = Step("encode", "signal features", work, signals, data, reads=pictures + texts)
        return steps

    def model_steps(self, fold: int | None) -> dict[str, Step]:
        """What a fold's model is made of: the trainings that the task describes, or else what the back end needs."""
        described = self.task.trainings(self.cell, self.dataset, fold)
        if described:
            return {f"weights {number}": work_step(one, self.record_steps) for number, one in enumerate(described)}
        return self.backend.inputs(self, fold) if self.inquiry.asks_model else {}

    def weights(self, fold: int | None) -> Step:
        """A fold's training."""
        if self.training:
            return self.training.weights(None)
        own_training = self.backend.fitting(self, fold)
        if own_training:
            return work_step(own_training, self.record_steps)
        architecture, settings = self.architecture, self.cell.settings
        text = {name: getattr(architecture, name) for name in ("backbone", "pictures", "layout")}
        # Only shots differ between folds, so without them all folds share their tokens.
        tokenisation = Tokenisation(**self.prompting(fold if settings.shots else None), **text)
        tokens = Step("encode", "tokens", f"{_WORK}.encoding:tokenise", tokenisation, self.record_steps, runs_on="cpu")
        finetuning = Finetuning(
            **self.task_settings, architecture=architecture, training=settings.training, seed=self.cell.seed, fold=fold
        )
        inputs = {"tokens": tokens} | self.record_steps | self.features
        return Step("train", "training", f"{_WORK}.tuning:finetune", finetuning, inputs, runs_on="trainers")

    def prompting(self, fold: int | None) -> dict[str, Any]:
        """The fields of Prompting, with which the settings of each step that writes prompts begin."""
        settings = self.cell.settings
        return self.task_settings | {
            "prompt": self.prompt,
            "system_prompt": settings.system_prompt,
            "shots": Shots(count=settings.shots, seed=self.cell.seed) if settings.shots else None,
            "protocol": self.protocol,
            "fold": fold,
        }

    @cached_property
    def task_settings(self) -> dict[str, Any]:
        """The fields of TaskSettings."""
        return {"task": self.task.name, "task_source": TASKS.origin(self.task.name)}

    @property
    def folds(self) -> list[int | None]:
        """Those that have a model of their own. A model that learns from no row takes all rows at once."""
        if not (self.method.trains or self.cell.settings.shots):
            return [None]
        return [partition.fold for partition in self.task.partitions(self.cell, self.dataset)]

    @cached_property
    def record_steps(self) -> dict[str, Step]:
        """The data. Of the user's other columns, only those in the prompt decide a result."""
        records = self.dataset.records
        names = [name for name in used_fields(self.prompt) if any(name in record.columns for record in records)]
        if not names:
            return {"data": self.data}
        cells = digest({record.id: {name: record.columns.get(name) for name in names} for record in records})
        work, settings = "idiomgrid.api.tasks.inputs:copy_columns", TaskSettings(**self.task_settings)
        inputs = with_columns(self.data, self.dataset)
        columns = Step("encode", "prompt columns", work, settings, inputs, reads=cells, runs_on="driver")
        return {"data": self.data, "columns": columns}

    @property
    def shot_steps(self) -> dict[str, Step]:
        """The other set's data, where the shots come from `data.train`."""
        if not (self.training and self.cell.settings.shots):
            return {}
        return {f"train {role}": step for role, step in self.training.record_steps.items()}


def plan_cell(cell: Cell, data: Step, dataset: Dataset[Any]) -> CellPlan:
    """The plan of a cell, with that of each further wording of its prompt."""
    task = cast(GenerativeTask, task_named(cell.settings.task))
    first, *others = (_plan_wording(task, worded, data, dataset) for worded in task.wordings(cell))
    return replace(first, other_wordings=tuple(others))


def _plan_wording(task: GenerativeTask, cell: Cell, data: Step, dataset: Dataset[Any]) -> CellPlan:
    backend = backend_for(cell.model, takes_encoders=task.takes_encoders)
    cross_encoder = task.cross_encoder(cell)
    return CellPlan(
        cell,
        data,
        dataset,
        task,
        backend=BACKENDS[ENCODER_BACKEND] if cross_encoder else backend,
        inquiry=task.inquiry(cell, dataset),
        prompt=task.prompt(cell, dataset),
        protocol=task.protocol(cell, dataset),
        rows=task.rows(cell, dataset),
        cross_encoder=cross_encoder,
        training=_plan_wording(task, cell, *dataset.training) if dataset.training else None,
    )
