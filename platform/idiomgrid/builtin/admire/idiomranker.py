"""The two IdiomRankers: a cross-encoder for each fold of the training rows, then soft voting."""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from idiomgrid.api.backend import files_of
from idiomgrid.api.method import method
from idiomgrid.api.work import Fitting, Prediction
from idiomgrid.builtin.admire.ranker import Orders, Ranker, RankRequest, orders_by, predict, soft_vote, stored_data
from idiomgrid.builtin.admire.records import CANDIDATES, RankingItem
from idiomgrid.builtin.admire.rows import CellRows, Items, RankerPrediction, RankerTraining, split_fold
from idiomgrid.builtin.admire.settings import Admire, Negative, Part
from idiomgrid.errors import InputError
from idiomgrid.models.encoders.kinds import CrossEncoderSettings, encoder_kind
from idiomgrid.models.folders import read_config
from idiomgrid.spec.training import Precision, Training
from idiomgrid.store.steps import Job

RANDOM_SHARE = 0.75
"""Of the steps of `random_then_hardest`. It is in no step's key, so another share needs another name."""


class IdiomRankerTraining(RankerTraining, frozen=True):
    architecture: CrossEncoderSettings
    negative: Negative
    margin: float
    folds: int
    fold: int
    training: Training
    precision: Precision
    seed: int


class IdiomRankerPrediction(RankerPrediction):
    architecture: CrossEncoderSettings


@method("idiomranker_submitted")
class IdiomRanker(Ranker):
    """Colak's submitted system: a cross-encoder of sentence and caption, fully tuned against random negatives."""

    citation: ClassVar[str | None] = "colak-2026-idiomranker"
    train_on: ClassVar[tuple[Part, ...]] = ("train", "dev")
    lora: ClassVar[bool] = False
    negative: ClassVar[Negative] = "random"
    prediction_type = IdiomRankerPrediction

    def prediction(self, rows: CellRows) -> Prediction:
        cell, benchmark, own = rows.cell, rows.cell.settings, rows.cell.settings.section(Admire).idiomranker
        lora = benchmark.lora if self.train_on and (self.lora if own.lora is None else own.lora) else None
        architecture = CrossEncoderSettings(backbone=cell.model.checkpoint, lora=lora, max_tokens=own.max_tokens)
        architecture.check()
        inputs = {}
        for training, trained in zip(rows.trainings, rows.trained, strict=True):
            split_fold(trained, own.folds, cell.seed, 0)  # Refuses too few compounds now, not on a worker.
            for fold in range(own.folds)[: own.trained_folds]:
                settings = IdiomRankerTraining(
                    architecture=architecture,
                    negative=own.negative or self.negative,
                    margin=own.margin,
                    folds=own.folds,
                    fold=fold,
                    training=benchmark.training.model_copy(update={"examples": None}),  # The rows are already sampled.
                    precision=benchmark.precision,
                    seed=cell.seed,
                    **dict(training),
                )
                inputs[f"model {training.round}.{fold}"] = Fitting(f"fold {fold + 1}", train, settings)
        prediction = IdiomRankerPrediction(architecture=architecture, **dict(rows.prediction))
        return Prediction("voted orders", predict, prediction, inputs)

    def rank(self, request: RankRequest) -> Orders:
        from idiomgrid.compute.device import default_device
        from idiomgrid.models.encoders.cross import CrossEncoder
        from idiomgrid.training.weights import load_weights

        model = CrossEncoder(request.settings.architecture).to(default_device()).eval()

        def scores(rows: Items, unit: str) -> list[list[float]]:
            asked = {str(at): _pairs(row, range(CANDIDATES)) for at, row in enumerate(rows)}
            return list(request.run(asked, lambda batch: list(map(model.scores, batch)), unit).values())

        if not request.models:
            return orders_by(request.items, np.array(scores(request.items, "rows")))
        logits = np.zeros((len(request.models), len(request.items), CANDIDATES), np.float32)
        for number, key in enumerate(request.models):
            voted = np.arange(len(request.items)) if request.voters is None else np.flatnonzero(request.voters[number])
            if len(voted):
                load_weights(model, request.store.open(key))
                logits[number, voted] = scores([request.items[at] for at in voted], f"rows by {key[:12]}")
        return orders_by(request.items, soft_vote(list(logits), request.voters))


@method("idiomranker_x")
class IdiomRankerX(IdiomRanker):
    """Colak's IdiomRanker-X: a cross-encoder of sentence and caption with LoRA, trained against random
    negatives and then the hardest, also on Portuguese and extended rows where the data has them."""

    train_on = ("train", "dev", "extended")
    train_languages = ("en", "pt")
    lora = True
    negative = "random_then_hardest"


@method("cross_encoder")
class UntrainedCrossEncoder(IdiomRanker):
    """Untrained: an encoder's own ranking or entailment head scores sentence and caption, as in the IdiomRankers."""

    citation = None
    train_on = ()

    def prediction(self, rows: CellRows) -> Prediction:
        files = files_of(rows.cell.model)
        if read_config(files) and encoder_kind(files) != "head":
            raise InputError(f"{rows.cell.label}: this model has no ranking or entailment head, so it must be trained")
        return super().prediction(rows)


def _pairs(row: RankingItem, order: Iterable[int]) -> list[tuple[str, str]]:
    return [(f"{row.phrase}: {row.sentence}", row.candidates[index].caption) for index in order]


def train(job: Job[IdiomRankerTraining]) -> None:
    import torch

    from idiomgrid.models.encoders.cross import CrossEncoder, MarginObjective, RankedExample
    from idiomgrid.training.fit import fit

    settings = job.settings
    rows = settings.rows.select(stored_data(job).records, settings.round)
    training, validation = (
        [RankedExample([_pairs(row, row.gold)], len(row.sentence)) for row in part]
        for part in split_fold(rows, settings.folds, settings.seed, settings.fold)
    )
    torch.manual_seed(seed := settings.seed * settings.folds + settings.fold)
    model = CrossEncoder(settings.architecture, activation_checkpointing=settings.training.activation_checkpointing)
    random_share = RANDOM_SHARE if settings.negative == "random_then_hardest" else 0.0
    objective = MarginObjective(settings.margin, hardest=settings.negative != "random", random_share=random_share)
    fit(job, model, objective, training, validation, settings.training, settings.precision, seed, settings.margin)
