"""Sentence embeddings, made as each checkpoint's authors make them."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer, SentenceTransformerModelCardData

from idiomgrid.compute.device import default_device
from idiomgrid.spec.base import Checkpoint

Vectors = NDArray[np.float32]

BATCH_SIZE = 32


class SentenceEncoder:
    """Pooling, dense layers, the default prompt and the length limit are those that the checkpoint's files name.

    A checkpoint that names none is mean-pooled or, if it is a causal language model, read at its last token.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.model = SentenceTransformer(
            checkpoint.id,
            device=str(default_device()),
            model_kwargs={"dtype": torch.float32},
            # Or the library asks the hub about the model, for a card that nobody writes.
            model_card_data=SentenceTransformerModelCardData(local_files_only=True),
            **checkpoint.loading,
        ).eval()

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Unit vectors. Each distinct text is encoded once, so equal texts get equal vectors in any order of input."""
        places = {text: place for place, text in enumerate(sorted(set(texts)))}
        vectors = self.model.encode(
            list(places), batch_size=BATCH_SIZE, normalize_embeddings=True, show_progress_bar=False
        )
        return np.asarray(vectors, dtype=np.float32)[[places[text] for text in texts]]
