"""Asks a cell about every evaluated record."""

import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from idiomgrid.models.device import default_device
from idiomgrid.models.explainer import Explainer, Generated, build_explainer
from idiomgrid.spec.generative import Architecture
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.encoding import Features, example_of, stored_data
from idiomgrid.tasks.generative.outputs import write_predictions
from idiomgrid.tasks.generative.settings import Predicting
from idiomgrid.training.weights import load_weights


def trained_explainer(architecture: Architecture, weights: Path | None, *, keep_vision_tower: bool) -> Explainer:
    explainer = build_explainer(architecture, keep_vision_tower=keep_vision_tower)
    if weights:
        load_weights(explainer, weights)
    return explainer


def swapped(pictures: Sequence[Path | None]) -> list[Path | None]:
    """Each picture replaced by a different one, in the same way for every cell."""
    ring = sorted({picture for picture in pictures if picture}, key=lambda picture: picture.name)
    random.Random(0).shuffle(ring)
    following = dict(zip(ring, ring[1:] + ring[:1], strict=True))
    return [following[picture] if picture else None for picture in pictures]


def routing_summary(gates: Sequence[Tensor]) -> dict[str, Any]:
    """Each entry is one input's [module, expert] weights. The entropy is that of one gate, in nats, averaged."""
    stacked = torch.stack(list(gates))
    return {
        "expert_use": stacked.mean((0, 1)).tolist(),
        "gate_entropy": torch.special.entr(stacked).sum(-1).mean().item(),
    }


def predict(job: Job[Predicting]) -> None:
    settings, data, features = job.settings, stored_data(job), Features(job)
    weights = job.input("weights") if "weights" in job.step.inputs else None
    explainer = trained_explainer(settings.architecture, weights, keep_vision_tower=False).to(default_device())
    explainer.merge_lora()

    records = data.split(settings.evaluation.split)
    pictures = [data.picture(record.image) if record.image else None for record in records]
    if settings.evaluation.shuffle_pictures:
        pictures = swapped(pictures)
    prompts = [
        example_of(record, explainer.prompter, settings.prompt, picture, answered=False)
        for record, picture in zip(records, pictures, strict=True)
    ]

    order = sorted(range(len(records)), key=lambda index: -len(prompts[index]["input_ids"]))
    answers: dict[int, Generated] = {}
    gates: dict[str, list[Tensor]] = defaultdict(list)
    for start in range(0, len(order), settings.generation.batch_size):
        batch = order[start : start + settings.generation.batch_size]
        examples = [prompts[index] | features.of(records[index].text, pictures[index]) for index in batch]
        answers.update(zip(batch, explainer.generate(examples, settings.generation.max_new_tokens), strict=True))
        if (routed := explainer.routing(examples)) is not None:
            for index, (of_text, of_picture) in zip(batch, routed, strict=True):
                gates[records[index].language] += [of_text, of_picture] if pictures[index] else [of_text]

    texts, cut_off = zip(*(answers[index] for index in range(len(records))), strict=True)
    write_predictions(job.output, [record.id for record in records], list(texts), list(cut_off))
    if gates:
        job.output.meta["routing"] = {language: routing_summary(gates[language]) for language in sorted(gates)}
