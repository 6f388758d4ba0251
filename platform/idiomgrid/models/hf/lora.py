"""LoRA on the decoder's linear layers."""

import re
from dataclasses import fields
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners import lora
from torch import nn
from transformers import PreTrainedModel

from idiomgrid.errors import InputError, suggest
from idiomgrid.models.hf.backbones.families import family_of
from idiomgrid.models.hf.lora_layers import ScaledEarly
from idiomgrid.models.hf.lora_targets import expert_options, linear_names
from idiomgrid.models.hf.support import TARGET_OPTIONS
from idiomgrid.spec.training import Lora

_NEEDS_MORE = ("alora_invocation_tokens", "arrow_config", "megatron_config", "monteclora_config", "use_qalora")
_NEEDS_CALIBRATION = ("astra", "corda", "eva", "loftq", "lora_ga")


def peft_config(settings: Lora, **defaults: Any) -> LoraConfig:
    """Raises InputError for options that PEFT refuses, or that cannot work in our training loop."""
    options, known = settings.model_extra or {}, {field.name for field in fields(LoraConfig)} | {*Lora.model_fields}
    for name, value in options.items():
        if name not in known:
            raise InputError(f"lora.{name}: unknown setting; {suggest(name, known)}")
        if (name in _NEEDS_MORE and value) or (name == "init_lora_weights" and value in _NEEDS_CALIBRATION):
            raise InputError(
                f"lora.{name}: this needs a pass over data, a quantised model or a training loop of its own; write it "
                "as a method (docs/extending.md)"
            )
    try:
        return LoraConfig(
            r=settings.rank, lora_alpha=settings.alpha, lora_dropout=settings.dropout, **options | defaults
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"lora: {error}") from None


def _any_of(names: Any) -> str:
    return "|".join(map(re.escape, names))


def lora_config(model: PreTrainedModel, settings: Lora, *, experts: bool = False) -> LoraConfig:
    family, options, names = family_of(model.config), settings.model_extra or {}, linear_names(model)
    if not options.keys() & TARGET_OPTIONS:
        # A pattern, not a list of names: the vision tower has layers of the same names.
        parts = [f"{part}." if part else "" for part in family.adapted(model)]
        pattern = rf"({_any_of(parts)})(.*\.)?({_any_of(names)})"
        return peft_config(settings, target_modules=pattern, **(expert_options(model, settings) if experts else {}))
    theirs = options.get("exclude_modules") or []
    excluded = [theirs] if isinstance(theirs, str) else [rf"(.*\.)?{re.escape(name)}" for name in theirs]
    excluded += [rf"{re.escape(part)}(\..*)?" for part in family.tower]
    spared = "|".join(f"({part})" for part in excluded) or None
    return peft_config(settings, target_modules=options.get("target_modules", names), exclude_modules=spared)


def attach_lora(model: PreTrainedModel, settings: Lora, *, experts: bool = False) -> None:
    config = lora_config(model, settings, experts=experts)
    try:
        inject_adapter_in_model(config, model)
    except ValueError as error:
        raise InputError(f"lora: {error}") from None
    for layer in model.modules():
        # DoRA and its kin have a forward pass of their own, and B's bias is scaled too.
        ordinary = type(layer) is lora.Linear and not layer.lora_variant and not config.lora_bias
        if ordinary and isinstance(layer.base_layer, nn.Linear):
            layer.__class__ = ScaledEarly
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()


def merge_lora(model: PreTrainedModel) -> None:
    """Folds each adapter into its fp32 layer.

    In bf16 much of so small a change would be rounded away, so there it stays apart, in bf16 as it was trained.
    """
    for name, layer in list(model.named_modules()):
        if isinstance(layer, lora.LoraLayer) and model.dtype != torch.float32:
            for matrices in (layer.lora_A, layer.lora_B):
                matrices.to(model.dtype)
        if not isinstance(layer, lora.Linear) or layer.lora_bias["default"]:
            continue
        base = layer.get_base_layer()
        if base.weight.dtype == torch.float32:
            # A copy, since the weight may be tied to the embeddings, or shared with the next step's model.
            base.weight = nn.Parameter(base.weight.detach().clone(), requires_grad=False)
            layer.merge()
            model.set_submodule(name, base)
