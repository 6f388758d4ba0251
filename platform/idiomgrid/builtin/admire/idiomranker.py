"""The two IdiomRankers: a cross-encoder for each fold of the training rows, then soft voting."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from idiomgrid.builtin.admire.ranker import (
    Orders,
    Ranker,
    RankRequest,
    model_role,
    orders_by,
    round_models,
    soft_vote,
    stored_data,
    write_orders,
)
from idiomgrid.builtin.admire.records import CANDIDATES, Question
from idiomgrid.builtin.admire.rows import CellRows, Fitting, Prediction, split_fold
from idiomgrid.builtin.admire.settings import Admire, Negative, Part
from idiomgrid.models.methods import method
from idiomgrid.spec.base import Checkpoint, Settings
from idiomgrid.spec.training import Lora, Precision, Training
from idiomgrid.store.progress import in_parts
from idiomgrid.store.steps import Job, Step

if TYPE_CHECKING:
    from idiomgrid.builtin.admire.models.cross_encoder import CrossEncoder


class Architecture(Settings):
    backbone: Checkpoint
    lora: Lora | None
    max_tokens: int

    def build(self) -> "CrossEncoder":
        from idiomgrid.builtin.admire.models.cross_encoder import CrossEncoder

        return CrossEncoder(self.backbone, self.lora, self.max_tokens)


class IdiomRankerFitting(Fitting):
    architecture: Architecture
    negative: Negative
    margin: float
    folds: int
    fold: int
    training: Training
    precision: Precision
    seed: int


class IdiomRankerPrediction(Prediction):
    architecture: Architecture


@method("idiomranker_submitted")
class IdiomRanker(Ranker):
    """Colak's submitted system: a cross-encoder of sentence and caption, fully tuned against random negatives."""

    train_on: ClassVar[tuple[Part, ...]] = ("train", "dev")
    lora: ClassVar[bool] = False
    negative: ClassVar[Negative] = "random"

    def predictions(self, rows: CellRows, data: Step) -> Step:
        cell, benchmark, own = rows.cell, rows.cell.settings, rows.cell.settings.section(Admire).idiomranker
        lora = benchmark.lora if (self.lora if own.lora is None else own.lora) else None
        if lora and lora.model_extra:
            from idiomgrid.models.lora import peft_config  # Only PEFT can check its options, and it loads torch.

            peft_config(lora)
        architecture = Architecture(backbone=cell.model.checkpoint, lora=lora, max_tokens=own.max_tokens)
        inputs = {"data": data}
        for fitting, trained in zip(rows.fittings, rows.trained, strict=True):
            split_fold(trained, own.folds, cell.seed, 0)  # Refuses too few compounds now, not on a worker.
            for fold in range(own.folds)[: own.trained_folds]:
                settings = IdiomRankerFitting(
                    architecture=architecture,
                    negative=own.negative or self.negative,
                    margin=own.margin,
                    folds=own.folds,
                    fold=fold,
                    # The rows are already sampled.
                    training=benchmark.training.model_copy(update={"examples": None}),
                    precision=benchmark.precision,
                    seed=cell.seed,
                    **dict(fitting),
                )
                inputs[model_role(fitting.round, fold)] = Step(
                    "train", f"fold {fold + 1}", f"{__name__}:train", settings, {"data": data}, runs_on="trainers"
                )
        prediction = IdiomRankerPrediction(architecture=architecture, **dict(rows.prediction))
        return Step("predict", "voted orders", f"{__name__}:predict", prediction, inputs)

    def rank(self, request: RankRequest) -> Orders:
        model = request.fitting(IdiomRankerFitting).architecture.build()
        logits = np.zeros((*request.voters.shape, CANDIDATES), np.float32)
        for number, (folder, voting) in enumerate(zip(request.models, request.voters, strict=True)):
            if rows := [row for row, votes in zip(request.questions, voting, strict=True) if votes]:
                _load(model, folder)
                logits[number, voting] = _logits(model, tqdm(rows, f"model {number + 1} of {len(logits)}", delay=2))
        return orders_by(request.questions, soft_vote(list(logits), request.voters))


@method("idiomranker_x")
class IdiomRankerX(IdiomRanker):
    """Colak's IdiomRanker-X: a cross-encoder of sentence and caption with LoRA, trained against the hardest
    negative, also on Portuguese and extended rows where the data has them."""

    train_on = ("train", "dev", "extended")
    train_languages = ("en", "pt")
    lora = True
    negative = "hardest"


def train(job: Job[IdiomRankerFitting]) -> None:
    import torch

    from idiomgrid.builtin.admire.models.cross_encoder import MarginObjective
    from idiomgrid.training.fit import fit

    settings = job.settings
    rows = settings.rows.select(stored_data(job).records, settings.round)
    training, validation = split_fold(rows, settings.folds, settings.seed, settings.fold)
    seed = settings.seed * settings.folds + settings.fold
    torch.manual_seed(seed)
    model = settings.architecture.build()
    if settings.training.activation_checkpointing:
        model.model.gradient_checkpointing_enable({"use_reentrant": False})
    objective = MarginObjective(settings.margin, settings.negative)
    fit(job, model, objective, training, validation, settings.training, settings.precision, seed)


def predict(job: Job[IdiomRankerPrediction]) -> None:
    model = job.settings.architecture.build()
    rounds = job.settings.rounds(stored_data(job).records)
    asked = {
        f"{round} {member} {row.id}": (folder, row)
        for round, questions in enumerate(rounds)
        for member, folder in enumerate(round_models(job, round))
        for row in questions
    }
    loaded = None

    def work(batch: Sequence[tuple[Path, Question]]) -> list[list[float]]:
        nonlocal loaded
        ((folder, row),) = batch
        if folder != loaded:
            _load(model, loaded := folder)
        return _logits(model, [row]).tolist()

    logits = in_parts(job, asked, work, "rankings")
    orders: Orders = {}
    for round, questions in enumerate(rounds):
        members = range(len(round_models(job, round)))
        outputs = [np.array([logits[f"{round} {one} {row.id}"] for row in questions], np.float32) for one in members]
        orders |= orders_by(questions, soft_vote(outputs))
    write_orders(job.output.folder, orders)


def _load(model: "CrossEncoder", folder: Path) -> None:
    from idiomgrid.models.device import default_device
    from idiomgrid.training.weights import load_weights

    load_weights(model.to(default_device()).eval(), folder)


def _logits(model: "CrossEncoder", questions: Iterable[Question]) -> NDArray[np.float32]:
    from idiomgrid.builtin.admire.models.cross_encoder import candidate_scores

    return candidate_scores(model, questions).cpu().numpy()
