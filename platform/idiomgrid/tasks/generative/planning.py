"""The steps of a generative cell."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from pydantic_core import to_jsonable_python

from idiomgrid.api.inquiry import Inquiry
from idiomgrid.data.records import Dataset
from idiomgrid.data.splits import partitions
from idiomgrid.data.stored import with_columns
from idiomgrid.errors import InputError
from idiomgrid.models.methods import METHODS, GenerativeMethod
from idiomgrid.scoring.registry import METRICS, key_of
from idiomgrid.spec.base import digest, recipe
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.generative import Architecture, PromptLayout
from idiomgrid.store.steps import Kind, Step
from idiomgrid.tasks.backends import BACKENDS, Abilities, Backend, backend_of
from idiomgrid.tasks.base import TASKS
from idiomgrid.tasks.generative.prompts import used_fields
from idiomgrid.tasks.generative.settings import (
    Answering,
    Finetuning,
    Inference,
    Joining,
    Shots,
    SignalFeatures,
    TaskSettings,
    Tokenisation,
    VisionFeatures,
)

_HERE = __package__
_ENGINE = "idiomgrid.engine"


@dataclass(frozen=True)
class CellPlan:
    cell: Cell
    data: Step
    dataset: Dataset[Any]
    inquiry: Inquiry
    """How the task asks for the predictions."""
    prompt: str
    continues_prompt: bool = False
    protocol: dict[str, Any] | None = None
    training: "CellPlan | None" = None
    """With `data.train`: the same cell on the set that it learns from."""
    other_wordings: tuple["CellPlan", ...] = ()
    """The same cell under each further wording of its prompt."""

    @property
    def method(self) -> GenerativeMethod:
        return cast(GenerativeMethod, METHODS[self.cell.method])

    @property
    def backend(self) -> Backend:
        return backend_of(self.cell.model)

    @property
    def abilities(self) -> Abilities:
        return self.backend.abilities(self.cell.model)

    @cached_property
    def architecture(self) -> Architecture:
        entry, settings = self.cell.model, self.cell.settings
        layout = PromptLayout(chat=settings.chat, continues_prompt=self.continues_prompt)
        architecture = self.method.architecture(entry.checkpoint, settings)
        architecture = architecture.model_copy(update={"layout": None if layout == PromptLayout() else layout})
        return self.backend.suited(architecture, entry)

    def asking(self, inquiry: Inquiry, metric: str | None = None, predictions: Step | None = None) -> Step:
        """The step that puts an inquiry to the cell's model, with each fold's and each wording's results joined.

        Args:
            metric: The registered name of the metric that asks. None for the task's predictions.
            predictions: Their step, for an inquiry that reads them.
        """
        plans = [self, *self.other_wordings] if inquiry.in_every_wording else [self]
        steps = [plan._asking_each_fold(inquiry, metric, predictions) for plan in plans]
        if len(steps) == 1:
            return steps[0]
        inputs = {"data": self.data} | {f"prompt {number}": step for number, step in enumerate(steps)}
        settings, work = Joining(**self._task, inquiry=inquiry), f"{_ENGINE}.results:join_wordings"
        return Step(steps[0].kind, f"{inquiry.name} of all prompts", work, settings, inputs, runs_on="driver")

    def _asking_each_fold(self, inquiry: Inquiry, metric: str | None, predictions: Step | None) -> Step:
        cell, backend = self.cell, self.backend
        kind: Kind = "score" if metric else "predict"
        answering = None if metric else self._answering
        settings = {
            "evaluation": cell.settings.evaluation,
            "engine": backend.name,
            "engine_source": BACKENDS.origin(backend.name),
            "answering": answering,
            "method": cell.method,
            "limits": cell.settings.generation,
            "inquiry": inquiry,
            "metric": metric and key_of(metric),
            "metric_source": metric and METRICS.origin(metric),
            "samples": bool(cell.model.temperature),
            **backend.settings(self, generates=inquiry.generates or answering is not None),
        }
        own_settings = {name: getattr(inquiry, name) for name in recipe(inquiry)}
        if taken := own_settings.keys() & {*settings, *Inference.model_fields}:
            raise InputError(f"the inquiry {inquiry.name} cannot have a field named {min(taken)}; choose another name")
        inputs = self._records | self._shots
        if inquiry.reads_predictions:
            if predictions is None:
                raise InputError(f"the inquiry {inquiry.name} makes the predictions, so it cannot read them")
            inputs["predictions"] = predictions

        steps = []
        for fold in self._folds:
            model_inputs = backend.inputs(self, fold)
            inference = Inference(
                **self.prompting(fold), **settings, **own_settings, model_key=self._model_key(model_inputs)
            )
            place: dict[str, Any] = {"runs_on": backend.runs_on, "uses_torch": backend.uses_torch}
            steps.append(Step(kind, inquiry.name, f"{_ENGINE}.asking:ask", inference, inputs | model_inputs, **place))
        if len(steps) == 1:
            return steps[0]
        folds, work = {f"fold {fold}": step for fold, step in enumerate(steps)}, f"{_ENGINE}.results:join_folds"
        return Step(kind, f"{inquiry.name} of all folds", work, TaskSettings(**self._task), folds, runs_on="driver")

    def _model_key(self, model_inputs: dict[str, Step]) -> str | None:
        """Of all that makes the model. Frozen features are left out, as they belong to a data set."""
        backend = self.backend
        if not backend.loads_weights:
            return None
        weights = {role: step.key for role, step in model_inputs.items() if step.kind != "encode"}
        # Unhashed settings count too, such as the size of a batch.
        settings = to_jsonable_python(backend.settings(self, generates=True), fallback=repr)
        return digest([backend.name, settings, weights])

    @cached_property
    def features(self) -> dict[str, Step]:
        """The caches of frozen features, which outlast a new split or a corrected meaning."""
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

    def weights(self, fold: int | None) -> Step:
        """A fold's training."""
        if self.training:
            return self.training.weights(None)
        architecture, settings = self.architecture, self.cell.settings
        text = {name: getattr(architecture, name) for name in ("backbone", "pictures", "layout")}
        tokenisation = Tokenisation(**self.prompting(fold if settings.shots else None), **text)
        tokens = Step("encode", "tokens", f"{_HERE}.encoding:tokenise", tokenisation, self._records, runs_on="cpu")
        finetuning = Finetuning(
            **self._task, architecture=architecture, training=settings.training, seed=self.cell.seed, fold=fold
        )
        inputs = {"tokens": tokens} | self._records | self.features
        return Step("train", "training", f"{_HERE}.tuning:finetune", finetuning, inputs, runs_on="trainers")

    def prompting(self, fold: int | None) -> dict[str, Any]:
        settings = self.cell.settings
        return self._task | {
            "prompt": self.prompt,
            "system_prompt": settings.system_prompt,
            "shots": Shots(count=settings.shots, seed=self.cell.seed) if settings.shots else None,
            "protocol": self.protocol,
            "fold": fold,
        }

    @property
    def _answering(self) -> Answering | None:
        if not self.method.overrides("answer"):
            return None
        options = self.cell.settings.options_of(self.method.name, self.method.Options)
        return Answering(method=self.method.name, source=METHODS.origin(self.method.name), options=options)

    @property
    def _shots(self) -> dict[str, Step]:
        if not (self.training and self.cell.settings.shots):
            return {}
        return {f"train {role}": step for role, step in self.training._records.items()}

    @property
    def _folds(self) -> list[int | None]:
        found = [partition.fold for partition in partitions(self.dataset.records, self.cell.settings.evaluation.split)]
        return found if self.method.trains or self.cell.settings.shots else [None]

    @cached_property
    def _task(self) -> dict[str, Any]:
        return {"task": self.cell.settings.task, "task_source": TASKS.origin(self.cell.settings.task)}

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
