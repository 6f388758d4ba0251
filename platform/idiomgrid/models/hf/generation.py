"""The loop that generates a batch of replies, and the two ways of stepping a model through it."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import Cache

from idiomgrid.errors import StepError
from idiomgrid.models.hf.decoding import Hypothesis, extend
from idiomgrid.models.hf.examples import Example
from idiomgrid.models.hf.static_decoding import StaticCache, StaticSteps

if TYPE_CHECKING:
    from idiomgrid.models.hf.generative_model import GenerativeModel

# This many prompt tokens fill a GPU, and their activations leave its memory to the cache.
_PROMPT_TOKENS_AT_ONCE = 8192
# A step reads the whole cache, so room for a long answer is made only once one gets there.
_MOST_ROOM_AT_FIRST = 256


class Steps(Protocol):
    """A model that has read a batch of prompts."""

    def step(self, tokens: Tensor) -> Tensor:
        """Takes each row's next token, and gives the logits that follow: [row, vocabulary]."""

    def keep_rows(self, rows: Sequence[int]) -> None:
        """From now on, steps take and give only these of the present rows."""


def decode(steps: Steps, logits: Tensor, hypotheses: list[Hypothesis]) -> None:
    """Extends the hypotheses until all are done. `logits` are those that follow their prompts."""
    while True:
        tokens = extend(hypotheses, logits)
        going = [row for row, hypothesis in enumerate(hypotheses) if not hypothesis.done]
        if not going:
            return
        if len(going) < len(hypotheses):
            steps.keep_rows(going)
            hypotheses, tokens = [hypotheses[row] for row in going], tokens[going]
        logits = steps.step(tokens)


def read_into_static_cache(
    network: "GenerativeModel", prompts: Sequence[Example], new_tokens: int
) -> tuple[Steps, Tensor]:
    """Reads the prompts as packed rows. Gives the steps, and the logits that follow each prompt."""
    lengths = [len(prompt["input_ids"]) + network.soft_token_count for prompt in prompts]
    cache = StaticCache(lengths, min(new_tokens, _MOST_ROOM_AT_FIRST) + 1, network.device)
    logits, next_positions = [], []
    for rows in _runs_of_rows(lengths):
        batch = network.collate(prompts[rows], "right")
        is_last = batch.is_token & ~pad(batch.is_token[:, 1:], (0, 1))
        logits.append(network.read_packed(prompts[rows], batch, is_last, keep=partial(cache.fill, rows.start)))
        next_positions.append(batch.positions[..., is_last] + 1)
    return StaticSteps(network.language_model, cache, torch.cat(next_positions, -1)[..., None]), torch.cat(logits)


def _runs_of_rows(lengths: Sequence[int]) -> Iterator[slice]:
    rows_at_once = max(1, _PROMPT_TOKENS_AT_ONCE // max(lengths))
    for start in range(0, len(lengths), rows_at_once):
        yield slice(start, start + rows_at_once)


def read_into_own_cache(network: "GenerativeModel", prompts: Sequence[Example]) -> tuple[Steps, Tensor]:
    """The plain way: rows padded on the left, and whatever cache the model itself makes."""
    batch = network.collate(prompts, "left")
    mask = batch.is_token.long()
    is_last = pad(torch.ones_like(batch.is_token[:, :1]), (mask.shape[1] - 1, 0))
    output = network.read(prompts, batch, is_last, attention_mask=mask, position_ids=batch.positions, use_cache=True)
    cache = getattr(output, "past_key_values", None)
    if cache is None:
        raise StepError(f"{network.backbone.name_or_path} has no key-value cache; choose a transformer as backbone")
    return _OwnCacheSteps(network.language_model, cache, mask, batch.positions[..., -1:]), output.logits[0]


class _OwnCacheSteps:
    def __init__(self, model: torch.nn.Module, cache: Cache, mask: Tensor, last_positions: Tensor) -> None:
        self._model, self._cache, self._mask, self._positions = model, cache, mask, last_positions

    def step(self, tokens: Tensor) -> Tensor:
        self._mask = pad(self._mask, (0, 1), value=1)
        self._positions = self._positions + 1
        output = self._model(
            input_ids=tokens[:, None],
            attention_mask=self._mask,
            position_ids=self._positions,
            past_key_values=self._cache,
            use_cache=True,
        )
        return output.logits[:, 0]

    def keep_rows(self, rows: Sequence[int]) -> None:
        kept = torch.tensor(rows, device=self._mask.device)
        self._cache.reorder_cache(kept)
        self._mask, self._positions = self._mask[kept], self._positions[..., kept, :]
