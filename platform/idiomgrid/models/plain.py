"""A backbone of no known family, run by transformers' own `forward` and `generate`."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import LogitsProcessorList, StoppingCriteriaList

from idiomgrid.models.backbones.families import is_encoder_decoder
from idiomgrid.models.decoding import Hypothesis, extend
from idiomgrid.models.examples import ALIGNED, PIXELS, Example
from idiomgrid.models.generative_model import GenerativeModel

# A checkpoint's own generation settings would otherwise apply.
_GREEDY = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0, "no_repeat_ngram_size": 0, "min_length": 0}


class PlainModel(GenerativeModel):
    """Text for an encoder is batched. Examples of a vision model go one at a time: each pads in its own way."""

    def answer_logits(self, examples: Sequence[Example]) -> Tensor:
        rows = []
        for batch in self._batches(examples):
            answers = [example["input_ids"][int(example["prompt_length"]) :] for example in batch]
            if is_encoder_decoder(self.backbone.config):
                labels = pad_sequence(answers, batch_first=True, padding_value=-100).to(self.backbone.device)
                logits = self.backbone(**self._inputs(batch, answered=False), labels=labels).logits
                rows.append(logits[labels >= 0])
            else:
                logits = self.backbone(**self._inputs(batch, answered=True), use_cache=False).logits
                rows.append(logits[0, -len(answers[0]) :])
        return torch.cat(rows)

    def _decode(self, examples: Sequence[Example], hypotheses: list[Hypothesis]) -> None:
        waiting = iter(hypotheses)
        for batch in self._batches(examples):
            self._decode_batch(batch, [next(waiting) for _ in batch])

    def _decode_batch(self, batch: Sequence[Example], hypotheses: list[Hypothesis]) -> None:
        """The hypotheses choose each token and the end, and transformers only runs the model."""
        decoding = hypotheses[0].decoding
        if is_encoder_decoder(self.backbone.config):
            for hypothesis in hypotheses:
                hypothesis.room = self.prompter.context - 1

        def choose(_: Tensor, logits: Tensor) -> Tensor:
            return torch.full_like(logits, -torch.inf).scatter(1, extend(hypotheses, logits)[:, None], 0)

        def are_done(ids: Tensor, _: Tensor) -> Tensor:
            return torch.tensor([hypothesis.done for hypothesis in hypotheses], device=ids.device)

        self.backbone.generate(
            **self._inputs(batch, answered=False),
            **_GREEDY,
            max_new_tokens=int(min(decoding.max_new_tokens + decoding.max_reasoning_tokens, hypotheses[0].room)),
            eos_token_id=sorted(hypotheses[0].stop_tokens),
            logits_processor=LogitsProcessorList([choose]),
            stopping_criteria=StoppingCriteriaList([are_done]),
        )

    def _batches(self, examples: Sequence[Example]) -> list[Sequence[Example]]:
        return [[example] for example in examples] if self.family.sees_pictures or not examples else [examples]

    def _inputs(self, batch: Sequence[Example], *, answered: bool) -> dict[str, Tensor]:
        ids = [example["input_ids"][: -1 if answered else int(example["prompt_length"])] for example in batch]
        inputs = {
            "input_ids": pad_sequence(ids, batch_first=True),
            "attention_mask": pad_sequence([torch.ones_like(row) for row in ids], batch_first=True),
        }
        for key, tensor in batch[0].items():
            if key.startswith(PIXELS):
                inputs[key.removeprefix(PIXELS)] = (
                    tensor.to(self.backbone.dtype) if tensor.is_floating_point() else tensor
                )
            elif key.startswith(ALIGNED):
                # The answer's tokens are text, as the prompt's last is.
                inputs[key.removeprefix(ALIGNED)] = tensor[:, torch.arange(len(ids[0])).clamp(max=tensor.shape[1] - 1)]
        return {key: tensor.to(self.backbone.device) for key, tensor in inputs.items()}
