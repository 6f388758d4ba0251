"""The frozen text and picture encoders whose token states a method with `signals` reads."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor
from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoTokenizer, PreTrainedModel

from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import SignalEncoders


def signal_width(checkpoint: Checkpoint) -> int:
    """The width of this encoder's token states."""
    return AutoConfig.from_pretrained(checkpoint.id, **checkpoint.loading).hidden_size


class SignalEncoder:
    """Each of the two models is loaded when it is first needed."""

    def __init__(self, encoders: SignalEncoders, device: torch.device) -> None:
        self._encoders, self._device = encoders, device

    def text(self, text: str) -> dict[str, Tensor]:
        return self.texts([text])[0]

    def picture(self, picture: Image) -> dict[str, Tensor]:
        return self.pictures([self.pixels(picture)])[0]

    @torch.no_grad()
    def texts(self, texts: Sequence[str]) -> list[dict[str, Tensor]]:
        """Each text's `text_states`, from one pass."""
        tokenizer, model = self._text
        limit = min(tokenizer.model_max_length, model.config.max_position_embeddings)
        inputs = tokenizer(list(texts), truncation=True, max_length=limit, padding=len(texts) > 1, return_tensors="pt")
        is_token = inputs["attention_mask"].bool()
        states = model(**inputs.to(self._device)).last_hidden_state.cpu()
        return [{"text_states": row[kept]} for row, kept in zip(states, is_token, strict=True)]

    def pixels(self, picture: Image) -> Tensor:
        """What `pictures` takes of a picture. This needs no GPU, and may run in any thread."""
        return self._processor(picture.convert("RGB"), return_tensors="pt")["pixel_values"]

    @torch.no_grad()
    def pictures(self, pixels: Sequence[Tensor]) -> list[dict[str, Tensor]]:
        """Each picture's `picture_states`, from one pass."""
        states = self._picture_model(torch.cat(list(pixels)).to(self._device)).last_hidden_state.cpu()
        return [{"picture_states": row.contiguous()} for row in states]

    @cached_property
    def _text(self) -> tuple[Any, PreTrainedModel]:
        checkpoint = self._encoders.text
        return AutoTokenizer.from_pretrained(checkpoint.id, **checkpoint.loading), self._load(checkpoint)

    @cached_property
    def _processor(self) -> Any:
        return AutoImageProcessor.from_pretrained(self._encoders.image.id, **self._encoders.image.loading)

    @cached_property
    def _picture_model(self) -> PreTrainedModel:
        return self._load(self._encoders.image)

    def _load(self, checkpoint: Checkpoint) -> PreTrainedModel:
        return AutoModel.from_pretrained(checkpoint.id, dtype=torch.float32, **checkpoint.loading).to(self._device)
