"""The cosine between a picture and a text, for IV's visual term."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import islice

import torch
from huggingface_hub import snapshot_download
from PIL.Image import Image

from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.scoring import Clip

BATCH_SIZE = 16

Encoder = Callable[[list[Image], list[str]], tuple[torch.Tensor, torch.Tensor]]


def cosines(
    pictures: Iterable[Image], texts: Sequence[str], settings: Clip, device: torch.device | str = "cpu"
) -> list[float]:
    """One for each pair. Pictures are drawn a batch at a time, so they can be opened lazily."""
    pairs = zip(pictures, texts, strict=True)
    found: list[float] = []
    while batch := list(islice(pairs, BATCH_SIZE)):
        encode = _load(settings, str(device))
        with torch.inference_mode():
            seen, read = encode([picture for picture, _ in batch], [text for _, text in batch])
        found += torch.cosine_similarity(seen, read).tolist()
    return found


@lru_cache(maxsize=1)
def _load(settings: Clip, device: str) -> Encoder:
    return {"open_clip": _open_clip, "transformers": _transformers}[settings.library](settings.model, device)


def _open_clip(checkpoint: Checkpoint, device: str) -> Encoder:
    import open_clip

    # open_clip takes no revision, so it gets the pinned files as a folder, architecture and weights together.
    folder = checkpoint.id
    if not checkpoint.is_local:
        needed = ["*.json", "*.txt", "*.model", "open_clip_model.safetensors"]
        folder = snapshot_download(checkpoint.id, revision=checkpoint.revision, allow_patterns=needed)
    model, prepare = open_clip.create_model_from_pretrained(f"local-dir:{folder}", device=device)
    tokenizer = open_clip.get_tokenizer(f"local-dir:{folder}")
    model.eval()

    def encode(pictures: list[Image], texts: list[str]) -> tuple[torch.Tensor, torch.Tensor]:
        pixels = torch.stack([prepare(picture) for picture in pictures])
        return model.encode_image(pixels.to(device)), model.encode_text(tokenizer(texts).to(device))

    return encode


def _transformers(checkpoint: Checkpoint, device: str) -> Encoder:
    from transformers import AutoModel, AutoProcessor

    model = AutoModel.from_pretrained(checkpoint.id, dtype=torch.float32, **checkpoint.loading).to(device).eval()
    processor = AutoProcessor.from_pretrained(checkpoint.id, **checkpoint.loading)
    length = model.config.text_config.max_position_embeddings

    def encode(pictures: list[Image], texts: list[str]) -> tuple[torch.Tensor, torch.Tensor]:
        # SigLIP reads its last position, so it needs the padding that it was trained with.
        inputs = processor(
            images=pictures, text=texts, padding="max_length", max_length=length, truncation=True, return_tensors="pt"
        )
        output = model(**inputs.to(device))
        return output.image_embeds, output.text_embeds

    return encode
