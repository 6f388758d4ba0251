"""A dual encoder turns texts, and with CLIP or SigLIP pictures too, into unit vectors of one space."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

from idiomgrid.compute.device import default_device
from idiomgrid.data.pictures import open_picture
from idiomgrid.models.encoders.clip import load_clip
from idiomgrid.spec.base import Checkpoint

T = TypeVar("T")
Vectors = NDArray[np.float32]
PhraseInText = tuple[str, int, int]
"""A text, and where a phrase starts and ends in it."""
BatchRunner = Callable[[Mapping[str, Any], Callable[[list[Any]], Sequence[Any]], str, int], Mapping[str, Any]]
"""As `in_parts` without its job."""

BATCH_SIZE = 16
MAX_TOKENS = 256


class DualEncoder:
    """`sentences` pools as the checkpoint's files say, and `mean` averages the last layer's token states."""

    def __init__(
        self, checkpoint: Checkpoint, kind: Literal["clip", "open_clip", "sentences", "mean"], run: BatchRunner
    ) -> None:
        self._run = run
        self._texts: Callable[[list[str]], Any]
        if kind == "sentences":
            from idiomgrid.models.encoders.sentences import SentenceEncoder  # It takes seconds to import.

            self._texts = SentenceEncoder(checkpoint).encode
        elif kind == "mean":
            self._tokenizer = AutoTokenizer.from_pretrained(checkpoint.id, **checkpoint.loading)
            model = AutoModel.from_pretrained(checkpoint.id, dtype=torch.float32, **checkpoint.loading)
            self._model, self._texts = model.to(default_device()).eval(), self._mean_pooled
        else:
            self._clip = load_clip(checkpoint, default_device(), kind)
            self._texts = self._clip.texts

    def texts(self, texts: Sequence[str], unit: str) -> Vectors:
        return self._encode(texts, self._texts, unit)

    def pictures(self, paths: Sequence[Path]) -> Vectors:
        return self._encode(paths, lambda part: self._clip.pictures(list(map(open_picture, part))), "pictures")

    def vectors(self, parts: Sequence[str | Path]) -> dict[str | Path, Vectors]:
        texts, paths = [one for one in parts if isinstance(one, str)], [one for one in parts if isinstance(one, Path)]
        return dict(zip([*texts, *paths], [*self.texts(texts, "texts"), *self.pictures(paths)], strict=True))

    def phrases(self, phrases: Sequence[PhraseInText], unit: str) -> tuple[Vectors, Vectors]:
        """For `mean`: the mean state, over the upper half of the layers, of each phrase's tokens and of the others."""

        def encode(part: list[PhraseInText]) -> Tensor:
            batch = self._tokens([text for text, _, _ in part], return_offsets_mapping=True)
            starts, ends = batch.pop("offset_mapping").unbind(-1)
            spans = torch.tensor([span for _, *span in part], device=starts.device)
            inside = (ends > spans[:, :1]) & (starts < spans[:, 1:])
            layers = self._model(**batch, output_hidden_states=True).hidden_states[1:]
            states = torch.stack(layers[len(layers) // 2 :]).mean(0)
            return torch.stack([_mean(states, inside), _mean(states, batch.attention_mask * ~inside)], dim=1)

        both = self._encode(phrases, encode, unit)
        return both[:, 0], both[:, 1]

    @torch.no_grad()
    def _encode(self, inputs: Sequence[T], encode: Callable[[list[T]], Any], unit: str) -> Vectors:
        """Each distinct input is encoded once, among others of like length."""
        distinct = sorted(set(inputs), key=lambda one: (len(str(one)), str(one)))
        names = {one: str(place) for place, one in enumerate(distinct)}
        found = self._run({name: one for one, name in names.items()}, lambda x: encode(x).tolist(), unit, BATCH_SIZE)
        return np.array([found[names[one]] for one in inputs], np.float32)

    def _tokens(self, texts: list[str], **options: bool) -> Any:
        limit = min(MAX_TOKENS, self._tokenizer.model_max_length)
        batch = self._tokenizer(texts, padding=True, truncation=True, max_length=limit, return_tensors="pt", **options)
        return batch.to(self._model.device)

    def _mean_pooled(self, texts: list[str]) -> Tensor:
        batch = self._tokens(texts)
        return normalize(_mean(self._model(**batch).last_hidden_state, batch.attention_mask))


def _mean(states: Tensor, chosen: Tensor) -> Tensor:
    return (states * chosen[..., None]).sum(1) / chosen.sum(1, keepdim=True).clamp(min=1)
