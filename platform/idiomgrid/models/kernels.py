"""The fastest kernels for this GPU or processor."""

from contextlib import nullcontext
from typing import Any

import torch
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
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    def attention(module: torch.nn.Module, query: torch.Tensor, *arguments: Any, **options: Any) -> Any:
        # Fused attention cuts a short text into many tiny products, each of which oneDNN is slow to start.
        short = query.is_cpu and query.shape[-2] < _LEAST_TOKENS_TO_FUSE
        with sdpa_kernel(SDPBackend.MATH) if short else nullcontext():
            return sdpa_attention_forward(module, query, *arguments, **options)

    AttentionInterface.register("sdpa", attention)


def _products_are_exact() -> bool:
    too_fine_for_bf16 = torch.full((256, 256), 1 + 2**-12)
    return torch.equal(too_fine_for_bf16 @ torch.eye(256), too_fine_for_bf16)
