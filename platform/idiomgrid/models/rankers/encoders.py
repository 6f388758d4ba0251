"""Frozen encoders of texts, phrases in context and pictures."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel, AutoProcessor, AutoTokenizer

from idiomgrid.data.pictures import open_picture
from idiomgrid.models.device import default_device
from idiomgrid.spec.base import Checkpoint

T = TypeVar("T")
Vectors = NDArray[np.float32]
Marked = tuple[str, int, int]
"""A text, and where a phrase starts and ends in it."""

BATCH = 16
MAX_TOKENS = 256


def _load(checkpoint: Checkpoint) -> Any:
    model = AutoModel.from_pretrained(checkpoint.id, dtype=torch.float32, **checkpoint.loading)
    return model.to(default_device()).eval()


@torch.no_grad()
def _encode(inputs: Sequence[T], encode_batch: Callable[[list[T]], Tensor]) -> Vectors:
    """Each distinct input is encoded once, among others of like length."""
    distinct = sorted(set(inputs), key=lambda one: (len(str(one)), str(one)))
    vectors: dict[T, Vectors] = {}
    for start in range(0, len(distinct), BATCH):
        batch = distinct[start : start + BATCH]
        vectors.update(zip(batch, encode_batch(batch).cpu().numpy(), strict=True))
    return np.stack([vectors[one] for one in inputs])


def _pooled(states: Tensor, chosen: Tensor) -> Tensor:
    return (states * chosen[..., None]).sum(1) / chosen.sum(1, keepdim=True).clamp(min=1)


class TextEncoder:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(checkpoint.id, **checkpoint.loading)
        self._model = _load(checkpoint)

    def _tokens(self, texts: list[str], **options: bool) -> Any:
        limit = min(MAX_TOKENS, self._tokenizer.model_max_length)
        batch = self._tokenizer(texts, padding=True, truncation=True, max_length=limit, return_tensors="pt", **options)
        return batch.to(self._model.device)

    def texts(self, texts: Sequence[str]) -> Vectors:
        """Unit vectors by mean pooling, as sentence-transformers models are trained."""

        def encode(part: list[str]) -> Tensor:
            batch = self._tokens(part)
            return normalize(_pooled(self._model(**batch).last_hidden_state, batch.attention_mask))

        return _encode(texts, encode)

    def phrases(self, marked: Sequence[Marked]) -> tuple[Vectors, Vectors]:
        """The mean state, over the upper half of the layers, of each phrase's tokens and of the other tokens."""

        def encode(part: list[Marked]) -> Tensor:
            batch = self._tokens([text for text, _, _ in part], return_offsets_mapping=True)
            starts, ends = batch.pop("offset_mapping").unbind(-1)
            spans = torch.tensor([span for _, *span in part], device=starts.device)
            inside = (ends > spans[:, :1]) & (starts < spans[:, 1:])
            layers = self._model(**batch, output_hidden_states=True).hidden_states[1:]
            states = torch.stack(layers[len(layers) // 2 :]).mean(0)
            return torch.stack([_pooled(states, inside), _pooled(states, batch.attention_mask * ~inside)], dim=1)

        both = _encode(marked, encode)
        return both[:, 0], both[:, 1]


class PictureEncoder:
    """CLIP or SigLIP: pictures and texts as unit vectors of one space."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._processor = AutoProcessor.from_pretrained(checkpoint.id, **checkpoint.loading)
        self._model = _load(checkpoint)

    def pictures(self, paths: Sequence[Path]) -> Vectors:
        def encode(part: list[Path]) -> Tensor:
            batch = self._processor(images=[open_picture(path) for path in part], return_tensors="pt")
            return normalize(self._model.get_image_features(**batch.to(self._model.device)).pooler_output)

        return _encode(paths, encode)

    def texts(self, texts: Sequence[str]) -> Vectors:
        # SigLIP pools its last position, so it must be padded as in training.
        length = self._model.config.text_config.max_position_embeddings

        def encode(part: list[str]) -> Tensor:
            batch = self._processor(
                text=part, padding="max_length", truncation=True, max_length=length, return_tensors="pt"
            )
            return normalize(self._model.get_text_features(**batch.to(self._model.device)).pooler_output)

        return _encode(texts, encode)
