"""Encoders as rows: a cross-encoder scores each option with its head, and a dual encoder by cosine."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np

from idiomgrid.builtin.backends.transformers import Transformers
from idiomgrid.builtin.choice.likelihoods import NO_PICTURE, OPTIONS_ONLY
from idiomgrid.builtin.choice.picks import write_rows
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.choice.settings import ChoiceSettings
from idiomgrid.errors import InputError, StepError
from idiomgrid.models.encoders.kinds import CrossEncoderSettings, encoder_kind, small_file
from idiomgrid.models.interface import Part
from idiomgrid.spec.base import Checkpoint, Settings
from idiomgrid.spec.model import ModelEntry
from idiomgrid.spec.training import Precision, Training
from idiomgrid.store.progress import in_parts
from idiomgrid.store.steps import Job, Step
from idiomgrid.tasks.backends import Abilities, Backend, files_of
from idiomgrid.tasks.generative.inputs import EvaluatedItems, partition_of, stored_data
from idiomgrid.tasks.generative.planning import CellPlan
from idiomgrid.tasks.generative.prompts import Prompts, seeded_order
from idiomgrid.tasks.generative.settings import Prompting

TRAINING = {"epochs": 4, "batch_size": 8, "micro_batch_size": 8, "schedule": "linear", "warmup": 0.1}
"""Where the benchmark does not say. A language model's defaults give a new head too few steps."""
LORA_RATE, FULL_RATE = 2e-4, 2e-5
"""At 5e-4, XLM-R base begins to learn Fig-QA and then falls back for good to one score for every option."""
PAIRS_A_BATCH = 16
_CLIP = ("clip", "open_clip")


class DualEncoderSettings(Settings):
    backbone: Checkpoint
    kind: str

    def resolved(self, *, ask_hub: bool) -> Self:
        if self.kind == "sentences" and small_file(self.backbone, "modules.json", ask_hub=ask_hub) is False:
            raise InputError(
                f"{self.backbone.id} is an encoder with neither a sentence embedding nor a ranking or entailment head, "
                "so it cannot choose untrained; give it `variants: [finetune]`"
            )
        return self


class EncoderTraining(Prompting):
    encoder: CrossEncoderSettings
    training: Training
    precision: Precision
    seed: int


class EncoderBackend(Transformers):
    """Plans an encoder's steps. These build the encoder themselves, since it is no Model."""

    name = "transformers"

    def abilities(self, entry: ModelEntry) -> Abilities:
        return Abilities(trains=True, builds=True, likelihoods=False, pictures=encoder_kind(files_of(entry)) in _CLIP)

    def check(self, plan: CellPlan) -> None:
        entry, settings, method = plan.cell.model, plan.cell.settings, plan.method
        if any(map(method.overrides, ("answer", "adapt", "soft_tokens", "loss"))):
            raise InputError(f"{entry.name} is an encoder, and {method.name} needs a language model")
        if method.trains and plan.abilities.pictures:
            raise InputError(f"{entry.name} ranks by cosine and is not trained here; give it `variants: [zero_shot]`")
        foreign = {"shots": settings.shots, "system_prompt": settings.system_prompt, "temperature": entry.temperature}
        foreign["quantization"] = settings.quantization
        foreign["precision"] = settings.precision != "fp32" and not method.trains
        if given := [name for name, value in foreign.items() if value]:
            raise InputError(*(f"{entry.name} is an encoder, and has no use for {name}" for name in given))

    def settings(self, plan: CellPlan, *, generates: bool) -> dict[str, Any]:
        entry, settings, kind = plan.cell.model, plan.cell.settings, encoder_kind(files_of(plan.cell.model))
        if not (plan.method.trains or kind == "head"):
            dual = DualEncoderSettings(backbone=entry.checkpoint, kind=kind if kind in _CLIP else "sentences")
            return {"encoder": dual, "sees_pictures": kind in _CLIP and entry.sees_pictures}
        adapts = plan.method.trains and plan.method.lora and settings.section(ChoiceSettings).encoder_lora
        cross = CrossEncoderSettings(backbone=entry.checkpoint, lora=settings.lora if adapts else None, max_tokens=512)
        cross.check()
        return {"encoder": cross}

    def inputs(self, plan: CellPlan, fold: int | None) -> dict[str, Step]:
        return {"weights": plan.weights(fold)} if plan.method.trains else {}


class EncoderPlan(CellPlan):
    @property
    def backend(self) -> Backend:
        return EncoderBackend()

    def weights(self, fold: int | None) -> Step:
        if self.training:
            return self.training.weights(None)
        settings, encoder = self.cell.settings, self.backend.settings(self, generates=False)["encoder"]
        defaults = TRAINING | {"learning_rate": LORA_RATE if encoder.lora else FULL_RATE}
        training = Training(**defaults | settings.training.model_dump(exclude_unset=True))
        own = {"encoder": encoder, "training": training, "precision": settings.precision, "seed": self.cell.seed}
        recipe = EncoderTraining(**self.prompting(fold), **own)
        return Step("train", "cross-encoder", f"{__name__}:train", recipe, self._records, runs_on="trainers")


def train(job: Job[EncoderTraining]) -> None:
    import torch

    from idiomgrid.models.encoders.cross import CrossEncoder, RankedExample, SoftmaxObjective
    from idiomgrid.training.fit import fit

    settings, prompts = job.settings, Prompts(job.settings, ())
    partition = partition_of(stored_data(job).records, "test", settings.fold)

    def examples(questions: Sequence[Question]) -> list[RankedExample]:
        """Twins are one example: a liking for an option then cancels within the step, and the context must decide."""
        twins = defaultdict(list)
        for one in questions:
            options = [one.description, *(option for option in one.options if option != one.description)]
            twins[one.sample_key].append([(prompts.text(one), option) for option in options])
        return [RankedExample(items, len("".join(items[0][0]))) for items in twins.values()]

    taught = examples(seeded_order(partition.train, settings.seed)[: settings.training.examples])
    torch.manual_seed(settings.seed)
    model = CrossEncoder(settings.encoder, activation_checkpointing=settings.training.activation_checkpointing)
    model.tokenizer.truncation_side = "left"  # The options follow from a story's end.
    # Dropout's noise does not cancel between twins, and drowns what little the context adds at first.
    model.remove_dropout()
    validation = examples(partition.validation)
    fit(job, model, SoftmaxObjective(), taught, validation, settings.training, settings.precision, settings.seed)


def predict(job: Job[Any]) -> None:
    items = EvaluatedItems(job)
    scores = (_by_head if isinstance(job.settings.encoder, CrossEncoderSettings) else _by_cosine)(job, items)
    if broken := [name for name, own in scores.items() if not np.isfinite(own).all()]:
        raise StepError(f"the encoder gave no finite score for item {broken[0]}; lower training.learning_rate")
    write_rows(job.output, items.records, {name: {"scores": own} for name, own in scores.items()})


def _by_head(job: Job[Any], items: EvaluatedItems) -> dict[str, list[float]]:
    """As a baseline's step, it shows no context."""
    from idiomgrid.models.device import default_device
    from idiomgrid.models.encoders.cross import CrossEncoder
    from idiomgrid.training.weights import load_weights

    model = CrossEncoder(job.settings.encoder).to(default_device()).eval()
    model.tokenizer.truncation_side = "left"
    if "weights" in job.step.inputs:
        load_weights(model, job.input("weights"))
    shown = job.step.name != OPTIONS_ONLY
    asked = {one.id: [(items.prompts.text(one) * shown, option) for option in one.options] for one in items.records}
    # In this order a batch has little padding, and neither the items' order nor the options' decides who shares it.
    pairs = sorted(set(chain(*asked.values())), key=lambda pair: (len(model.tokens(*pair)["input_ids"]), pair))
    scores = in_parts(job, {str(at): pair for at, pair in enumerate(pairs)}, model.scores, "options", PAIRS_A_BATCH)
    by_pair = dict(zip(pairs, scores.values(), strict=True))
    return {name: [by_pair[pair] for pair in own] for name, own in asked.items()}


def _by_cosine(job: Job[Any], items: EvaluatedItems) -> dict[str, list[float]]:
    """A question with pictures is their mean, and any other its prompt."""
    from idiomgrid.models.encoders.dual import DualEncoder

    encoder = DualEncoder(job.settings.encoder.backbone, job.settings.encoder.kind, partial(in_parts, job))
    queries: dict[str, Sequence[Part]] = {}
    options: dict[str, Sequence[Part]] = {}
    for one in items.records:
        shown = items.prompts.of(one).pictures if job.settings.sees_pictures and job.step.name != NO_PICTURE else []
        queries[one.id] = shown[: len(one.images)] or [items.prompts.text(one)]
        options[one.id] = shown[len(one.images) :] if one.option_images else one.options
    vectors = encoder.vectors([part for parts in (*queries.values(), *options.values()) for part in parts])
    means = {name: np.mean([vectors[part] for part in parts], axis=0) for name, parts in queries.items()}
    return {name: [float(vectors[option] @ means[name]) for option in own] for name, own in options.items()}
