"""The small judges' models. They compute in fp32 on any device."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from transformers import AutoModelForQuestionAnswering, AutoModelForSequenceClassification, AutoTokenizer

from idiomgrid import Checkpoint, InputError, LocalJudge, StepError, device
from idiomgrid.builtin.judges.clauses import Clause
from idiomgrid.builtin.judges.meaning import SmallMeaningJudge
from idiomgrid.builtin.judges.understanding import Pair, Relation
from idiomgrid.text import is_english, main_script

MOST_PADDING = 96
"""In tokens. A pass of its own costs a model about as much as reading these."""
MOST_TOKENS = 4096
"""In one pass."""


def _device_of(settings: LocalJudge) -> torch.device:
    found = device()
    if settings.gpus and found.type == "cpu":
        raise StepError(f"a judge's `gpus` is {settings.gpus:g}, but torch {torch.__version__} sees no GPU")
    return torch.device("cpu") if settings.gpus == 0 else found


def _passes(lengths: Sequence[int]) -> list[list[int]]:
    """The texts' places, in groups of like length."""
    groups: list[list[int]] = []
    for place in sorted(range(len(lengths)), key=lengths.__getitem__):
        last = groups[-1] if groups else []
        padding = sum(lengths[place] - lengths[other] for other in last)
        if not last or padding > MOST_PADDING or lengths[place] * (len(last) + 1) > MOST_TOKENS:
            groups.append([])
        groups[-1].append(place)
    return groups


class PairModel:
    def __init__(self, auto_class: Any, settings: LocalJudge) -> None:
        checkpoint, self._device = settings.model, _device_of(settings)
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
        rows: dict[int, torch.Tensor] = {}
        for group in _passes([len(encoding) for encoding in inputs.encodings]):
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
        self._contradiction = labels.get("contradiction")

    def relations(self, pairs: Sequence[Pair]) -> dict[Pair, Relation]:
        """How each premise bears on its hypothesis. A model of two labels finds no contradiction."""
        found = {}
        for pair, (_, logits) in zip(pairs, self.run(pairs, "logits"), strict=True):
            shares = logits[0].softmax(0).tolist()
            contradicts = 0.0 if self._contradiction is None else shares[self._contradiction]
            found[pair] = Relation(shares[self._entailment], contradicts)
        return found

    def shares(self, premises: Sequence[str], hypotheses: Sequence[str]) -> list[list[float]]:
        """For each premise, a softmax over the hypotheses."""
        found = self.run([(premise, hypothesis) for premise in premises for hypothesis in hypotheses], "logits")
        logits = torch.stack([logits[0, self._entailment] for _, logits in found])
        return logits.view(len(premises), -1).softmax(1).tolist()


class MeaningModels:
    """The sentence encoder and the NLI models of the small meaning judge."""

    def __init__(self, settings: SmallMeaningJudge) -> None:
        from sentence_transformers import SentenceTransformer, SentenceTransformerModelCardData

        self._settings = settings
        self.nli = NliModel(settings)
        # Not `idiomgrid.Encoder`, which takes any GPU that it sees, whatever the judge has reserved.
        self._encoder = SentenceTransformer(
            settings.encoder.id,
            device=str(_device_of(settings)),
            model_kwargs={"dtype": torch.float32},
            model_card_data=SentenceTransformerModelCardData(local_files_only=True),
            **settings.encoder.loading,
        )

    @cached_property
    def _multilingual_nli(self) -> NliModel:
        checkpoint: Checkpoint | None = self._settings.multilingual_model
        return NliModel(self._settings.model_copy(update={"model": checkpoint})) if checkpoint else self.nli

    def vectors(self, texts: Sequence[str]) -> dict[str, Any]:
        """Each text's unit vector."""
        distinct = sorted(set(texts))
        found = self._encoder.encode(distinct, normalize_embeddings=True, show_progress_bar=False)
        return dict(zip(distinct, found, strict=True))

    def relations(self, pairs: Sequence[Pair]) -> dict[Pair, Relation]:
        """Each pair is read by the model for its language."""
        distinct = sorted(set(pairs))
        foreign = [pair for pair in distinct if not _is_english(pair)]
        found = self.nli.relations([pair for pair in distinct if pair not in foreign])
        return found | self._multilingual_nli.relations(foreign) if foreign else found


def _is_english(pair: Pair) -> bool:
    return all(main_script(text) in ("Latin", None) for text in pair) and is_english([" ".join(pair)])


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
