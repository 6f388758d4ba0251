"""Which of a backbone's weights get LoRA by default: the decoder's linear layers, and its experts if it has any."""

import re
from typing import Any

import torch
from peft.tuners.lora import ParamWrapper
from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from idiomgrid.models.hf.backbones.families import family_of
from idiomgrid.models.hf.support import MAMBA_TYPES
from idiomgrid.spec.training import Lora

_READ_BY_MAMBA = ("out_proj", "dt_proj")


def linear_names(model: PreTrainedModel) -> list[str]:
    """The last parts of the paths of the linear layers that get LoRA, such as `q_proj`."""
    names, head = set(), model.get_output_embeddings()
    for part in family_of(model.config).adapted(model):
        for path, layer in model.get_submodule(part).named_modules():
            if isinstance(layer, nn.Linear | Conv1D) and layer is not head and not _steers(path, layer):
                steps = path.split(".")
                # A bare number would name a decoder layer too.
                names.add(".".join(steps[-2:]) if steps[-1].isdigit() else steps[-1])
    if model.config.get_text_config().model_type in MAMBA_TYPES:
        names -= set(_READ_BY_MAMBA)
    return sorted(names)


def _steers(path: str, layer: nn.Module) -> bool:
    """Routers choose among experts, and Gemma 3n's AltUp among copies of the state. Neither is a plain projection."""
    return "Router" in type(layer).__name__ or "altup" in path


def expert_options(model: PreTrainedModel, settings: Lora) -> dict[str, Any]:
    """PEFT's options for experts, whose weights are one tensor for all of a layer's: [experts, rows, columns].

    The rank is shared out among the experts, so that together they train about as many values as a dense layer would.
    """
    decoder = model.get_submodule(family_of(model.config).decoder(model))
    counts = {
        ".".join(path.split(".")[-2:]): len(weight)
        for path, weight in decoder.named_parameters()
        if weight.ndim == 3 and weight.is_floating_point() and "experts" in path
    }
    if not counts:
        return {}
    ranks = {re.escape(name): max(1, settings.rank // count) for name, count in counts.items()}
    return {
        "target_parameters": sorted(counts),
        "rank_pattern": ranks,
        "alpha_pattern": {name: settings.alpha * rank / settings.rank for name, rank in ranks.items()},
    }


@torch.no_grad()
def merge_experts(model: PreTrainedModel) -> None:
    """Adds LoRA to the experts' weights once. PEFT would do so in every pass, with the same rounding."""
    for path, module in list(model.named_modules()):
        if not isinstance(module, ParamWrapper) or path.endswith(".base_layer"):
            continue
        experts = module.get_base_layer()
        # One wrapper lies around another, for each of the experts' tensors.
        while isinstance(module, ParamWrapper):
            merged = module.get_param() + module.get_delta_weight("default")
            setattr(experts, module.parameter_name, nn.Parameter(merged, requires_grad=False))
            module = module.base_layer
        model.set_submodule(path, experts)
