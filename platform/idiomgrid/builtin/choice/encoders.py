"""Encoders as rows: a cross-encoder scores each option with its head, and a dual encoder by cosine."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from idiomgrid import Encoder
from idiomgrid.api.backend import Abilities, Backend, backend, files_of
from idiomgrid.api.model import Part, Prompt
from idiomgrid.api.requests import PairScorer
from idiomgrid.api.tasks.inputs import partition_of, stored_data
from idiomgrid.api.tasks.prompts import Prompts, seeded_order
from idiomgrid.api.tasks.settings import Prompting
from idiomgrid.api.work import Fitting
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.choice.settings import ChoiceSettings
from idiomgrid.errors import InputError
from idiomgrid.models.encoders.kinds import CrossEncoderSettings, encoder_kind, small_file
from idiomgrid.spec.base import Checkpoint, Settings
from idiomgrid.spec.model import ModelEntry
from idiomgrid.spec.training import Precision, Training
from idiomgrid.store.steps import Job, Step

if TYPE_CHECKING:
    from idiomgrid.engine.plan import CellPlan

ENCODER_BACKEND = "encoder"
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


@backend(ENCODER_BACKEND)
class EncoderBackend(Backend):
    """Takes the place of `transformers` for a checkpoint that is an encoder, and opens it as a PairScorer."""

    def abilities(self, entry: ModelEntry) -> Abilities:
        return Abilities(trains=True, builds=True, likelihoods=False, pictures=encoder_kind(files_of(entry)) in _CLIP)

    def check(self, plan: "CellPlan") -> None:
        entry, settings, method = plan.cell.model, plan.cell.settings, plan.method
        if entry.backend == self.name:
            raise InputError(f"{entry.name}: an encoder is known by its files; leave out `engine: {self.name}`")
        if any(map(method.overrides, ("answer", "adapt", "soft_tokens", "loss"))):
            raise InputError(f"{entry.name} is an encoder, and {method.name} needs a language model")
        if method.trains and plan.abilities.pictures:
            raise InputError(f"{entry.name} ranks by cosine and is not trained here; give it `variants: [zero_shot]`")
        foreign = {"shots": settings.shots, "system_prompt": settings.system_prompt, "temperature": entry.temperature}
        foreign["quantization"] = settings.quantization
        foreign["precision"] = settings.precision != "fp32" and not method.trains
        given = [name for name, value in foreign.items() if value]
        if given:
            raise InputError(*(f"{entry.name} is an encoder, and has no use for {name}" for name in given))

    def settings(self, plan: "CellPlan", *, generates: bool) -> dict[str, Any]:
        entry, settings, kind = plan.cell.model, plan.cell.settings, encoder_kind(files_of(plan.cell.model))
        if not (plan.method.trains or kind == "head"):
            dual = DualEncoderSettings(backbone=entry.checkpoint, kind=kind if kind in _CLIP else "sentences")
            return {"encoder": dual, "sees_pictures": kind in _CLIP and entry.sees_pictures}
        adapts = plan.method.trains and plan.method.lora and settings.section(ChoiceSettings).encoder_lora
        cross = CrossEncoderSettings(backbone=entry.checkpoint, lora=settings.lora if adapts else None, max_tokens=512)
        cross.check()
        return {"encoder": cross}

    def inputs(self, plan: "CellPlan", fold: int | None) -> dict[str, Step]:
        return {"weights": plan.weights(fold)} if plan.method.trains else {}

    def fitting(self, plan: "CellPlan", fold: int | None) -> Fitting:
        settings, encoder = plan.cell.settings, self.settings(plan, generates=False)["encoder"]
        defaults = TRAINING | {"learning_rate": LORA_RATE if encoder.lora else FULL_RATE}
        training = Training(**defaults | settings.training.model_dump(exclude_unset=True))
        own = {"encoder": encoder, "training": training, "precision": settings.precision, "seed": plan.cell.seed}
        return Fitting("cross-encoder", train, EncoderTraining(**plan.prompting(fold), **own))

    def open(self, job: Job[Any]) -> PairScorer:
        encoder = job.settings.encoder
        if isinstance(encoder, DualEncoderSettings):
            return _ByCosine(encoder, job.settings.sees_pictures)
        return _ByHead(encoder, job.input("weights") if "weights" in job.step.inputs else None)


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


class _ByHead(PairScorer):
    """A cross-encoder reads a prompt's text and an option together."""

    def __init__(self, settings: CrossEncoderSettings, weights: Path | None) -> None:
        from idiomgrid.compute.device import default_device
        from idiomgrid.models.encoders.cross import CrossEncoder
        from idiomgrid.training.weights import load_weights

        self._model = CrossEncoder(settings).to(default_device()).eval()
        self._model.tokenizer.truncation_side = "left"
        if weights:
            load_weights(self._model, weights)

    def score_pairs(self, pairs: Sequence[tuple[Prompt, Part]]) -> list[float]:
        texts = [(prompt.texts[-1], str(option)) for prompt, option in pairs]
        # In this order a batch has little padding.
        ordered = sorted(set(texts), key=lambda pair: (len(self._model.tokens(*pair)["input_ids"]), pair))
        scores = _in_batches(dict(zip(ordered, ordered, strict=True)), self._model.scores, "", PAIRS_A_BATCH)
        return [scores[pair] for pair in texts]


class _ByCosine(PairScorer):
    """A dual encoder takes a prompt for the mean of its pictures or, without any, for its text."""

    def __init__(self, settings: DualEncoderSettings, sees_pictures: bool) -> None:
        self._encoder = Encoder(settings.backbone, cast(Any, settings.kind))
        self._sees_pictures = sees_pictures
        self._vectors: dict[Part, Any] = {}
        """Kept, since a floor has the same options as the predictions."""

    def score_pairs(self, pairs: Sequence[tuple[Prompt, Part]]) -> list[float]:
        queries = [self._query(prompt) for prompt, _ in pairs]
        parts = [*(part for query in queries for part in query), *(option for _, option in pairs)]
        texts = [part for part in parts if isinstance(part, str) and part not in self._vectors]
        pictures = [part for part in parts if isinstance(part, Path) and part not in self._vectors]
        if texts:
            self._vectors.update(zip(texts, self._encoder.texts(texts), strict=True))
        if pictures:
            self._vectors.update(zip(pictures, self._encoder.pictures(pictures), strict=True))
        scores = []
        for query, (_, option) in zip(queries, pairs, strict=True):
            mean = np.mean([self._vectors[part] for part in query], axis=0)
            scores.append(float(self._vectors[option] @ mean))
        return scores

    def _query(self, prompt: Prompt) -> Sequence[Part]:
        return prompt.pictures if self._sees_pictures and prompt.pictures else prompt.texts


def _in_batches(
    inputs: Mapping[Any, Any], encode: Callable[[list[Any]], Sequence[Any]], unit: str, batch_size: int
) -> dict[Any, Any]:
    """The runner saves and shows the progress, so nothing is done with the `unit`."""
    values, found = list(inputs.values()), list[Any]()
    for start in range(0, len(values), batch_size):
        found += encode(values[start : start + batch_size])
    return dict(zip(inputs, found, strict=True))
