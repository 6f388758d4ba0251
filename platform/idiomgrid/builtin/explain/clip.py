"""The cosine between a picture and a text, for IV's visual term."""

from collections.abc import Iterable, Sequence
from itertools import islice

import torch
from PIL.Image import Image

from idiomgrid.builtin.explain.iv import Clip
from idiomgrid.models.encoders.clip import load_clip

BATCH_SIZE = 16


def cosines(
    pictures: Iterable[Image], texts: Sequence[str], settings: Clip, device: torch.device | str = "cpu"
) -> list[float]:
    """One for each pair. Pictures are drawn a batch at a time, so they can be opened lazily."""
    pairs = zip(pictures, texts, strict=True)
    found: list[float] = []
    while batch := list(islice(pairs, BATCH_SIZE)):
        encoder = load_clip(settings.model, device, settings.library)
        seen, read = encoder.pictures([picture for picture, _ in batch]), encoder.texts([text for _, text in batch])
        found += (seen * read).sum(-1).tolist()
    return found
