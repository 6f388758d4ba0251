"""Trains a cell's LoRA, and its soft tokens if it has them, to write each record's description."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from idiomgrid.models.examples import Example, answer_tokens
from idiomgrid.models.explainer import build_explainer
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.encoding import Features, read_tokens, stored_data
from idiomgrid.tasks.generative.settings import Tuning
from idiomgrid.training.fit import fit


class Lesson(NamedTuple):
    tokens: Example
    text: str
    picture: Path | None


@dataclass(frozen=True)
class AnswerLoss:
    features: Features

    def terms(self, example: Lesson) -> int:
        return answer_tokens(example.tokens)

    def length(self, example: Lesson) -> int:
        return len(example.tokens["input_ids"])

    def loss(self, model: nn.Module, examples: Sequence[Lesson]) -> Tensor:
        return model([lesson.tokens | self.features.of(lesson.text, lesson.picture) for lesson in examples])


def lessons(job: Job[Tuning], split: str) -> list[Lesson]:
    data, tokens = stored_data(job), read_tokens(job.input("tokens"))
    return [
        Lesson(tokens[index], record.text, data.picture(record.image) if record.image else None)
        for index, record in enumerate(data.records)
        if record.split == split
    ]


def tune(job: Job[Tuning]) -> None:
    settings, training = job.settings, job.settings.training
    objective, train, validation = AnswerLoss(Features(job)), lessons(job, "train"), lessons(job, "validation")
    torch.manual_seed(settings.seed)
    model = build_explainer(
        settings.architecture, keep_vision_tower=False, activation_checkpointing=training.activation_checkpointing
    )
    fit(job, model, objective, train, validation, training, settings.architecture.precision, settings.seed)
