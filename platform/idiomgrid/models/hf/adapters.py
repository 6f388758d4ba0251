"""A cell's LoRA as the folder that PEFT and vLLM load."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from peft import LoraConfig
from safetensors.torch import load_file, save
from torch import Tensor

from idiomgrid.errors import InputError
from idiomgrid.models.hf.lora import peft_config
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Architecture

ADAPTER_FILE, PEFT_PREFIX = "adapter_model.safetensors", "base_model.model."
SOFT_TOKENS_FILE = "hybrid_moe.safetensors"
"""Of any method. Folders that users have exported hold it under this name."""
_LOW_RANK = re.compile(r"backbone\.(?P<layer>.+)\.(?P<matrix>lora_[AB])\.default\.weight")


def save_tensors(tensors: Mapping[str, Tensor], file: Path) -> None:
    """The library's own `save_file` leaves a file that only its owner can read."""
    file.write_bytes(save(dict(tensors), {"format": "pt"}))


def write_adapter(adapter: Mapping[str, Tensor], config: LoraConfig, backbone: Checkpoint, folder: Path) -> None:
    revision = None if backbone.is_local else backbone.revision
    replace(config, inference_mode=True, base_model_name_or_path=backbone.id, revision=revision).save_pretrained(folder)
    save_tensors({PEFT_PREFIX + name: weight for name, weight in adapter.items()}, folder / ADAPTER_FILE)


def write_peft_adapter(weights: Path, architecture: Architecture, folder: Path) -> None:
    """From a train step's folder, without loading the backbone."""
    adapter, layers = {}, set()
    for name, weight in load_file(weights / "weights.safetensors").items():
        match = _LOW_RANK.fullmatch(name)
        if not match:
            raise InputError(f"the cell has trained {name}, which is no part of a plain LoRA adapter")
        adapter[f"{match['layer']}.{match['matrix']}.weight"] = weight
        layers.add(match["layer"].rpartition(".")[2])
    assert architecture.lora
    config = peft_config(architecture.lora, target_modules=sorted(layers), task_type="CAUSAL_LM")
    write_adapter(adapter, config, architecture.backbone, folder)
