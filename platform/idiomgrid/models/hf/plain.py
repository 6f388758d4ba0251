"""The reference: a backbone run by transformers' own `forward` and `generate`, on pixels, with no shortcut."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from transformers import LogitsProcessorList, StoppingCriteriaList

from idiomgrid.errors import StepError
from idiomgrid.models.hf.backbones.families import Family, is_encoder_decoder
from idiomgrid.models.hf.backbones.pictures import on_device
from idiomgrid.models.hf.batches import Batch
from idiomgrid.models.hf.decoding import Hypothesis, extend
from idiomgrid.models.hf.examples import ALIGNED, Example, grid_of, pixels_of
from idiomgrid.models.hf.generative_model import GenerativeModel

# A checkpoint's own generation settings would otherwise apply.
_GREEDY = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0, "no_repeat_ngram_size": 0, "min_length": 0}


class PlainModel(GenerativeModel):
    """Text for an encoder is batched. Other examples go one at a time, so nothing is padded."""

    takes_pixels = True

    @property
    def reads_trees(self) -> bool:
        return False

    @property
    def scores_prompts(self) -> bool:
        return "left_to_right" in self.shortcuts

    def answer_logits(self, examples: Sequence[Example]) -> Tensor:
        rows = []
        for group in self._groups(examples):
            answers = [example["input_ids"][int(example["prompt_length"]) :] for example in group]
            if is_encoder_decoder(self.backbone.config):
                labels = pad_sequence(answers, batch_first=True, padding_value=-100).to(self.backbone.device)
                logits = self.backbone(**self._encoder_inputs(group), labels=labels).logits
                rows.append(logits[labels >= 0])
            else:
                rows.append(self.token_logits(group[0])[-len(answers[0]) :])
        return torch.cat(rows)

    def token_logits(self, example: Example) -> Tensor:
        """A decoder's logits at each token but the last, soft tokens included: [tokens - 1, vocabulary]."""
        with self._reading(example | {"input_ids": example["input_ids"][:-1]}) as (model, inputs):
            return model(**inputs, use_cache=False).logits[0]

    def collate(
        self, examples: Sequence[Example], side: str, family: Family | None = None, device: torch.device | None = None
    ) -> Batch:
        """The model works out its own positions, so those of a text model stand in."""
        return super().collate(examples, side, Family(), device)

    def _decode(self, examples: Sequence[Example], hypotheses: list[Hypothesis]) -> None:
        waiting = iter(hypotheses)
        for group in self._groups(examples):
            own = [next(waiting) for _ in group]
            if is_encoder_decoder(self.backbone.config):
                for hypothesis in own:
                    hypothesis.room = self.prompter.context - 1
                _generate(self.backbone, self._encoder_inputs(group), own)
            else:
                prompt = group[0]["input_ids"][: int(group[0]["prompt_length"])]
                with self._reading(group[0] | {"input_ids": prompt}) as (model, inputs):
                    _generate(model, inputs, own)

    def _groups(self, examples: Sequence[Example]) -> list[Sequence[Example]]:
        is_batched = is_encoder_decoder(self.backbone.config) and not self.family.sees_pictures
        return [examples] if examples and is_batched else [[example] for example in examples]

    def _encoder_inputs(self, group: Sequence[Example]) -> dict[str, Tensor]:
        ids = [example["input_ids"][: int(example["prompt_length"])] for example in group]
        inputs = {
            "input_ids": pad_sequence(ids, batch_first=True),
            "attention_mask": pad_sequence([torch.ones_like(row) for row in ids], batch_first=True),
        }
        inputs |= pixels_of(group[0]) | _aligned(group[0], torch.arange(len(ids[0])))
        return on_device(self.backbone, inputs)

    @contextmanager
    def _reading(self, example: Example) -> Iterator[tuple[Any, dict[str, Tensor]]]:
        """The model that reads this example, and its inputs as the processor gave them, with the soft tokens in."""
        pixels = pixels_of(example)
        if "picture_features" in example and not pixels:
            raise StepError(f"{self.backbone.name_or_path} cannot read cached picture features, and got no pixels")
        batch = self.collate([example], "right")
        inputs = {"input_ids": batch.ids, "attention_mask": batch.is_token.long()} | pixels | grid_of(example)
        # A soft token is text, as is the token that follows it.
        is_own = (~batch.is_soft[0]).long().cpu()
        inputs |= _aligned(example, pad(is_own.cumsum(0), (1, -1)))
        for name, types in self.family.attention_inputs(batch.is_picture, batch.is_prompt).items():
            # The processor has seen only the prompt, so it cannot have told the answer from it.
            if name not in inputs or self.family.reads_prompt_both_ways:
                inputs[name] = types
        soft_tokens = None if self.soft_tokens is None else self.soft_tokens([example]).flatten(0, 1)
        with self.inserting(batch.is_picture, None, batch.is_soft, soft_tokens):
            yield self.backbone if pixels else self.language_model, on_device(self.backbone, inputs)


def _aligned(example: Example, places: Tensor) -> dict[str, Tensor]:
    """The processor's values for the tokens at these places. The answer's tokens are text, as the prompt's last is."""
    fields = {key.removeprefix(ALIGNED): values for key, values in example.items() if key.startswith(ALIGNED)}
    return {name: values[:, places.clamp(max=values.shape[1] - 1)] for name, values in fields.items()}


def _generate(model: Any, inputs: dict[str, Tensor], hypotheses: list[Hypothesis]) -> None:
    """The hypotheses choose each token and the end, and transformers only runs the model."""
    decoding = hypotheses[0].decoding

    def choose(_: Tensor, logits: Tensor) -> Tensor:
        return torch.full_like(logits, -torch.inf).scatter(1, extend(hypotheses, logits)[:, None], 0)

    def are_done(ids: Tensor, _: Tensor) -> Tensor:
        return torch.tensor([hypothesis.done for hypothesis in hypotheses], device=ids.device)

    model.generate(
        **inputs,
        **_GREEDY,
        max_new_tokens=int(min(decoding.max_new_tokens + decoding.max_reasoning_tokens, hypotheses[0].room)),
        eos_token_id=sorted(hypotheses[0].stop_tokens),
        logits_processor=LogitsProcessorList([choose]),
        stopping_criteria=StoppingCriteriaList([are_done]),
    )
