"""Frozen encoders that give unit vectors."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import normalize
from transformers import AutoModel, AutoProcessor, AutoTokenizer

from idiomgrid.data.pictures import open_picture
from idiomgrid.models.device import default_device
from idiomgrid.spec.base import Checkpoint

Vectors = NDArray[np.float32]
BATCH = 16
MAX_TOKENS = 256


class TextEncoder:
    """Mean pooling, as sentence-transformers models are trained with."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(checkpoint.id, **checkpoint.loading)
        model = AutoModel.from_pretrained(checkpoint.id, dtype=torch.float32, **checkpoint.loading)
        self._model = model.to(default_device()).eval()

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> Vectors:
        """Each distinct text is encoded once, among others of like length."""
        distinct = sorted(set(texts), key=lambda text: (len(text), text))
        limit = min(MAX_TOKENS, self._tokenizer.model_max_length)
        vectors: dict[str, Vectors] = {}
        for start in range(0, len(distinct), BATCH):
            part = distinct[start : start + BATCH]
            batch = self._tokenizer(part, padding=True, truncation=True, max_length=limit, return_tensors="pt")
            states = self._model(**batch.to(self._model.device)).last_hidden_state
            pooled = normalize((states * batch.attention_mask[..., None]).sum(1))
            vectors.update(zip(part, pooled.cpu().numpy(), strict=True))
        return np.stack([vectors[text] for text in texts])


class PictureEncoder:
    """CLIP or SigLIP: pictures and texts in one space."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._processor = AutoProcessor.from_pretrained(checkpoint.id, **checkpoint.loading)
        model = AutoModel.from_pretrained(checkpoint.id, dtype=torch.float32, **checkpoint.loading)
        self._model = model.to(default_device()).eval()

    @torch.no_grad()
    def pictures(self, paths: Sequence[Path]) -> Vectors:
        batch = self._processor(images=[open_picture(path) for path in paths], return_tensors="pt")
        return normalize(self._model.get_image_features(**batch.to(self._model.device)).pooler_output).cpu().numpy()

    @torch.no_grad()
    def texts(self, texts: Sequence[str]) -> Vectors:
        # SigLIP pools its last position, so it must be padded as in training.
        length = self._model.config.text_config.max_position_embeddings
        batch = self._processor.tokenizer(
            list(texts), padding="max_length", truncation=True, max_length=length, return_tensors="pt"
        )
        return normalize(self._model.get_text_features(**batch.to(self._model.device)).pooler_output).cpu().numpy()
