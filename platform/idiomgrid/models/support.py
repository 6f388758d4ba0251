"""Refuses a model that cannot run, before anything does. Torch is loaded only where the answer is in doubt."""

import json
from pathlib import Path
from typing import cast

from idiomgrid.errors import InputError
from idiomgrid.models.folders import local_folder
from idiomgrid.models.methods import METHODS, GenerativeMethod
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.benchmark import Benchmark
from idiomgrid.spec.generative import Architecture

VISION_TYPES = ("blip-2", "gemma3", "idefics3", "llava", "paligemma", "qwen2_5_vl")
_SWITCHES = ("use_dora", "use_rslora")


def _is_plain(checkpoint: Checkpoint, folder: Path) -> bool:
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{checkpoint.id}: its config.json cannot be read: {error}") from None
    encoder_decoder = any(part.get("is_encoder_decoder") for part in (config, config.get("text_config") or {}))
    classes = "".join(config.get("architectures") or ())
    causal = classes.endswith(("ForCausalLM", "LMHeadModel")) and "vision_config" not in config
    if not encoder_decoder and (causal or config.get("model_type") in VISION_TYPES):
        return False
    if classes == "T5ForConditionalGeneration":
        return True
    if checkpoint.trust_remote_code:
        return encoder_decoder or "vision_config" in config

    from transformers import AutoConfig

    from idiomgrid.models.backbones.families import family_of

    try:
        loaded = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except ValueError as error:
        raise InputError(f"{checkpoint.id}: {' '.join(str(error).split())}") from None
    loaded.name_or_path = checkpoint.id
    return family_of(loaded).plain


def check_support(architecture: Architecture, settings: Benchmark) -> None:
    options = (architecture.lora.model_extra or {}) if architecture.lora else {}
    if architecture.lora and not all(name in _SWITCHES and isinstance(on, bool) for name, on in options.items()):
        from idiomgrid.models.lora import peft_config

        peft_config(architecture.lora, target_modules=options.get("target_modules", ["any"]))
    backbone, method = architecture.backbone, cast(GenerativeMethod, METHODS[architecture.variant])
    folder = local_folder(backbone)
    if folder is None or not _is_plain(backbone, folder):
        return
    if method.has_soft_tokens:
        raise InputError(
            f"{backbone.id} cannot take {method.name}: soft tokens need a causal language model, or one of type "
            f"{', '.join(VISION_TYPES)}. Leave that variant out of this model's `variants:`"
        )
    if method.trains and settings.training.zero_stage == 3 and settings.resources.workers > 1:
        raise InputError(f"{backbone.id} is of no family that ZeRO-3 is known to train; set training.zero_stage=2")
