"""The frozen text and picture encoders whose token states feed HybridMoE."""

from functools import cached_property
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor
from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoTokenizer, PreTrainedModel

from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import SignalEncoders


def signal_width(checkpoint: Checkpoint) -> int:
    return AutoConfig.from_pretrained(checkpoint.id, **checkpoint.loading).hidden_size


class SignalEncoder:
    """Each of the two models is loaded when it is first needed."""

    def __init__(self, encoders: SignalEncoders, device: torch.device) -> None:
        self._encoders, self._device = encoders, device

    def text(self, text: str) -> dict[str, Tensor]:
        tokenizer, model = self._text
        limit = min(tokenizer.model_max_length, model.config.max_position_embeddings)
        inputs = tokenizer(text, truncation=True, max_length=limit, return_tensors="pt")
        return {"text_states": self._states(model, inputs)}

    def picture(self, picture: Image) -> dict[str, Tensor]:
        processor, model = self._picture
        return {"picture_states": self._states(model, processor(picture.convert("RGB"), return_tensors="pt"))}

    @torch.no_grad()
    def _states(self, model: PreTrainedModel, inputs: Any) -> Tensor:
        return model(**inputs.to(self._device)).last_hidden_state[0].cpu().contiguous()

    @cached_property
    def _text(self) -> tuple[Any, PreTrainedModel]:
        return self._load(self._encoders.text, AutoTokenizer)

    @cached_property
    def _picture(self) -> tuple[Any, PreTrainedModel]:
        return self._load(self._encoders.image, AutoImageProcessor)

    def _load(self, checkpoint: Checkpoint, reader: Any) -> tuple[Any, PreTrainedModel]:
        model = AutoModel.from_pretrained(checkpoint.id, dtype=torch.float32, **checkpoint.loading)
        return reader.from_pretrained(checkpoint.id, **checkpoint.loading), model.to(self._device)
