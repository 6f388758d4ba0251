"""Vectors made of a text encoder's token states, for a checkpoint that is not read as a sentence encoder."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

from idiomgrid.compute.device import default_device
from idiomgrid.spec.base import Checkpoint

MAX_TOKENS = 256


class TokenStates:
    """Averages the states of a text's tokens, or of some of them."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(checkpoint.id, **checkpoint.loading)
        model = AutoModel.from_pretrained(checkpoint.id, dtype=torch.float32, **checkpoint.loading)
        self._model = model.to(default_device()).eval()

    @torch.no_grad()
    def texts(self, texts: list[str]) -> Tensor:
        """[texts, width]: the mean of the last layer's states, as a unit vector."""
        batch = self._tokens(texts)
        states = self._model(**batch).last_hidden_state
        return normalize(_mean(states, batch.attention_mask))

    @torch.no_grad()
    def phrases(self, phrases: Sequence[tuple[str, int, int]]) -> Tensor:
        """[phrases, 2, width]: the mean state of each phrase's tokens, and of the rest of its text."""
        batch = self._tokens([text for text, _, _ in phrases], return_offsets_mapping=True)
        token_starts, token_ends = batch.pop("offset_mapping").unbind(-1)
        spans = torch.tensor([[start, end] for _, start, end in phrases], device=token_starts.device)
        inside = (token_ends > spans[:, :1]) & (token_starts < spans[:, 1:])
        outside = batch.attention_mask * ~inside

        layers = self._model(**batch, output_hidden_states=True).hidden_states[1:]
        upper_half = layers[len(layers) // 2 :]
        states = torch.stack(upper_half).mean(0)
        return torch.stack([_mean(states, inside), _mean(states, outside)], dim=1)

    def _tokens(self, texts: list[str], **options: bool) -> Any:
        limit = min(MAX_TOKENS, self._tokenizer.model_max_length)
        batch = self._tokenizer(texts, padding=True, truncation=True, max_length=limit, return_tensors="pt", **options)
        return batch.to(self._model.device)


def _mean(states: Tensor, chosen: Tensor) -> Tensor:
    return (states * chosen[..., None]).sum(1) / chosen.sum(1, keepdim=True).clamp(min=1)
