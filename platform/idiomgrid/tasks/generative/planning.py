"""The steps of a generative cell."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from idiomgrid.data.records import Dataset
from idiomgrid.data.splits import partitions
from idiomgrid.data.stored import with_columns
from idiomgrid.models.methods import METHODS, GenerativeMethod
from idiomgrid.spec.base import digest
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.endpoint import Endpoint
from idiomgrid.spec.generative import Architecture, Generation, Layout
from idiomgrid.store.steps import Kind, Step
from idiomgrid.tasks.base import TASKS
from idiomgrid.tasks.generative.prompts import used_fields
from idiomgrid.tasks.generative.settings import (
    EndpointPrediction,
    Finetuning,
    Inference,
    Prediction,
    Shots,
    SignalFeatures,
    TaskSettings,
    Tokenisation,
    VisionFeatures,
)

_HERE = __package__


@dataclass(frozen=True)
class CellPlan:
    cell: Cell
    data: Step
    dataset: Dataset[Any]
    prompt: str
    continues_prompt: bool = False

    @property
    def method(self) -> GenerativeMethod:
        return cast(GenerativeMethod, METHODS[self.cell.method])

    @cached_property
    def architecture(self) -> Architecture:
        layout = Layout(chat=self.cell.settings.chat, continues_prompt=self.continues_prompt)
        architecture = self.method.architecture(self.cell.model.checkpoint, self.cell.settings)
        return architecture.model_copy(update={"layout": None if layout == Layout() else layout})

    def generated(self) -> Step:
        """The cell's answers, as text."""
        settings, name = self.cell.settings, "predictions"
        if self.cell.model.base_url:
            return self.on_endpoint(name, f"{_HERE}.asking:ask")
        batch_size = settings.generation.batch_size
        rounds_otherwise = settings.precision == "bf16" and batch_size != Generation().batch_size
        shown = batch_size if rounds_otherwise else None
        work = f"{_HERE}.predicting:predict"
        return self.on_model(name, work, Prediction, generation=settings.generation, bf16_batch_size=shown)

    def on_model(
        self, name: str, work: str, settings_type: type[Inference] = Inference, kind: Kind = "predict", **own: Any
    ) -> Step:
        """A step whose work opens `LoadedModel(job)` and writes Parquet files. Under cross-validation it runs for
        each fold, and the step returned has their files joined."""
        shared = {"architecture": self.architecture, "evaluation": self.cell.settings.evaluation}
        return self._joined(
            [
                Step(kind, name, work, settings_type(**self._prompting(fold), **shared, **own), self._model(fold))
                for fold in self._folds
            ]
        )

    def on_endpoint(self, name: str, work: str) -> Step:
        """The same for a model behind an endpoint. The work opens `EvaluatedItems(job)`."""
        model, settings = self.cell.model, self.cell.settings
        endpoint = Endpoint(
            base_url=str(model.base_url),
            model=model.id,
            revision=model.revision,
            api_key_env=model.api_key_env,
            max_tokens=settings.generation.max_new_tokens,
            temperature=model.temperature,
            seed=self.cell.seed if model.temperature else None,
            **dict(model.requests),
        )
        shared = {"endpoint": endpoint, "max_pixels": settings.pictures.max_pixels, "evaluation": settings.evaluation}
        each = [
            EndpointPrediction(**self._prompting(fold), **shared, sees_pictures=model.sees_pictures)
            for fold in self._folds
        ]
        return self._joined([Step("predict", name, work, one, self._records, runs_on="driver") for one in each])

    @property
    def _folds(self) -> list[int | None]:
        found = [partition.fold for partition in partitions(self.dataset.records, self.cell.settings.evaluation.split)]
        return found if self.method.trains or self.cell.settings.shots else [None]

    def _joined(self, folds: list[Step]) -> Step:
        first, work = folds[0], f"{_HERE}.outputs:join_folds"
        if len(folds) == 1:
            return first
        inputs = {f"fold {fold}": step for fold, step in enumerate(folds)}
        return Step(
            first.kind, f"{first.name} of all folds", work, TaskSettings(**self._task), inputs, runs_on="driver"
        )

    @cached_property
    def _task(self) -> dict[str, Any]:
        return {"task": self.cell.settings.task, "task_source": TASKS.origin(self.cell.settings.task)}

    def _prompting(self, fold: int | None) -> dict[str, Any]:
        settings = self.cell.settings
        shots = Shots(count=settings.shots, seed=self.cell.seed) if settings.shots else None
        return self._task | {
            "prompt": self.prompt,
            "system_prompt": settings.system_prompt,
            "shots": shots,
            "fold": fold,
        }

    @cached_property
    def _records(self) -> dict[str, Step]:
        """Of the user's other columns, only those in the prompt decide a result."""
        records = self.dataset.records
        names = [name for name in used_fields(self.prompt) if any(name in record.columns for record in records)]
        if not names:
            return {"data": self.data}
        cells = digest({record.id: {name: record.columns.get(name) for name in names} for record in records})
        work, inputs = f"{_HERE}.inputs:copy_columns", with_columns(self.data, self.dataset)
        columns = Step("encode", "prompt columns", work, TaskSettings(**self._task), inputs, cells, runs_on="driver")
        return {"data": self.data, "columns": columns}

    @cached_property
    def _features(self) -> dict[str, Step]:
        """They outlast a new split or a corrected meaning."""
        architecture, data, steps = self.architecture, {"data": self.data}, {}
        pictures = digest(sorted(set(self.dataset.picture_digests.values())))
        if self.dataset.pictures:
            tower = {name: getattr(architecture, name) for name in ("backbone", "pictures", "precision")}
            vision, work = VisionFeatures(task=self.cell.settings.task, **tower), f"{_HERE}.encoding:encode_pictures"
            steps["vision"] = Step("encode", "picture features", work, vision, data, pictures)
        if architecture.signal_encoders:
            texts = digest(sorted({record.text for record in self.dataset.records}))
            signals = SignalFeatures(task=self.cell.settings.task, signal_encoders=architecture.signal_encoders)
            work = f"{_HERE}.encoding:encode_signals"
            steps["signals"] = Step("encode", "signal features", work, signals, data, pictures + texts)
        return steps

    def _model(self, fold: int | None) -> dict[str, Step]:
        """All that a fold's model is made of."""
        inputs = self._records | self._features
        if not self.method.trains:
            return inputs
        architecture, settings = self.architecture, self.cell.settings
        text = {name: getattr(architecture, name) for name in ("backbone", "pictures", "layout")}
        tokenisation = Tokenisation(**self._prompting(fold if settings.shots else None), **text)
        tokens = Step("encode", "tokens", f"{_HERE}.encoding:tokenise", tokenisation, self._records, runs_on="cpu")
        finetuning = Finetuning(
            **self._task, architecture=architecture, training=settings.training, seed=self.cell.seed, fold=fold
        )
        work = f"{_HERE}.tuning:finetune"
        weights = Step("train", "training", work, finetuning, {"tokens": tokens} | inputs, runs_on="trainers")
        return inputs | {"weights": weights}
