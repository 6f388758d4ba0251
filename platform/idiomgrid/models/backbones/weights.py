"""Loads a backbone's weights, and runs its frozen vision tower."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, BitsAndBytesConfig, PreTrainedModel

from idiomgrid.errors import InputError
from idiomgrid.models.backbones.families import family_of
from idiomgrid.models.device import DTYPES, default_device
from idiomgrid.models.examples import PICTURE_KEYS, Example
from idiomgrid.models.resident import resident
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.training import Precision


@resident
def load_backbone(checkpoint: Checkpoint, precision: Precision) -> PreTrainedModel:
    """The whole model, frozen, on the CPU."""
    return _load(checkpoint, precision)


def load_quantized(checkpoint: Checkpoint, precision: Precision) -> PreTrainedModel:
    """With the decoder's linear layers in NF4. They are packed as they reach the device, so it is loaded there."""
    tower = family_of(AutoConfig.from_pretrained(checkpoint.id, **checkpoint.loading)).tower
    nf4 = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=DTYPES[precision],
        # Cached picture features are shared with the cells that are not quantised.
        llm_int8_skip_modules=[*tower, "lm_head"],
    )
    model = _load(checkpoint, precision, quantization_config=nf4, device_map={"": default_device()})
    for layer in model.modules():
        # On a CPU the first pass without gradients would repack a layer in a form that cannot be trained.
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False
    return model


def _load(checkpoint: Checkpoint, precision: Precision, **options: Any) -> PreTrainedModel:
    config = AutoConfig.from_pretrained(checkpoint.id, **checkpoint.loading)
    loader = family_of(config).loader
    # Gemma 2, the decoder of PaliGemma 2, caps its attention scores, which fused attention cannot do.
    capped = getattr(config.get_text_config(), "attn_logit_softcapping", None)
    model, report = loader.from_pretrained(
        checkpoint.id,
        dtype=DTYPES[precision],
        attn_implementation="eager" if capped else None,
        output_loading_info=True,
        **options,
        **checkpoint.loading,
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{checkpoint.id} lacks {len(missing)} of its model's weights, such as {missing[0]}")
    return model.requires_grad_(False)


def free(model: PreTrainedModel, paths: Iterable[str]) -> None:
    for path in paths:
        parent, _, name = path.rpartition(".")
        setattr(model.get_submodule(parent), name, None)


@torch.no_grad()
def picture_features(model: PreTrainedModel, example: Example) -> Tensor:
    """The decoder's inputs for the example's picture: [tokens, width]."""
    inputs = {key: example[key].to(model.device) for key in PICTURE_KEYS if key in example}
    inputs["pixel_values"] = inputs["pixel_values"].to(model.get_encoder("image").dtype)
    return torch.cat(list(model.get_image_features(**inputs, return_dict=True).pooler_output))


class PictureEncoder:
    """A backbone's vision tower and connector, without its decoder."""

    def __init__(self, checkpoint: Checkpoint, precision: Precision, device: torch.device) -> None:
        model = load_backbone(checkpoint, precision)
        family = family_of(model.config)
        if family.tower:
            free(model, [family.language_model] if family.language_model else [family.decoder(model), "lm_head"])
            model.to(device)
        self._model = model if family.tower else None

    def encode(self, example: Example) -> dict[str, Tensor]:
        """Features that depend on the picture alone. There are none for an example without one."""
        if "pixel_values" not in example:
            return {}
        return {"picture_features": picture_features(self._model, example).cpu()}
