"""Trains a cell's LoRA, and whatever else its method adds, to write each record's description."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from idiomgrid.api.model import Prompt
from idiomgrid.api.tasks.inputs import partition_of, stored_data
from idiomgrid.api.tasks.prompts import Prompts, seeded_order
from idiomgrid.api.tasks.settings import Finetuning, Prompting
from idiomgrid.errors import InputError
from idiomgrid.models.hf.building import build_model
from idiomgrid.models.hf.encoding import features_of, read_tokens
from idiomgrid.models.hf.examples import Example, answer_tokens
from idiomgrid.models.hf.features import Features
from idiomgrid.plugins import blaming
from idiomgrid.store.steps import Job
from idiomgrid.training.fit import fit
from idiomgrid.training.weights import trainable


class TrainingExample(NamedTuple):
    tokens: Example
    prompt: Prompt


@dataclass(frozen=True)
class AnswerLoss:
    features: Features

    def terms(self, example: TrainingExample) -> int:
        return answer_tokens(example.tokens)

    def length(self, example: TrainingExample) -> int:
        return len(example.tokens["input_ids"])

    def loss(self, model: nn.Module, examples: Sequence[TrainingExample]) -> Tensor:
        return model([example.tokens | self.features.of(example.prompt) for example in examples])


def training_examples(job: Job[Finetuning]) -> tuple[list[TrainingExample], list[TrainingExample]]:
    """For training, and for validation."""
    settings, data, tokens = job.settings, stored_data(job), read_tokens(job.input("tokens"))
    partition = partition_of(data.records, "test", settings.fold)
    prompts = Prompts(cast(Prompting, job.step.inputs["tokens"].settings), partition.train, data.picture)
    train = seeded_order(partition.train, settings.seed)[: settings.training.examples]

    def examples(ids: set[str]) -> list[TrainingExample]:
        return [
            TrainingExample(tokens[index], prompts.of(record))
            for index, record in enumerate(data.records)
            if record.id in ids
        ]

    return examples({record.id for record in train}), examples({record.id for record in partition.validation})


def finetune(job: Job[Finetuning]) -> None:
    settings, training, architecture = job.settings, job.settings.training, job.settings.architecture
    objective, (train, validation) = AnswerLoss(features_of(job)), training_examples(job)
    torch.manual_seed(settings.seed)
    with blaming(f"the method {architecture.variant}", architecture.method_source):
        model = build_model(
            architecture,
            keep_vision_tower=False,
            activation_checkpointing=training.activation_checkpointing,
            sharded=training.zero_stage == 3,
            store=job.store,
        )
        objective.features.suit(model)
        if not trainable(model):
            raise InputError(f"the method {architecture.variant} has no parameter to train; give it `trains = False`")
        if training.zero_stage == 2:
            model.speed_up_training()
        fit(job, model, objective, train, validation, training, architecture.precision, settings.seed)
