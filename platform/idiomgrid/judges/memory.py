"""Refuses a vLLM judge that cannot fit its GPUs. Judges start last, so it would fail only after all the training."""

import re
from dataclasses import replace
from typing import Any

from idiomgrid.errors import InputError
from idiomgrid.models.memory import GIB, weights_gib
from idiomgrid.models.sizes import NF4_BYTES, ModelSize, size_of
from idiomgrid.spec.judges import JUDGES, Judges, VllmJudge

USABLE_SHARE = 0.9
"""Of a card, which is what vLLM takes."""
RESERVE_GIB = 2
"""For CUDA's context, and for what vLLM computes in a pass."""
_OWN_LAYOUT = re.compile(r"offload|memory.utilization|kv.cache|pipeline.parallel")


def serving_gib(size: ModelSize, judge: VllmJudge) -> float:
    """On each GPU: the weights, and the keys and values of one text of full length, without which vLLM stops."""
    arguments = " ".join(judge.arguments)
    quantization = re.search(r"(?:--quantization|(?<!\S)-q)[= ](\S+)", arguments)
    if quantization and size.linear_bytes is None:
        packed = 1.0 if quantization[1] == "fp8" else NF4_BYTES
        size = replace(size, linear_bytes=packed, expert_bytes=packed)
    weights = weights_gib(size, "fp32" if re.search(r"dtype[= ]float32", arguments) else "bf16")
    return (weights + 2 * size.cache * judge.max_model_len / GIB) / judge.tensor_parallel + RESERVE_GIB


def check_fit(judges: Judges, card_gib: float) -> None:
    """A judge whose arguments lay out its memory themselves is trusted."""

    def room(judge: VllmJudge) -> float:
        return USABLE_SHARE * card_gib * min(judge.replica_gpus, 1)

    problems = []
    for role, judge in () if judges.url else judges.by_role.items():
        if not isinstance(judge, VllmJudge) or not judge.replica_gpus or _OWN_LAYOUT.search(" ".join(judge.arguments)):
            continue
        size = size_of(judge.model)
        needed = serving_gib(size, judge) if size else 0
        if size is None or needed <= room(judge):
            continue
        tried: dict[str, list[Any]] = {"gpus": [1], "arguments": [[*judge.arguments, "--quantization=fp8"]]}
        remedies = []
        for name, values in (tried | {"tensor_parallel": [2, 4, 8]} if judge.gpus is None else tried).items():
            changed = [judge.model_copy(update={name: value}) for value in values]
            fitting = [getattr(each, name) for each in changed if serving_gib(size, each) <= room(each)]
            remedies += [f"judges.{role}.{name}={value}" for value in fitting[:1]]
        remedies += [f"judges.{role}.engine={name}" for name in JUDGES[role].engines if name != judge.engine]
        problems.append(
            f"the {role} judge, {judge.model.id}, needs about {needed:.0f} GiB on each GPU, and vLLM can use "
            f"{room(judge):.0f} of this one's {card_gib:.0f}. It would fit with {' or '.join(remedies)}. "
            "If the GPU is larger, say so with resources.gpu_memory_gib"
        )
    if problems:
        raise InputError(*problems)
