"""Loads a backbone's weights."""

from collections.abc import Iterable
from typing import Any

from transformers import AutoConfig, BitsAndBytesConfig, PreTrainedModel

from idiomgrid.errors import InputError
from idiomgrid.models.backbones.families import family_of
from idiomgrid.models.device import DTYPES, default_device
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
