"""Asks a cell about every evaluated record."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from idiomgrid.models.building import build_model
from idiomgrid.models.device import default_device
from idiomgrid.models.examples import Example
from idiomgrid.models.generative_model import GenerativeModel
from idiomgrid.plugins import blaming
from idiomgrid.spec.generative import Architecture
from idiomgrid.store.artifacts import Store
from idiomgrid.store.progress import in_parts
from idiomgrid.store.steps import Job, stored_settings
from idiomgrid.tasks.generative.encoding import Features, example_of
from idiomgrid.tasks.generative.inputs import EvaluatedItems
from idiomgrid.tasks.generative.outputs import write_predictions
from idiomgrid.tasks.generative.settings import Finetuning, Prediction
from idiomgrid.training.weights import load_weights


def training_seed(store: Store, key: str | None) -> int:
    return stored_settings(store, key, Finetuning).seed if key else 0


def trained_model(
    architecture: Architecture, weights: Path | None, seed: int, *, keep_vision_tower: bool
) -> GenerativeModel:
    # As in training, since a method may draw values that are neither trained nor stored.
    torch.manual_seed(seed)
    explainer = build_model(architecture, keep_vision_tower=keep_vision_tower)
    if weights:
        load_weights(explainer, weights)
    return explainer


class LoadedModel(EvaluatedItems):
    """For a step whose settings are an `Inference`: the cell's model, trained if its method trains."""

    def __init__(self, job: Job[Any]) -> None:
        super().__init__(job)
        training = job.step.inputs.get("weights")
        weights = job.input("weights") if training else None
        seed = training_seed(job.store, training.key if training else None)
        self.explainer = trained_model(job.settings.architecture, weights, seed, keep_vision_tower=False)
        self.explainer.to(default_device()).merge_lora()
        self._features = Features(job)

    def tokens(self, record: Any, answer: str | None = None) -> Example:
        return example_of(record, self.explainer.prompter, self.prompts.of(record), answer, self.pictures[record.id])

    def features(self, record: Any) -> Example:
        """Large, so join them to the tokens a batch at a time."""
        return self._features.of(record.text, self.pictures[record.id])


def routing_summary(gates: Sequence[Tensor]) -> dict[str, Any]:
    """Each entry is one input's [module, expert] weights. The entropy is that of one gate, in nats, averaged."""
    stacked = torch.stack(list(gates))
    return {
        "expert_use": stacked.mean((0, 1)).tolist(),
        "gate_entropy": torch.special.entr(stacked).sum(-1).mean().item(),
    }


def predict(job: Job[Prediction]) -> None:
    architecture, generation = job.settings.architecture, job.settings.generation
    with blaming(f"the method {architecture.variant}", architecture.method_source):
        model = LoadedModel(job)
    tokens = {record.id: model.tokens(record) for record in model.records}

    def answer(records: list[Any]) -> list[tuple[str, bool, Any]]:
        examples = [tokens[record.id] | model.features(record) for record in records]
        ids = ", ".join(record.id for record in records)
        with blaming(f"the method {architecture.variant}, on one of the items {ids},", architecture.method_source):
            answers = model.explainer.generate(examples, generation.max_new_tokens)
        routed = model.explainer.routing(examples)
        routes = [None] * len(records) if routed is None else routed.tolist()
        return [(*generated, route) for generated, route in zip(answers, routes, strict=True)]

    longest_first = sorted(model.records, key=lambda record: -len(tokens[record.id]["input_ids"]))
    answers = in_parts(job, {record.id: record for record in longest_first}, answer, "answers", generation.batch_size)

    texts, cut_off, routes = zip(*(answers[record.id] for record in model.records), strict=True)
    write_predictions(job.output, [record.id for record in model.records], list(texts), list(cut_off))
    gates: dict[str, list[Tensor]] = defaultdict(list)
    for record, route in zip(model.records, routes, strict=True):
        if route is not None:
            gates[record.language].extend(torch.tensor(route)[: 2 if model.pictures[record.id] else 1])
    if gates:
        job.output.meta["routing"] = {language: routing_summary(gates[language]) for language in sorted(gates)}
