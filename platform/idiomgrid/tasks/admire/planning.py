"""The steps of an AdMIRe cell."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from idiomgrid.data.admire import SENSES, Question
from idiomgrid.data.admire_names import Origin
from idiomgrid.data.admire_submissions import Gold, read_submission
from idiomgrid.data.records import Dataset
from idiomgrid.errors import InputError
from idiomgrid.spec.base import digest
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.judges import Endpoint
from idiomgrid.store.steps import Step
from idiomgrid.tasks.admire.orders import model_role
from idiomgrid.tasks.admire.rows import CellRows, cut, split_name
from idiomgrid.tasks.admire.scoring import wanted_metrics
from idiomgrid.tasks.admire.settings import (
    Architecture,
    Encoding,
    IdiomRankerFitting,
    IdiomRankerPrediction,
    LlmPrediction,
    Prediction,
    RankingScore,
    SenseFirstFitting,
    SimilarityPrediction,
    Submitted,
)

_WORK = "idiomgrid.tasks.admire."


def steps(cell: Cell, data: Step, dataset: Dataset[Question]) -> Step:
    if cell.settings.evaluation.shuffle_pictures:
        raise InputError("evaluation.shuffle_pictures is a control for explain and entail, not for admire")
    rows = CellRows(cell, dataset.records)
    rows.check()
    return _score(cell, data, rows, RANKERS[cell.variant].predictions(cell, data, rows))


def outside_steps(cell: Cell, data: Step, dataset: Dataset[Question], predictions: Path) -> Step:
    rows = CellRows(cell, dataset.records)
    rows.check()
    gold = [
        Gold(Origin(row.language, row.part), row.id, row.compound, row.sentence, row.order or (), row.sense)
        for row in rows.evaluated
    ]
    orders = dict(zip([row.id for row in rows.evaluated], read_submission(predictions, gold), strict=True))
    settings = Submitted(orders=orders, digest=digest(orders))
    step = Step("predict", "outside orders", _WORK + "orders:adopt", settings, {"data": data}, runs_on="driver")
    return _score(cell, data, rows, step)


def _score(cell: Cell, data: Step, rows: CellRows, predictions: Step) -> Step:
    inputs = {"data": data, "predictions": predictions}
    settings = RankingScore(
        metrics=wanted_metrics(cell.settings.scoring), split=split_name(cell), notes=tuple(rows.notes())
    )
    return Step("score", "ranking scores", _WORK + "scoring:score", settings, inputs, runs_on="driver")


def warnings(cell: Cell, dataset: Dataset[Question]) -> list[str]:
    return [f"{cell.model.name} {cell.variant}: {note}" for note in CellRows(cell, dataset.records).notes()]


def _idiomranker(cell: Cell, data: Step, rows: CellRows) -> Step:
    benchmark, improved = cell.settings, cell.variant == "idiomranker_x"
    own = benchmark.admire.idiomranker
    adapted = improved if own.lora is None else own.lora
    architecture = Architecture(
        backbone=cell.model.checkpoint, lora=benchmark.lora if adapted else None, max_tokens=own.max_tokens
    )
    inputs = {"data": data}
    for round, trained in enumerate(rows.trained):
        cut(trained, own.folds, cell.seed, 0)  # Refuses too few compounds now, not on a worker.
        for fold in range(own.folds)[: own.trained_folds]:
            settings = IdiomRankerFitting(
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
    prediction = IdiomRankerPrediction(architecture=architecture, **rows.prediction)
    return Step("predict", "voted orders", _WORK + "idiomranker:predict", prediction, inputs)


def _encode(encoding: Encoding, data: Step) -> Step:
    return Step("encode", f"{encoding.features} features", _WORK + "features:encode", encoding, {"data": data})


def _similarity(cell: Cell, data: Step, rows: CellRows) -> Step:
    encoding = Encoding(features="text", encoder=cell.model.checkpoint)
    inputs = {"data": data, "text": _encode(encoding, data)}
    settings = SimilarityPrediction(encoding=encoding, **rows.prediction)
    return Step("predict", "orders by similarity", _WORK + "similarity:predict", settings, inputs, runs_on="driver")


def _sense_first(cell: Cell, data: Step, rows: CellRows) -> Step:
    own = cell.settings.admire.sense_first
    if any({row.sense for row in trained} != set(SENSES) for trained in rows.trained):
        raise InputError(f"{cell.label} needs the sentence_type of every training row, and rows of both types")
    encodings = [
        Encoding(features="text", encoder=cell.model.checkpoint),
        Encoding(features="usage", encoder=own.usage_encoder),
    ]
    if cell.variant == "sense_first_vision":
        rows.require_pictures()
        encodings.append(Encoding(features="picture", encoder=own.picture_encoder))
    sources = {"data": data} | {encoding.features: _encode(encoding, data) for encoding in encodings}
    inputs, work = dict(sources), _WORK + "sense_first:"
    for round in rows.training.rounds:
        fitting = SenseFirstFitting(rows=rows.training, round=round, encodings=tuple(encodings))
        inputs[model_role(round, 0)] = Step(
            "train", "sense and roles", work + "train", fitting, sources, runs_on="driver"
        )
    return Step("predict", "orders by sense", work + "predict", Prediction(**rows.prediction), inputs, runs_on="driver")


def _llm(cell: Cell, data: Step, rows: CellRows) -> Step:
    own = cell.settings.admire.llm
    if own.base_url is None:
        raise InputError("llm needs an OpenAI-compatible endpoint: --set admire.llm.base_url=URL")
    if own.pictures:
        rows.require_pictures()
    endpoint = Endpoint(model=cell.model.id, revision=cell.model.revision, **own.model_dump(exclude={"pictures"}))
    settings = LlmPrediction(endpoint=endpoint, pictures=own.pictures, **rows.prediction)
    return Step("predict", "orders by a chat model", _WORK + "llm:predict", settings, {"data": data}, runs_on="driver")


class Ranker(NamedTuple):
    predictions: Callable[[Cell, Step, CellRows], Step]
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
