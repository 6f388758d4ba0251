"""Attention within all of a vision tower's windows in one kernel, on a GPU.

Towers such as Qwen2.5-VL's lay all patches of a batch in one row, cut into windows. Unless the `flash-attn` package
is installed, transformers loops over those in Python: 700 calls for one picture. torch has the same kernel built in.
"""

import inspect
import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from idiomgrid.models.hf.agreement import agrees

log = logging.getLogger(__name__)

# transformers hands over the windows' bounds to any implementation that has "flash" in its name.
IMPLEMENTATION = "idiomgrid_flash_windows"


def fuse_windows(model: nn.Module, encode_a_picture: Callable[[], Tensor]) -> None:
    """Gives the model's tower the fused kernel, if it has windows, and if a picture's features then stay the same."""
    configs = _windowed_configs(model)
    weight = next(model.parameters())
    if not configs or not weight.is_cuda or weight.dtype != torch.bfloat16:
        return
    expected = encode_a_picture()
    own = [config._attn_implementation for config in configs]
    try:
        for config in configs:
            config._attn_implementation = IMPLEMENTATION
        if agrees(encode_a_picture(), expected):
            return
        fault = "its features differ"
    except (RuntimeError, TypeError) as error:
        fault = repr(error)
    log.warning("the vision tower runs without fused attention: %s", fault)
    for config, implementation in zip(configs, own, strict=True):
        config._attn_implementation = implementation


def _windowed_configs(model: nn.Module) -> list[Any]:
    """The configurations of the attention modules that are told where each window begins."""
    found = {}
    for module in model.modules():
        is_attention = type(module).__name__.endswith("Attention") and hasattr(module, "config")
        if is_attention and "cu_seqlens" in inspect.signature(module.forward).parameters:
            found[id(module.config)] = module.config
    return list(found.values())


def _attention(
    layer: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    cu_seq_lens_q: Tensor,
    max_length_q: int,
    scaling: float,
    **_: Any,
) -> tuple[Tensor, None]:
    from torch.nn.attention.varlen import varlen_attn

    query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))
    bounds, longest = cu_seq_lens_q.to(query.device).int(), int(max_length_q)
    attended: Any = varlen_attn(query, key, value, bounds, bounds, longest, longest, scale=scaling)
    return attended[None], None


AttentionInterface.register(IMPLEMENTATION, _attention)
