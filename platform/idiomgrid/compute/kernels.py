"""The fastest kernels for this GPU or processor."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

_LEAST_TOKENS_TO_FUSE = 384


def use_fastest_kernels() -> None:
    # torch prefers cuDNN's attention on an H100, which plans anew for each shape, and every batch of ours has its own.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if not torch.cuda.is_available():
        _use_onednn()


def _use_onednn() -> None:
    """On recent AMD processors, has oneDNN multiply this process's matrices, at twice the rate of MKL.

    Allowing bf16 is torch's only switch for that. oneDNN takes up the offer only on a processor with matrix tiles,
    so the products stay in full precision here. Should another version of it round them, nothing is changed.
    """
    cpu = torch.cpu.get_capabilities()
    may_round = cpu.get("amx_tile") or cpu.get("avx10_1")
    if may_round or not (cpu.get("avx512_bf16") and "AMD" in cpu.get("cpu_name", "")):
        return
    products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]  # set on the module at run time
    before, products.fp32_precision = products.fp32_precision, "bf16"
    if not _products_are_exact():
        products.fp32_precision = before
        return
    from transformers import AttentionInterface

    AttentionInterface.register("sdpa", _attention)


def _attention(
    module: torch.nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    """In fp32, since torch's bf16 attention goes through MKL, at half the rate."""
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    if not query.is_cpu:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    inputs = query.float(), key.float(), value.float()
    if options.get("position_bias") is not None:
        options["position_bias"] = options["position_bias"].float()
    # Fused attention cuts a short text into many tiny products, each of which oneDNN is slow to start.
    is_short = query.shape[-2] < _LEAST_TOKENS_TO_FUSE
    if attention_mask is not None and attention_mask.is_floating_point():
        attention_mask = attention_mask.float()
        has_only_a_mask = all(options.get(name) is None for name in ("position_bias", "softcap", "cache"))
        if is_short and has_only_a_mask and attention_mask.shape[1] == 1 and not options.get("dropout"):
            return _masked_attention(*inputs, attention_mask, options.get("scaling")).to(query.dtype), None
    with sdpa_kernel(SDPBackend.MATH) if is_short else nullcontext():
        return sdpa_attention_forward(module, *inputs, attention_mask, **options)[0].to(query.dtype), None


def _masked_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scaling: float | None) -> Tensor:
    """torch's own copies the keys for each head of a group, and searches the scores for rows that are all masked."""
    batch, heads, tokens, width = query.shape
    grouped = (query * (scaling or width**-0.5)).reshape(batch, key.shape[1], -1, width)
    scores = (grouped @ key.mT).view(batch, heads, tokens, -1).add_(mask)
    weights = scores.softmax(-1).view(*grouped.shape[:-1], -1)
    return (weights @ value).view(batch, heads, tokens, -1).transpose(1, 2).contiguous()


def _products_are_exact() -> bool:
    too_fine_for_bf16 = torch.full((256, 256), 1 + 2**-12)
    return torch.equal(too_fine_for_bf16 @ torch.eye(256), too_fine_for_bf16)
