"""Refuses a vLLM judge that cannot fit its GPUs. Judges start last, so it would fail only after all the training."""

import re
from typing import Any

from idiomgrid.errors import InputError
from idiomgrid.models.folders import read_config
from idiomgrid.models.memory import GIB, RESERVE_GIB, Decoder, decoder_of, weights_gib
from idiomgrid.spec.judges import JUDGES, Judges, VllmJudge

USABLE_SHARE = 0.9
"""Of a card, which is what vLLM takes."""
_OWN_LAYOUT = re.compile(r"offload|memory.utilization|kv.cache|pipeline.parallel")


def serving_gib(decoder: Decoder, judge: VllmJudge) -> float:
    """On each GPU: the weights, and the keys and values of one text of full length, without which vLLM stops."""
    arguments, config = " ".join(judge.arguments), read_config(judge.model) or {}
    quantization = re.search(r"(?:--quantization|(?<!\S)-q)[= ](\S+)", arguments)
    method = quantization[1] if quantization else config.get("quantization_config", {}).get("quant_method")
    weights = weights_gib(decoder, "fp32" if re.search(r"dtype[= ]float32", arguments) else "bf16", method)
    if method == "fp8":
        weights = weights_gib(decoder, "bf16") - decoder.linear_parameters / GIB
    keys = decoder.layers * (decoder.query_width or decoder.width) * decoder.key_share * judge.max_model_len
    return (weights + 4 * keys / GIB) / judge.tensor_parallel + RESERVE_GIB


def check_fit(judges: Judges, card_gib: float) -> None:
    """A judge whose arguments lay out its memory themselves is trusted."""

    def room(judge: VllmJudge) -> float:
        return USABLE_SHARE * card_gib * min(judge.replica_gpus, 1)

    problems = []
    for role, judge in () if judges.url else judges.by_role.items():
        if not isinstance(judge, VllmJudge) or not judge.replica_gpus or _OWN_LAYOUT.search(" ".join(judge.arguments)):
            continue
        if not (decoder := decoder_of(judge.model)) or (needed := serving_gib(decoder, judge)) <= room(judge):
            continue
        tried: dict[str, list[Any]] = {"gpus": [1], "arguments": [[*judge.arguments, "--quantization=fp8"]]}
        remedies = []
        for name, values in (tried | {"tensor_parallel": [2, 4, 8]} if judge.gpus is None else tried).items():
            changed = [judge.model_copy(update={name: value}) for value in values]
            fitting = [getattr(each, name) for each in changed if serving_gib(decoder, each) <= room(each)]
            remedies += [f"judges.{role}.{name}={value}" for value in fitting[:1]]
        remedies += [f"judges.{role}.engine={name}" for name in JUDGES[role].engines if name != judge.engine]
        problems.append(
            f"the {role} judge, {judge.model.id}, needs about {needed:.0f} GiB on each GPU, and vLLM can use "
            f"{room(judge):.0f} of this one's {card_gib:.0f}. It would fit with {' or '.join(remedies)}. "
            "If the GPU is larger, say so with resources.gpu_memory_gib"
        )
    if problems:
        raise InputError(*problems)
