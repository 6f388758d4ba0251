"""Frozen encoders of texts, phrases in context and pictures."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

from idiomgrid.data.pictures import open_picture
from idiomgrid.models.clip import load_clip
from idiomgrid.models.device import default_device
from idiomgrid.spec.base import Checkpoint

T = TypeVar("T")
Vectors = NDArray[np.float32]
PhraseInText = tuple[str, int, int]
"""A text, and where a phrase starts and ends in it."""
BatchRunner = Callable[[Mapping[str, Any], Callable[[list[Any]], Sequence[Any]], str, int], Mapping[str, Any]]
"""Takes named items, the work on a batch, a unit for the progress line and a batch size; gives each item's result."""

BATCH_SIZE = 16
MAX_TOKENS = 256


@torch.no_grad()
def map_distinct(
    run: BatchRunner,
    inputs: Sequence[T],
    work: Callable[[list[T]], Sequence[Any]],
    unit: str,
    batch_size: int = BATCH_SIZE,
) -> list[Any]:
    """Each distinct input is worked on once, among others of like length."""
    distinct = sorted(set(inputs), key=lambda one: (len(str(one)), str(one)))
    names = {one: str(place) for place, one in enumerate(distinct)}
    results = run({name: one for one, name in names.items()}, work, unit, batch_size)
    return [results[names[one]] for one in inputs]


def _encode(run: BatchRunner, inputs: Sequence[T], encode: Callable[[list[T]], Tensor | Vectors], unit: str) -> Vectors:
    return np.array(map_distinct(run, inputs, lambda batch: encode(batch).tolist(), unit), np.float32)


def _mean(states: Tensor, chosen: Tensor) -> Tensor:
    return (states * chosen[..., None]).sum(1) / chosen.sum(1, keepdim=True).clamp(min=1)


class TokenEncoder:
    """Means of a transformer's token states."""

    def __init__(self, checkpoint: Checkpoint, run: BatchRunner) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(checkpoint.id, **checkpoint.loading)
        model = AutoModel.from_pretrained(checkpoint.id, dtype=torch.float32, **checkpoint.loading)
        self._model, self._run = model.to(default_device()).eval(), run

    def _tokens(self, texts: list[str], **options: bool) -> Any:
        limit = min(MAX_TOKENS, self._tokenizer.model_max_length)
        batch = self._tokenizer(texts, padding=True, truncation=True, max_length=limit, return_tensors="pt", **options)
        return batch.to(self._model.device)

    def texts(self, texts: Sequence[str], unit: str) -> Vectors:
        """Unit vectors, from the last layer."""

        def encode(part: list[str]) -> Tensor:
            batch = self._tokens(part)
            return normalize(_mean(self._model(**batch).last_hidden_state, batch.attention_mask))

        return _encode(self._run, texts, encode, unit)

    def phrases(self, phrases: Sequence[PhraseInText], unit: str) -> tuple[Vectors, Vectors]:
        """The mean state, over the upper half of the layers, of each phrase's tokens and of the other tokens."""

        def encode(part: list[PhraseInText]) -> Tensor:
            batch = self._tokens([text for text, _, _ in part], return_offsets_mapping=True)
            starts, ends = batch.pop("offset_mapping").unbind(-1)
            spans = torch.tensor([span for _, *span in part], device=starts.device)
            inside = (ends > spans[:, :1]) & (starts < spans[:, 1:])
            layers = self._model(**batch, output_hidden_states=True).hidden_states[1:]
            states = torch.stack(layers[len(layers) // 2 :]).mean(0)
            return torch.stack([_mean(states, inside), _mean(states, batch.attention_mask * ~inside)], dim=1)

        both = _encode(self._run, phrases, encode, unit)
        return both[:, 0], both[:, 1]


class OwnPoolingEncoder:
    """For a checkpoint whose sentence embedding is not the plain mean of its tokens."""

    def __init__(self, checkpoint: Checkpoint, run: BatchRunner) -> None:
        from idiomgrid.models.sentences import SentenceEncoder  # It takes seconds to import.

        self._encoder, self._run = SentenceEncoder(checkpoint), run

    def texts(self, texts: Sequence[str], unit: str) -> Vectors:
        return _encode(self._run, texts, self._encoder.encode, unit)


class PictureEncoder:
    """CLIP or SigLIP: pictures and texts as unit vectors of one space."""

    def __init__(self, checkpoint: Checkpoint, run: BatchRunner) -> None:
        self._clip, self._run = load_clip(checkpoint, default_device()), run

    def pictures(self, paths: Sequence[Path]) -> Vectors:
        return _encode(self._run, paths, lambda part: self._clip.pictures(list(map(open_picture, part))), "pictures")

    def texts(self, texts: Sequence[str], unit: str) -> Vectors:
        return _encode(self._run, texts, self._clip.texts, unit)


TextEncoder = TokenEncoder | OwnPoolingEncoder
