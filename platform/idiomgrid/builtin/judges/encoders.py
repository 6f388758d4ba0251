"""The small judges' models. Both read pairs of texts, in fp32 on any device."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForQuestionAnswering, AutoModelForSequenceClassification, AutoTokenizer

from idiomgrid.builtin.judges.clauses import Clause
from idiomgrid.compute.device import default_device
from idiomgrid.compute.kernels import use_fastest_kernels
from idiomgrid.errors import InputError, StepError
from idiomgrid.spec.judges import LocalJudge

Pair = tuple[str, str]


class PairModel:
    def __init__(self, auto_class: Any, settings: LocalJudge) -> None:
        checkpoint, self._device = settings.model, torch.device("cpu") if settings.gpus == 0 else default_device()
        if settings.gpus and self._device.type == "cpu":
            raise StepError(f"a judge's `gpus` is {settings.gpus:g}, but torch {torch.__version__} sees no GPU")
        use_fastest_kernels()
        model = auto_class.from_pretrained(checkpoint.id, dtype=torch.float32, **checkpoint.loading)
        self.model = model.to(self._device).eval()
        # A text that spells a control token, such as the separator, stays text.
        self.tokenizer = AutoTokenizer.from_pretrained(checkpoint.id, split_special_tokens=True, **checkpoint.loading)
        self._length = min(self.tokenizer.model_max_length, self.model.config.max_position_embeddings - 2)

    @torch.inference_mode()
    def run(self, pairs: Sequence[Pair], *outputs: str) -> list[tuple[Any, torch.Tensor]]:
        """Each pair's encoding, and its row of each output. Pairs of like length share a pass, to spare padding."""
        if not pairs:
            return []
        inputs = self.tokenizer(list(pairs), truncation=True, max_length=self._length)
        groups, rows = defaultdict(list), dict[int, torch.Tensor]()
        for index, encoding in enumerate(inputs.encodings):
            groups[round(3 * math.log2(len(encoding)))].append(index)
        for group in groups.values():
            unpadded = {name: [values[index] for index in group] for name, values in inputs.items()}
            found = self.model(
                **self.tokenizer.pad(unpadded, padding_side="right", return_tensors="pt").to(self._device)
            )
            rows.update(zip(group, torch.stack([found[name] for name in outputs], 1).cpu(), strict=True))
        return [(encoding, rows[index]) for index, encoding in enumerate(inputs.encodings)]


class NliModel(PairModel):
    def __init__(self, settings: LocalJudge) -> None:
        super().__init__(AutoModelForSequenceClassification, settings)
        labels = {name.lower(): index for name, index in self.model.config.label2id.items()}
        if "entailment" not in labels:
            raise InputError(f"{settings.model.id} has no entailment label, so it is no NLI model")
        self._entailment = labels["entailment"]

    def entailments(self, pairs: Sequence[Pair]) -> dict[Pair, float]:
        """The probability that each premise entails its hypothesis."""
        found = [float(logits[0].softmax(0)[self._entailment]) for _, logits in self.run(pairs, "logits")]
        return dict(zip(pairs, found, strict=True))

    def shares(self, premises: Sequence[str], hypotheses: Sequence[str]) -> list[list[float]]:
        """For each premise, a softmax over the hypotheses."""
        found = self.run([(premise, hypothesis) for premise in premises for hypothesis in hypotheses], "logits")
        logits = torch.stack([logits[0, self._entailment] for _, logits in found])
        return logits.view(len(premises), -1).softmax(1).tolist()


class QaModel(PairModel):
    def __init__(self, settings: LocalJudge) -> None:
        super().__init__(AutoModelForQuestionAnswering, settings)
        if not any(name.endswith("ForQuestionAnswering") for name in self.model.config.architectures or ()):
            raise InputError(f"{settings.model.id} was not trained for question answering")

    def support(self, questions: Sequence[str], texts: dict[str, list[Clause]]) -> dict[str, list[float]]:
        """For each clause of a text, the log of the weight of all answers inside it, summed over the questions."""
        pairs = [(question, text) for text in texts for question in questions]
        totals = {text: torch.zeros(len(candidates)) for text, candidates in texts.items()}
        for (_, text), (encoding, logits) in zip(pairs, self.run(pairs, "start_logits", "end_logits"), strict=True):
            token_ends = torch.tensor([end for _, end in encoding.offsets])
            in_text = torch.tensor([part == 1 for part in encoding.sequence_ids])
            starts, ends = torch.tensor(texts[text]).T[..., None, None]
            outside = ~in_text | (token_ends <= starts) | (token_ends > ends)
            totals[text] += torch.where(outside, -1e4, logits[:, : len(encoding)]).logsumexp(-1).sum(-1)
        return {text: total.tolist() for text, total in totals.items()}
