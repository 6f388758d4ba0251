"""CLIP or SigLIP: pictures and texts as unit vectors of one space."""

from functools import lru_cache

import torch
from huggingface_hub import snapshot_download
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import normalize

from idiomgrid.spec.base import Checkpoint


class _OpenClip:
    def __init__(self, checkpoint: Checkpoint, device: torch.device | str) -> None:
        import open_clip

        # open_clip takes no revision, so it gets the pinned files as a folder, architecture and weights together.
        folder, revision = checkpoint.id, checkpoint.loading["revision"]
        if not checkpoint.is_local:
            needed = ["*.json", "*.txt", "*.model", "open_clip_model.safetensors"]
            folder = snapshot_download(checkpoint.id, revision=revision, allow_patterns=needed)
        model, self._prepare = open_clip.create_model_from_pretrained(f"local-dir:{folder}", device=str(device))
        self._model, self._device = model.eval(), device
        self._tokenizer = open_clip.get_tokenizer(f"local-dir:{folder}")

    @torch.no_grad()
    def pictures(self, pictures: list[Image]) -> Tensor:
        pixels = torch.stack([self._prepare(picture) for picture in pictures])
        return normalize(self._model.encode_image(pixels.to(self._device)))

    @torch.no_grad()
    def texts(self, texts: list[str]) -> Tensor:
        return normalize(self._model.encode_text(self._tokenizer(texts).to(self._device)))


class _TransformersClip:
    def __init__(self, checkpoint: Checkpoint, device: torch.device | str) -> None:
        from transformers import AutoModel, AutoProcessor

        self._model = AutoModel.from_pretrained(checkpoint.id, dtype=torch.float32, **checkpoint.loading)
        self._model.to(device).eval()
        self._processor = AutoProcessor.from_pretrained(checkpoint.id, **checkpoint.loading)

    @torch.no_grad()
    def pictures(self, pictures: list[Image]) -> Tensor:
        batch = self._processor(images=pictures, return_tensors="pt")
        return normalize(self._model.get_image_features(**batch.to(self._model.device)).pooler_output)

    @torch.no_grad()
    def texts(self, texts: list[str]) -> Tensor:
        # SigLIP pools its last position, so it must be padded as in training.
        length = self._model.config.text_config.max_position_embeddings
        batch = self._processor(
            text=texts, padding="max_length", truncation=True, max_length=length, return_tensors="pt"
        )
        return normalize(self._model.get_text_features(**batch.to(self._model.device)).pooler_output)


@lru_cache(maxsize=1)
def load_clip(checkpoint: Checkpoint, device: torch.device | str, library: str) -> _OpenClip | _TransformersClip:
    return (_OpenClip if library == "open_clip" else _TransformersClip)(checkpoint, device)
