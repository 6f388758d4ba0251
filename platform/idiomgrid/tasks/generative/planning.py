"""The steps of a generative cell."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from idiomgrid.data.predictions import read_predictions
from idiomgrid.data.records import Dataset
from idiomgrid.errors import InputError
from idiomgrid.spec.base import digest
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.generative import Architecture
from idiomgrid.store.steps import Step
from idiomgrid.tasks.generative.prompts import check_prompt
from idiomgrid.tasks.generative.settings import (
    Outside,
    Predicting,
    Seeing,
    Signalling,
    TaskName,
    Tokenising,
    Tuning,
)
from idiomgrid.tasks.scoring import score_step

_HERE = __package__
FEW_STEPS = 10


def _count(dataset: Dataset[Any], split: str) -> int:
    return sum(record.split == split for record in dataset.records)


def _contents(dataset: Dataset[Any]) -> tuple[str, str]:
    """Digests of the pictures, and of the figurative words."""
    texts = {record.text for record in dataset.records}
    return digest(sorted(set(dataset.picture_digests.values()))), digest(sorted(texts))


def _check(cell: Cell, dataset: Dataset[Any]) -> None:
    settings = cell.settings
    needed: list[str] = [settings.evaluation.split]
    if cell.variant not in ("zero_shot", "outside"):
        needed += ["train", "validation"] if settings.training.keep == "best" else ["train"]
    for split in needed:
        if not _count(dataset, split):
            raise InputError(f"{settings.data.path}: no row is in the {split} split; add rows, or change data.split")
    shown = {record.image for record in dataset.records if record.split == settings.evaluation.split} - {None}
    if settings.evaluation.shuffle_pictures and len(shown) < 2:
        raise InputError(f"{settings.data.path}: evaluation.shuffle_pictures needs two evaluated rows with pictures")


def steps(cell: Cell, data: Step, dataset: Dataset[Any], default_prompt: str) -> Step:
    settings, backbone = cell.settings, cell.model.checkpoint
    task, prompt = cast(TaskName, settings.task), settings.prompt or default_prompt
    _check(cell, dataset)
    check_prompt(prompt, dataset.records)
    architecture = Architecture.of(
        backbone,
        settings.pictures,
        settings.precision,
        cell.variant,
        settings.lora,
        settings.hybrid_moe,
        settings.signal_encoders,
    )

    # Features outlast a new split or a corrected meaning.
    pictures, texts = _contents(dataset)
    inputs = {"data": data}
    if dataset.pictures:
        seeing = Seeing(task=task, backbone=backbone, pictures=settings.pictures, precision=settings.precision)
        inputs["vision"] = Step("encode", "picture features", f"{_HERE}.encoding:see", seeing, {"data": data}, pictures)
    if architecture.signal_encoders:
        signalling = Signalling(task=task, signal_encoders=architecture.signal_encoders)
        work = f"{_HERE}.encoding:signal"
        inputs["signals"] = Step("encode", "signal features", work, signalling, {"data": data}, pictures + texts)
    if architecture.lora:
        tokenising = Tokenising(task=task, backbone=backbone, pictures=settings.pictures, prompt=prompt)
        tokens = Step("encode", "tokens", f"{_HERE}.encoding:tokenise", tokenising, {"data": data})
        tuning = Tuning(task=task, architecture=architecture, training=settings.training, seed=cell.seed)
        inputs["weights"] = Step(
            "train", "training", f"{_HERE}.tuning:tune", tuning, {"tokens": tokens} | inputs, runs_on="trainers"
        )
    predicting = Predicting(
        task=task,
        architecture=architecture,
        prompt=prompt,
        generation=settings.generation,
        evaluation=settings.evaluation,
    )
    predictions = Step("predict", "predictions", f"{_HERE}.predicting:predict", predicting, inputs)
    return score_step(cell, data, dataset, predictions)


def outside_steps(cell: Cell, data: Step, dataset: Dataset[Any], predictions: Path) -> Step:
    _check(cell, dataset)
    evaluation = cell.settings.evaluation
    given = read_predictions(predictions, dataset.records)
    ids = [record.id for record in dataset.records if record.split == evaluation.split]
    if not given.keys() >= set(ids):
        raise InputError(f"{predictions}: the leaderboard needs predictions for the {evaluation.split} split")
    settings = Outside(
        task=cast(TaskName, cell.settings.task),
        predictions=digest({id_: given[id_] for id_ in ids}),
        file=predictions,
        evaluation=evaluation,
    )
    step = Step("predict", "outside predictions", f"{_HERE}.outputs:adopt", settings, {"data": data}, runs_on="driver")
    return score_step(cell, data, dataset, step)


def warnings(cell: Cell, dataset: Dataset[Any]) -> Sequence[str]:
    training = cell.settings.training
    updates = training.epochs * -(-_count(dataset, "train") // training.batch_size)
    if cell.variant in ("zero_shot", "outside") or updates >= FEW_STEPS:
        return []
    return [f"a cell trains for only {updates} steps; lower training.batch_size or raise training.epochs"]
