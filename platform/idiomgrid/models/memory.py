"""An estimate of the GPU memory that a model takes, from its size and its examples' lengths."""

from dataclasses import dataclass

from idiomgrid.models.sizes import NF4_BYTES, ModelSize
from idiomgrid.spec.training import Precision, Training

GIB = 2**30
_CONTEXT_GIB = 0.75
"""What CUDA itself takes."""
_SLACK = 1.05
"""The allocator holds more than it has handed out."""
_BYTES: dict[Precision, int] = {"bf16": 2, "fp32": 4}
_SOFT_TOKEN_PARAMETERS = 35e6
_BYTES_FOR_A_LOGIT = 12
"""In fp32: the logit, its log-probability and its gradient."""


@dataclass(frozen=True)
class Lengths:
    """In tokens, of a long example."""

    whole: int
    answer: int


@dataclass(frozen=True)
class Trained:
    """What a method trains."""

    rank: int = 16
    experts: bool = False
    soft_tokens: bool = False


def weights_gib(size: ModelSize, precision: Precision, quantization: str | None = None) -> float:
    """Of the decoder. nf4 packs linear layers only, so it leaves the experts of a mixture as they are."""
    plain = _BYTES[precision]
    linear = size.linear_bytes or (NF4_BYTES if quantization else plain)
    return (linear * size.linear + (size.expert_bytes or plain) * size.experts + plain * size.other) / GIB


def predicting_gib(size: ModelSize, precision: Precision, quantization: str | None) -> float:
    """The least that answering needs: its batches are made to fit. The tower is there while shortcuts are checked."""
    return _with_reserve(weights_gib(size, precision, quantization) + _BYTES[precision] * size.tower / GIB)


def training_gib(
    size: ModelSize,
    precision: Precision,
    quantization: str | None,
    training: Training,
    lengths: Lengths,
    trained: Trained,
    workers: int = 1,
) -> float:
    """For each worker."""
    plain = _BYTES[precision]
    weights = weights_gib(size, precision, quantization) / (workers if training.zero_stage == 3 else 1)
    parameters = trained.rank * size.lora + trained.soft_tokens * _SOFT_TOKEN_PARAMETERS
    # Each worker has the weights and their summed gradients; the master copy and Adam's moments are shared out.
    optimiser = parameters * (plain + 4 + 16 / workers)
    if training.activation_checkpointing:
        live_layers, kept = 1, size.layers * size.width + size.activations / size.layers
    else:
        live_layers, kept = size.layers, size.activations
    example = plain * lengths.whole * kept + _BYTES_FOR_A_LOGIT * lengths.answer * size.vocabulary
    # PEFT adds LoRA to a copy of a layer's experts, which is kept for the backward pass and there gets a gradient.
    copies = trained.experts * plain * size.experts * (live_layers + 1) / size.layers
    return _with_reserve(weights + (optimiser + copies + training.micro_batch_size * example) / GIB)


def _with_reserve(gib: float) -> float:
    return _SLACK * gib + _CONTEXT_GIB
