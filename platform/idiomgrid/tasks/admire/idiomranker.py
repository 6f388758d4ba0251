"""The work of the IdiomRanker variants: one training job for each fold, then soft voting."""

from collections.abc import Sequence
from pathlib import Path

import torch

from idiomgrid.data.admire import Question
from idiomgrid.models.device import default_device
from idiomgrid.models.rankers.cross_encoder import CrossEncoder, MarginObjective, candidate_scores
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.steps import Job, stored_settings
from idiomgrid.tasks.admire.orders import Orders, Pictures, round_models, stored_data, vote, write_orders
from idiomgrid.tasks.admire.rows import cut
from idiomgrid.tasks.admire.settings import Architecture, IdiomRankerFitting, IdiomRankerPrediction
from idiomgrid.training.weights import load_weights


def train(job: Job[IdiomRankerFitting]) -> None:
    from idiomgrid.training.fit import fit  # DeepSpeed takes long to import, and ranking does not need it.

    settings = job.settings
    rows = settings.rows.select(stored_data(job).records, settings.round)
    training, validation = cut(rows, settings.folds, settings.seed, settings.fold)
    seed = settings.seed * settings.folds + settings.fold
    torch.manual_seed(seed)
    model = _build(settings.architecture)
    if settings.training.activation_checkpointing:
        model.model.gradient_checkpointing_enable({"use_reentrant": False})
    objective = MarginObjective(settings.margin, settings.negative)
    fit(job, model, objective, training, validation, settings.training, settings.precision, seed)


def predict(job: Job[IdiomRankerPrediction]) -> None:
    model = _build(job.settings.architecture)
    orders: Orders = {}
    for round, questions in enumerate(job.settings.rounds(stored_data(job).records)):
        orders |= _vote(model, round_models(job, round), questions)
    write_orders(job.output.folder, orders)


def rank(store: Store, record: CellRecord, questions: Sequence[Question], pictures: Pictures) -> Orders:
    settings = stored_settings(store, record.artifacts("train")[0], IdiomRankerFitting)
    return _vote(_build(settings.architecture), [store.open(key) for key in record.artifacts("train")], questions)


def _build(architecture: Architecture) -> CrossEncoder:
    return CrossEncoder(architecture.backbone, architecture.lora, architecture.max_tokens)


def _vote(model: CrossEncoder, folds: Sequence[Path], questions: Sequence[Question]) -> Orders:
    model.to(default_device()).eval()
    logits = []
    for folder in folds:
        load_weights(model, folder)
        logits.append(candidate_scores(model, questions).cpu().numpy())
    return vote(questions, logits)
