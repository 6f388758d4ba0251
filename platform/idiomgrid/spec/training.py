"""Settings of the training loop, and of the machines that run it."""

from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, ValidationError, model_validator

from idiomgrid.spec.base import UNHASHED, Settings

Precision = Literal["fp32", "bf16"]


class Lora(Settings):
    """Any other option of PEFT's `LoraConfig` may be given beside these."""

    model_config = ConfigDict(extra="allow")

    rank: int = Field(default=16, gt=0)
    """Of each adapter. By default every linear layer of the decoder gets one."""
    alpha: float = Field(default=32.0, gt=0)
    """An adapter's output is scaled by alpha over rank."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """On an adapter's input."""

    @model_validator(mode="before")
    @classmethod
    def _from_peft_names(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        ours = {"r": "rank", "lora_alpha": "alpha", "lora_dropout": "dropout"}
        for theirs in value.keys() & ours.keys():
            if ours[theirs] in value:
                raise ValueError(f"{theirs} and {ours[theirs]} are one setting; give {ours[theirs]} only")
        named = {ours.get(name, name): entry for name, entry in value.items()}
        # Only PEFT knows its options, and importing it loads torch; a slip in one of ours needs no asking.
        for name in named.keys() - cls.model_fields.keys():
            if get_close_matches(str(name), cls.model_fields, cutoff=0.75):
                raise ValidationError.from_exception_data(
                    "", [{"type": "extra_forbidden", "loc": (str(name),), "input": {}}]
                )
        return named


class Training(Settings):
    epochs: int = Field(default=3, gt=0)
    """Passes over the training rows."""
    learning_rate: float = Field(default=2e-4, gt=0)
    """AdamW's, at its peak."""
    batch_size: int = Field(default=32, gt=0)
    """Examples for each optimiser step, over all workers."""
    schedule: Literal["constant", "linear"] = "constant"
    """`linear` falls to zero."""
    warmup: float = Field(default=0.0, ge=0, lt=1)
    """The share of steps over which the learning rate rises."""
    weight_decay: float = Field(default=0.0, ge=0)
    """AdamW's."""
    max_grad_norm: float = Field(default=1.0, gt=0)
    """Gradients are clipped to this norm."""
    keep: Literal["last", "best"] = "last"
    """Which epoch's weights to keep; `best` goes by the validation loss, or by a ranker's mean reciprocal rank."""
    examples: int | None = Field(default=None, gt=0)
    """Train on only this many of the training rows. A smaller set lies within a larger one of the same seed."""
    micro_batch_size: Annotated[int, UNHASHED] = Field(default=4, gt=0)
    """Examples in one pass. Default: 4 on a CPU, and on a GPU as many as fit. It is halved if memory runs out."""
    activation_checkpointing: Annotated[bool, UNHASHED] = False
    """Computes activations again in the backward pass, to save memory. Default: on where the GPU needs it."""
    zero_stage: Annotated[Literal[2, 3], UNHASHED] = 2
    """3 also shards the frozen weights over the workers."""
    checkpoint_seconds: Annotated[float, UNHASHED] = Field(default=300.0, ge=0)
    """The time between two checkpoints."""


class Resources(Settings):
    """What one cell asks of the cluster. No part of this changes a result's address."""

    workers: int = Field(default=1, gt=0)
    """Processes that train one cell together."""
    gpus_per_worker: float | None = Field(default=None, ge=0, le=1)
    """A whole GPU, a share of one, or 0 for the CPU. Default: 1 where the cluster has GPUs."""
    gpu_memory_gib: float | None = Field(default=None, gt=0)
    """The memory of one GPU, for one that `plan` cannot see. Default: that of the smallest that it sees."""
    cpus_per_worker: int | None = Field(default=None, gt=0)
    """Default: a node's cores shared among its GPUs or, without GPUs, among the cell's workers."""
    spread: bool = False
    """Put each of a cell's workers on a node of its own."""
    retries: int = Field(default=2, ge=0)
    """How often a step is started again after losing a worker or a node."""
    wait_minutes: float = Field(default=30, gt=0)
    """How long a cell waits for nodes that were lost or have yet to join, before it fails."""
    wait_for_nodes: bool = False
    """For a cluster that scales up on demand: do not refuse a cell that its present nodes cannot hold."""
