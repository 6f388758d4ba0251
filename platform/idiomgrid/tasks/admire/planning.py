"""The steps of an AdMIRe cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from idiomgrid.data.admire import Question
from idiomgrid.data.records import Dataset
from idiomgrid.errors import InputError
from idiomgrid.spec.base import Settings
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.judges import Endpoint
from idiomgrid.store.steps import Step
from idiomgrid.tasks.admire import settings as step_settings
from idiomgrid.tasks.admire.orders import model_role
from idiomgrid.tasks.admire.rows import TrainingRows, cut, evaluated_parts, in_parts, split_name, training_rows
from idiomgrid.tasks.admire.scoring import wanted_metrics

_WORK = "idiomgrid.tasks.admire."
_UNTRAINED = ("similarity", "llm")


@dataclass(frozen=True)
class _Rows:
    """What one cell trains on and is evaluated on."""

    cell: Cell
    questions: Sequence[Question]

    @cached_property
    def training(self) -> TrainingRows:
        return training_rows(self.cell)

    @cached_property
    def evaluated(self) -> list[Question]:
        return in_parts(self.questions, evaluated_parts(self.cell))

    @cached_property
    def trained(self) -> list[list[Question]]:
        """For each round."""
        rounds = () if self.cell.variant in _UNTRAINED else self.training.rounds
        return [self.training.select(self.questions, round) for round in rounds]

    @property
    def prediction(self) -> dict[str, Any]:
        folds = self.training.cross_validation if self.trained else None
        return {"parts": evaluated_parts(self.cell), "cross_validation": folds}

    def check(self) -> None:
        if not self.evaluated or not self.evaluated[0].order:
            parts = " or ".join(evaluated_parts(self.cell))
            raise InputError(f"the data has no {parts} rows with answers to evaluate on; see admire.test_on")
        if not all(self.trained):
            raise InputError(
                f"{self.cell.label} has no rows to train on: it takes {' and '.join(self.training.parts) or 'no'} rows "
                f"in {', '.join(self.training.languages)}; see admire.train_on and admire.train_languages"
            )

    def require_pictures(self) -> None:
        used = [row for rows in [self.evaluated, *self.trained] for row in rows]
        if lacking := sorted({f"{row.language} {row.part}" for row in used if not row.candidates[0].picture}):
            raise InputError(
                f"{self.cell.label} needs pictures, and the {', '.join(lacking)} rows have none. They belong in a "
                "folder for each compound, beside the table; or choose other variants with --only"
            )

    def notes(self) -> list[str]:
        if not self.trained or self.training.cross_validation:
            return []
        seen = {row.group for row in self.trained[0]}
        shared = sum(row.group in seen for row in self.evaluated)
        return [f"{shared} of {len(self.evaluated)} evaluated rows have a compound seen in training"] if shared else []


def steps(cell: Cell, data: Step, dataset: Dataset[Question]) -> Step:
    if cell.settings.evaluation.shuffle_pictures:
        raise InputError("evaluation.shuffle_pictures is a control for explain and entail, not for admire")
    rows = _Rows(cell, dataset.records)
    rows.check()
    inputs = {"data": data, "predictions": RANKERS[cell.variant].predictions(cell, data, rows)}
    settings = step_settings.RankingScore(
        metrics=wanted_metrics(cell.settings.scoring), split=split_name(cell), notes=tuple(rows.notes())
    )
    return Step("score", "ranking scores", _WORK + "scoring:score", settings, inputs, runs_on="driver")


def warnings(cell: Cell, dataset: Dataset[Question]) -> list[str]:
    return [f"{cell.model.name} {cell.variant}: {note}" for note in _Rows(cell, dataset.records).notes()]


def _idiomranker(cell: Cell, data: Step, rows: _Rows) -> Step:
    benchmark, improved = cell.settings, cell.variant == "idiomranker_x"
    own = benchmark.admire.idiomranker
    adapted = improved if own.lora is None else own.lora
    architecture = step_settings.Architecture(
        backbone=cell.model.checkpoint, lora=benchmark.lora if adapted else None, max_tokens=own.max_tokens
    )
    inputs = {"data": data}
    for round, trained in enumerate(rows.trained):
        cut(trained, own.folds, cell.seed, 0)  # Refuses too few compounds now, not on a worker.
        for fold in range(own.folds)[: own.trained_folds]:
            settings = step_settings.IdiomRankerFitting(
                rows=rows.training,
                round=round,
                architecture=architecture,
                negative=own.negative or ("hardest" if improved else "random"),
                margin=own.margin,
                folds=own.folds,
                fold=fold,
                training=benchmark.training,
                precision=benchmark.precision,
                seed=cell.seed,
            )
            name, work = f"fold {fold + 1}", _WORK + "idiomranker:train"
            inputs[model_role(round, fold)] = Step("train", name, work, settings, {"data": data}, runs_on="trainers")
    prediction = step_settings.IdiomRankerPrediction(architecture=architecture, **rows.prediction)
    return Step("predict", "voted orders", _WORK + "idiomranker:predict", prediction, inputs)


def _features(name: str, settings: Settings, data: Step) -> Step:
    return Step("encode", f"{name} features", f"{_WORK}features:encode_{name}", settings, {"data": data})


def _similarity(cell: Cell, data: Step, rows: _Rows) -> Step:
    encoders = step_settings.Encoders(text_encoder=cell.model.checkpoint)
    inputs = {"data": data, "text": _features("text", encoders, data)}
    settings = step_settings.SimilarityPrediction(encoders=encoders, **rows.prediction)
    return Step("predict", "orders by similarity", _WORK + "similarity:predict", settings, inputs, runs_on="driver")


def _sense_first(cell: Cell, data: Step, rows: _Rows) -> Step:
    own, vision = cell.settings.admire.sense_first, cell.variant == "sense_first_vision"
    if any({row.sense for row in trained} != {"literal", "idiomatic"} for trained in rows.trained):
        raise InputError(f"{cell.label} needs the sentence_type of every training row, and rows of both types")
    text = step_settings.Encoders(text_encoder=cell.model.checkpoint)
    masked = text.model_copy(update={"masked_lm": own.masked_lm})
    encoders = masked.model_copy(update={"picture_encoder": own.picture_encoder if vision else None})
    sources = {"data": data, "text": _features("text", text, data)}
    if own.masked_lm:
        sources["masked"] = _features("masked", masked, data)
    if vision:
        rows.require_pictures()
        sources["picture"] = _features("picture", step_settings.PictureEncoding(encoder=own.picture_encoder), data)
    models = {
        model_role(round, 0): Step(
            "train",
            "sense and role models",
            _WORK + "sense_first:train",
            step_settings.SenseFirstFitting(rows=rows.training, round=round, encoders=encoders),
            sources,
            runs_on="driver",
        )
        for round in rows.training.rounds
    }
    settings = step_settings.Prediction(**rows.prediction)
    return Step(
        "predict", "orders by sense", _WORK + "sense_first:predict", settings, sources | models, runs_on="driver"
    )


def _llm(cell: Cell, data: Step, rows: _Rows) -> Step:
    own = cell.settings.admire.llm
    if own.base_url is None:
        raise InputError("llm needs an OpenAI-compatible endpoint: --set admire.llm.base_url=URL")
    if own.pictures:
        rows.require_pictures()
    endpoint = Endpoint(model=cell.model.id, revision=cell.model.revision, **own.model_dump(exclude={"pictures"}))
    settings = step_settings.LlmPrediction(endpoint=endpoint, pictures=own.pictures, **rows.prediction)
    return Step("predict", "orders by a chat model", _WORK + "llm:predict", settings, {"data": data}, runs_on="driver")


class Ranker(NamedTuple):
    predictions: Callable[[Cell, Step, _Rows], Step]
    module: str
    """Of this package. Its `rank` orders new rows."""


RANKERS = {
    "similarity": Ranker(_similarity, "similarity"),
    "sense_first": Ranker(_sense_first, "sense_first"),
    "sense_first_vision": Ranker(_sense_first, "sense_first"),
    "idiomranker_submitted": Ranker(_idiomranker, "idiomranker"),
    "idiomranker_x": Ranker(_idiomranker, "idiomranker"),
    "llm": Ranker(_llm, "llm"),
}
VARIANTS = tuple(RANKERS)
