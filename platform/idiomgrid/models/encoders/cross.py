"""A cross-encoder scores a context and an option together, and learns to put the right option first."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from peft import inject_adapter_in_model
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from idiomgrid.models.encoders.cross_settings import CrossEncoderSettings
from idiomgrid.models.hf.lora import peft_config
from idiomgrid.spec.training import Lora

TextPair = tuple[str, str]
"""A context and an option."""

LEAST_OPTION_TOKENS = 32


class CrossEncoder(nn.Module):
    def __init__(self, settings: CrossEncoderSettings, *, activation_checkpointing: bool = False) -> None:
        super().__init__()
        backbone, self.max_tokens = settings.backbone, settings.max_tokens
        self.tokenizer = AutoTokenizer.from_pretrained(backbone.id, **backbone.loading)
        config = AutoConfig.from_pretrained(backbone.id, **backbone.loading)
        entailment = {label.lower(): row for label, row in (config.label2id or {}).items()}.get("entailment")
        # An entailment head is read at that one logit, and a ranking head has only one. Any other is made anew.
        self.row = entailment or 0
        head = {"num_labels": 1, "ignore_mismatched_sizes": True} if entailment is None else {}
        self.model = AutoModelForSequenceClassification.from_pretrained(
            backbone.id, dtype=torch.float32, **head, **backbone.loading
        )
        if settings.lora:
            _adapt(self.model.base_model, settings.lora)
        if activation_checkpointing:
            self.model.gradient_checkpointing_enable({"use_reentrant": False})

    def remove_dropout(self) -> None:
        """The backbone's own. LoRA's is a setting."""
        for name, module in self.named_modules():
            if isinstance(module, nn.Dropout) and "lora_dropout" not in name:
                module.p = 0.0

    def forward(self, pairs: Sequence[TextPair]) -> Tensor:
        batch = self.tokenizer.pad([self.tokens(*pair) for pair in pairs], return_tensors="pt")
        return self.model(**batch.to(self.model.device)).logits[:, self.row].float()

    def tokens(self, context: str, option: str) -> dict[str, list[int]]:
        """Only the option is cut. A long context gets more room, as far as the backbone has any."""
        needed = len(self.tokenizer(context, verbose=False).input_ids) + LEAST_OPTION_TOKENS
        limit = min(max(self.max_tokens, needed), self.tokenizer.model_max_length)
        truncation = "only_second" if needed <= limit else "longest_first"
        return self.tokenizer(context, option, truncation=truncation, max_length=limit)

    @torch.no_grad()
    def scores(self, pairs: Sequence[TextPair]) -> list[float]:
        return self(pairs).tolist()


def _adapt(encoder: nn.Module, lora: Lora) -> None:
    """LoRA on the linear layers of the blocks. A pooler is part of the head, and is trained whole."""
    linear = [name for name, module in encoder.named_modules() if isinstance(module, nn.Linear)]
    targets = [name for name in linear if not name.startswith("pooler")]
    theirs = (lora.model_extra or {}).get("target_modules")
    inject_adapter_in_model(peft_config(lora, target_modules=theirs or targets), encoder)
    for name, parameter in encoder.named_parameters():
        parameter.requires_grad |= name.startswith("pooler")


class RankedExample(NamedTuple):
    items: Sequence[Sequence[TextPair]]
    """The items that are learned in one step, each with its right option first."""
    length: int


class SoftmaxObjective:
    """Cross-entropy over each item's options."""

    def terms(self, example: RankedExample) -> int:
        return len(example.items)

    def length(self, example: RankedExample) -> int:
        return example.length

    def loss(self, model: nn.Module, examples: Sequence[RankedExample]) -> Tensor:
        return self._loss_of(_scores(model, _items(examples)))

    def loss_and_reciprocal_ranks(self, model: nn.Module, examples: Sequence[RankedExample]) -> Tensor:
        """Sums over the items. A wrong option that ties with the right one counts as ahead of it."""
        scores = _scores(model, _items(examples))
        places = torch.stack([1 + (own[1:] >= own[0]).sum() for own in scores])
        return torch.stack([self._loss_of(scores).double(), (1 / places.double()).sum()])

    def _loss_of(self, scores: Sequence[Tensor]) -> Tensor:
        """The summed loss, from the scores of all of each item's options."""
        return -torch.stack([own.log_softmax(0)[0] for own in scores]).sum()


@dataclass
class MarginObjective(SoftmaxObjective):
    """The right option must outscore one wrong option, the negative, by the margin. All items have equally many.

    A model that often ranks wrongly lowers its loss against the hardest negative by giving every option one score.
    Random negatives first let it learn enough that this no longer pays.
    """

    margin: float
    hardest: bool
    """The negative is the wrong option with the highest score, and not a random one."""
    random_share: float = 0.0
    """With `hardest`, the share of the steps at the start that take a random negative all the same."""
    _progress: float = field(default=0.0, init=False)

    def set_progress(self, progress: float) -> None:
        self._progress = progress

    def loss(self, model: nn.Module, examples: Sequence[RankedExample]) -> Tensor:
        if not model.training:
            return super().loss(model, examples)
        items = _items(examples)
        if self.hardest and self._progress >= self.random_share:
            # Only the hardest has a gradient, so find it without one, and without dropout's noise.
            model.eval()
            with torch.no_grad():
                chosen = model([pair for item in items for pair in item[1:]]).view(len(items), -1).argmax(1)
            model.train()
        else:
            chosen = torch.randint(len(items[0]) - 1, (len(items),))
        negatives = [item[1 + index] for item, index in zip(items, chosen.tolist(), strict=True)]
        right, wrong = model([item[0] for item in items] + negatives).view(2, -1)
        return (self.margin - right + wrong).relu().sum()

    def _loss_of(self, scores: Sequence[Tensor]) -> Tensor:
        """Nothing is drawn in validation: a random negative counts with its expected loss."""
        table = torch.stack(list(scores))
        hinges = (self.margin - table[:, :1] + table[:, 1:]).relu()
        return (hinges.amax(1) if self.hardest else hinges.mean(1)).sum()


def _items(examples: Sequence[RankedExample]) -> list[Sequence[TextPair]]:
    return [item for example in examples for item in example.items]


def _scores(model: nn.Module, items: Sequence[Sequence[TextPair]]) -> Sequence[Tensor]:
    """For each item, the scores of its options."""
    return model([pair for item in items for pair in item]).split([len(item) for item in items])
