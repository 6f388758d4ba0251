"""The steps of a generative cell."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from idiomgrid.data.records import Dataset
from idiomgrid.data.splits import partitions
from idiomgrid.data.stored import with_columns
from idiomgrid.models.methods import METHODS, GenerativeMethod
from idiomgrid.models.support import opens_reasoning
from idiomgrid.spec.base import digest
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.generative import Architecture, PromptLayout
from idiomgrid.store.steps import Kind, Step
from idiomgrid.tasks.backends import BACKENDS, Abilities, Backend, backend_of, files_of
from idiomgrid.tasks.base import TASKS
from idiomgrid.tasks.generative.prompts import used_fields
from idiomgrid.tasks.generative.settings import (
    Answering,
    Finetuning,
    Inference,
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
    protocol: dict[str, Any] | None = None
    training: "CellPlan | None" = None
    """With `data.train`: the same cell on the set that it learns from."""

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
        reasoning = (settings.chat and opens_reasoning(files_of(entry))) or None
        layout = PromptLayout(chat=settings.chat, continues_prompt=self.continues_prompt, reasoning=reasoning)
        architecture = self.method.architecture(entry.checkpoint, settings)
        return architecture.model_copy(update={"layout": None if layout == PromptLayout() else layout})

    def on_model(self, name: str, work: str, kind: Kind = "predict", *, generates: bool = False, **own: Any) -> Step:
        """A step whose work calls `open_model(job)` and writes Parquet files. `own` join its settings.

        Under cross-validation it runs for each fold, and the step returned has their files joined.
        """
        cell, backend, answering = self.cell, self.backend, self._answering if kind == "predict" else None
        shared = {
            "evaluation": cell.settings.evaluation,
            "engine": backend.name,
            "engine_source": BACKENDS.origin(backend.name),
            "answering": answering,
            "method": cell.method,
            "limits": cell.settings.generation,
            **backend.settings(self, generates=generates or answering is not None),
            **own,
        }
        steps = [
            Step(
                kind,
                name,
                work,
                Inference(**self.prompting(fold), **shared),
                self._records | self._shots | backend.inputs(self, fold),
                runs_on=backend.runs_on,
                uses_torch=backend.uses_torch,
            )
            for fold in self._folds
        ]
        if len(steps) == 1:
            return steps[0]
        inputs, join = {f"fold {fold}": step for fold, step in enumerate(steps)}, f"{_HERE}.outputs:join_folds"
        return Step(kind, f"{name} of all folds", join, TaskSettings(**self._task), inputs, runs_on="driver")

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
