"""A model's size, from the shapes of its weights. Importing this does not import torch."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError, safe_open

from idiomgrid.errors import InputError
from idiomgrid.models.checkpoints import saved_quantization
from idiomgrid.models.folders import local_folder, read_config
from idiomgrid.models.hf.inspection import inspected
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.shipped import SHIPPED

Shapes = Mapping[str, Sequence[int]]
"""Of each weight, by its name."""

SIZES_FILE = SHIPPED / "model_sizes.json"
NF4_BYTES = 0.52
"""For each weight, with its share of the scales."""
_TOWER = re.compile(r"visual|vision|image|audio|connector|projector|qformer|query_tokens|language_projection")
_LAYER = re.compile(r".*?\.\d+\.")
_EXPERT = re.compile(r"\.experts\.")
_KEYS_OR_VALUES = re.compile(r"\.(k|v|kv_a)(_proj\w*)?\.weight")
_QUERIES_KEYS_AND_VALUES = re.compile(r"qkv|c_attn|query_key_value")
# Fitted to the peaks of six families on an H100 (docs/models.md).
_KEPT_FOR_A_NORM = 3
"""Times its width, since it works in fp32."""


@dataclass(frozen=True)
class ModelSize:
    """Counts of values. Only `tower` is of the vision tower, which training and predicting do not hold."""

    linear: int
    """The weights of the decoder's linear layers, which are what nf4 packs."""
    experts: int
    other: int
    """Embeddings, the head, norms and biases."""
    tower: int
    layers: int
    width: int
    vocabulary: int
    activations: int
    """What all layers together keep of one token, for the backward pass."""
    lora: int
    """What LoRA trains for each unit of its rank."""
    cache: int
    """The keys and values of one token, over all layers."""
    linear_bytes: float | None = None
    """For each weight, in a checkpoint that was saved in fewer bits."""
    expert_bytes: float | None = None
    picture_tokens: int | None = 0
    """Known only for the models that the shipped benchmarks name. None where a picture's area decides."""

    @classmethod
    def of(cls, shapes: Shapes, active_experts: int = 2) -> Self:
        """The names may be those of a checkpoint's files, or those of the model's modules."""
        counts = dict.fromkeys(("linear", "experts", "other", "tower", "activations", "lora", "cache"), 0)
        layers, tables = set(), []
        for name, shape in shapes.items():
            layer = _LAYER.match(name)
            if _TOWER.search(name):
                counts["tower"] += math.prod(shape)
            elif layer is None:
                counts["other"] += math.prod(shape)
                tables += [shape] if len(shape) == 2 else []
            elif _EXPERT.search(name):
                counts["experts"] += math.prod(shape)
                # A file may hold each expert's matrices apart. Those of the first then stand for all.
                if len(shape) == 3 or (len(shape) == 2 and ".experts.0." in name):
                    counts["activations"] += active_experts * sum(shape[-2:])
                    counts["lora"] += sum(shape[-2:])
            elif len(shape) == 2 and "norm" not in name:
                layers.add(layer[0])
                counts["linear"] += math.prod(shape)
                counts["activations"] += sum(shape)
                counts["lora"] += sum(shape)
                counts["cache"] += _cached_values(name, shape)
            else:
                counts["other"] += math.prod(shape)
                counts["activations"] += _KEPT_FOR_A_NORM * shape[0] if re.search(r"(norm|ln)\w*\.weight", name) else 0
        vocabulary = max((shape[0] for shape in tables), default=0)
        width = min((shape[1] for shape in tables if shape[0] == vocabulary), default=0)
        return cls(**counts, layers=max(1, len(layers)), width=width, vocabulary=vocabulary)


def _cached_values(name: str, shape: Sequence[int]) -> int:
    if _QUERIES_KEYS_AND_VALUES.search(name):
        return max(shape) - min(shape)
    return shape[0] if _KEYS_OR_VALUES.search(name) else 0


def size_of(checkpoint: Checkpoint) -> ModelSize | None:
    """From its weights' headers if they are on this machine, or else built on the meta device from its configuration.

    None for a model of which this machine has nothing, unless it is one that the shipped benchmarks name.
    """
    folder = local_folder(checkpoint)
    if folder is None:
        return shipped_sizes().get(checkpoint.root.id)
    quantization = saved_quantization(checkpoint)
    # Packed weights do not have the shapes of their layers.
    shapes = None if quantization else _stored_shapes(folder)
    try:
        shapes = shapes or inspected("shapes", folder, trust_remote_code=checkpoint.trust_remote_code)
    except InputError:  # Such as an encoder, or a model that only vLLM knows.
        return None
    if not shapes:
        return None
    whole = read_config(checkpoint) or {}
    size = ModelSize.of(shapes, (whole.get("text_config") or whole).get("num_experts_per_tok") or 2)
    return _as_saved(size, quantization) if quantization else size


@cache
def shipped_sizes() -> dict[str, ModelSize]:
    """Of the models that the shipped benchmarks name, as built on the meta device. Several of them are gated."""
    listed = json.loads(SIZES_FILE.read_bytes())
    return {name: ModelSize(**fields) for name, fields in listed.items()}


def _stored_shapes(folder: Path) -> Shapes | None:
    """None unless all the weights are here, as safetensors."""
    index = folder / "model.safetensors.index.json"
    shapes: dict[str, Sequence[int]] = {}
    try:
        names = set(json.loads(index.read_bytes())["weight_map"].values()) if index.is_file() else {"model.safetensors"}
        for name in names:
            with safe_open(folder / name, "np") as file:
                shapes |= {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118
    except (OSError, ValueError, KeyError, SafetensorError):
        return None
    return shapes


def _as_saved(size: ModelSize, quantization: Mapping[str, Any]) -> ModelSize:
    method = quantization.get("quant_method")
    if method == "mxfp4":
        return replace(size, expert_bytes=NF4_BYTES)
    if method == "bitsandbytes":  # It packs linear layers only.
        return replace(size, linear_bytes=1.0 if quantization.get("load_in_8bit") else NF4_BYTES)
    groups = (quantization.get("config_groups") or {}).values()
    grouped_bits = max(((group.get("weights") or {}).get("num_bits", 0) for group in groups), default=0)
    bits = quantization.get("bits") or grouped_bits or (4 if method in ("awq", "gptq") else 8)
    return replace(size, linear_bytes=NF4_BYTES * bits / 4, expert_bytes=NF4_BYTES * bits / 4)
