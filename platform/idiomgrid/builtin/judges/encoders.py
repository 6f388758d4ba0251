"""The small judges' models. Both read pairs of texts."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForQuestionAnswering, AutoModelForSequenceClassification, AutoTokenizer, BatchEncoding

from idiomgrid.builtin.judges.clauses import Clause
from idiomgrid.errors import InputError
from idiomgrid.models.kernels import use_fastest_kernels
from idiomgrid.spec.base import Checkpoint


class PairModel:
    def __init__(self, auto_class: Any, checkpoint: Checkpoint) -> None:
        use_fastest_kernels()
        self.model = auto_class.from_pretrained(checkpoint.id, dtype=torch.float32, **checkpoint.loading).eval()
        # A text that spells a control token, such as the separator, stays text.
        self.tokenizer = AutoTokenizer.from_pretrained(checkpoint.id, split_special_tokens=True, **checkpoint.loading)
        self._length = min(self.tokenizer.model_max_length, self.model.config.max_position_embeddings - 2)

    def encode(self, pairs: Sequence[tuple[str, str]], **options: Any) -> BatchEncoding:
        return self.tokenizer(
            list(pairs), padding=True, truncation=True, max_length=self._length, return_tensors="pt", **options
        )


class NliModel(PairModel):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(AutoModelForSequenceClassification, checkpoint)
        labels = {name.lower(): index for name, index in self.model.config.label2id.items()}
        if "entailment" not in labels:
            raise InputError(f"{checkpoint.id} has no entailment label, so it is no NLI model")
        self._entailment = labels["entailment"]

    @torch.inference_mode()
    def entailments(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """The probability that each premise entails its hypothesis."""
        return self.model(**self.encode(pairs)).logits.softmax(1)[:, self._entailment].tolist()

    @torch.inference_mode()
    def shares(self, premise: str, hypotheses: Sequence[str]) -> list[float]:
        """A softmax over the hypotheses."""
        logits = self.model(**self.encode([(premise, hypothesis) for hypothesis in hypotheses])).logits
        return logits[:, self._entailment].softmax(0).tolist()


class QaModel(PairModel):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(AutoModelForQuestionAnswering, checkpoint)
        if not any(name.endswith("ForQuestionAnswering") for name in self.model.config.architectures or ()):
            raise InputError(f"{checkpoint.id} was not trained for question answering")

    @torch.inference_mode()
    def support(self, questions: Sequence[str], text: str, candidates: Sequence[Clause]) -> list[float]:
        """For each clause, the log of the weight of all answers inside it, summed over the question's wordings."""
        inputs = self.encode([(question, text) for question in questions], return_offsets_mapping=True)
        token_ends = inputs.pop("offset_mapping")[..., 1]
        in_text = torch.tensor([[part == 1 for part in inputs.sequence_ids(row)] for row in range(len(questions))])
        output = self.model(**inputs)
        logits = torch.stack([output.start_logits, output.end_logits])
        outside = (~in_text | (token_ends <= start) | (token_ends > end) for start, end in candidates)
        return [float(logits.masked_fill(mask, -1e4).logsumexp(-1).sum()) for mask in outside]
