"""IdiomRanker: a cross-encoder over (sentence, caption), trained with a pairwise margin."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from peft import inject_adapter_in_model
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from idiomgrid.builtin.admire.records import Question
from idiomgrid.builtin.admire.settings import Negative
from idiomgrid.models.lora import peft_config
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.training import Lora

Pair = tuple[Question, int]
"""A row, and the index of one of its candidates."""

LEAST_CAPTION_TOKENS = 32


class CrossEncoder(nn.Module):
    def __init__(self, backbone: Checkpoint, lora: Lora | None, max_tokens: int) -> None:
        super().__init__()
        self.max_tokens = max_tokens
        self.tokenizer = AutoTokenizer.from_pretrained(backbone.id, **backbone.loading)
        config = AutoConfig.from_pretrained(backbone.id, **backbone.loading)
        entailment = {label.lower(): row for label, row in (config.label2id or {}).items()}.get("entailment")
        # Reading one logit of an NLI head is the same as a new head that starts from that row.
        self.row = entailment or 0
        head = {"num_labels": 1, "ignore_mismatched_sizes": True} if entailment is None else {}
        self.model = AutoModelForSequenceClassification.from_pretrained(
            backbone.id, dtype=torch.float32, **head, **backbone.loading
        )
        if lora:
            _adapt(self.model.base_model, lora)

    def forward(self, pairs: Sequence[Pair]) -> Tensor:
        batch = self.tokenizer.pad([self.tokens(pair) for pair in pairs], return_tensors="pt")
        return self.model(**batch.to(self.model.device)).logits[:, self.row].float()

    def tokens(self, pair: Pair) -> dict[str, list[int]]:
        """Only the caption is cut. A long sentence gets more room, as far as the backbone has any."""
        question, index = pair
        context = f"{question.phrase}: {question.sentence}"
        needed = len(self.tokenizer(context, verbose=False).input_ids) + LEAST_CAPTION_TOKENS
        limit = min(max(self.max_tokens, needed), self.tokenizer.model_max_length)
        truncation = "only_second" if needed <= limit else "longest_first"
        return self.tokenizer(context, question.candidates[index].caption, truncation=truncation, max_length=limit)


def _adapt(encoder: nn.Module, lora: Lora) -> None:
    """LoRA on the linear layers of the blocks. A pooler is part of the head, and is trained whole."""
    linear = [name for name, module in encoder.named_modules() if isinstance(module, nn.Linear)]
    targets = [name for name in linear if not name.startswith("pooler")]
    theirs = (lora.model_extra or {}).get("target_modules")
    inject_adapter_in_model(peft_config(lora, target_modules=theirs or targets), encoder)
    for name, parameter in encoder.named_parameters():
        parameter.requires_grad |= name.startswith("pooler")


@torch.no_grad()
def candidate_scores(model: nn.Module, questions: Iterable[Question]) -> Tensor:
    """Rows by candidates. One row at a time, so that no row's padding touches another's scores."""
    return torch.stack([model([(row, index) for index in range(len(row.candidates))]) for row in questions])


@dataclass(frozen=True)
class MarginObjective:
    """The best picture must outscore one wrong picture by the margin."""

    margin: float
    negative: Negative

    def terms(self, example: Question) -> int:
        return 1

    def length(self, example: Question) -> int:
        return len(example.sentence)

    def loss(self, model: nn.Module, examples: Sequence[Question]) -> Tensor:
        if not model.training:
            # Nothing is drawn in validation: a random negative counts with its expected loss.
            scores = model([(row, index) for row in examples for index in row.gold]).view(len(examples), -1)
            hinges = self._hinge(scores[:, :1], scores[:, 1:])
            return (hinges.amax(1) if self.negative == "hardest" else hinges.mean(1)).sum()
        pairs = [(row, row.gold[0]) for row in examples] + self._negatives(model, examples)
        return self._hinge(*model(pairs).view(2, -1)).sum()

    def _hinge(self, right: Tensor, wrong: Tensor) -> Tensor:
        return (self.margin - right + wrong).relu()

    def _negatives(self, model: nn.Module, examples: Sequence[Question]) -> list[Pair]:
        wrong = [[(row, index) for index in row.gold[1:]] for row in examples]
        if self.negative == "random":
            chosen = torch.randint(len(wrong[0]), (len(wrong),))
        else:
            # Only the hardest has a gradient, so find it without one, and without dropout's noise.
            model.eval()
            with torch.no_grad():
                chosen = model([pair for pairs in wrong for pair in pairs]).view(len(wrong), -1).argmax(1)
            model.train()
        return [pairs[index] for pairs, index in zip(wrong, chosen.tolist(), strict=True)]
