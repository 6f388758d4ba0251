"""LoRA on the decoder's linear layers."""

import re

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners import lora
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from idiomgrid.models.backbones.families import family_of
from idiomgrid.spec.training import Lora


class _ScaledEarly(lora.Linear):
    """PEFT's layer, but scaling the narrow vector between A and B, which saves two passes over the wide output."""

    def forward(self, inputs: Tensor) -> Tensor:
        down, up = self.lora_A["default"], self.lora_B["default"]
        narrow = down(self.lora_dropout["default"](inputs.to(next(down.parameters()).dtype)))
        return (self.base_layer(inputs) + up(narrow * self.scaling["default"])).to(inputs.dtype)


def lora_config(model: PreTrainedModel, settings: Lora) -> LoraConfig:
    decoder = family_of(model.config).decoder(model)
    layers = model.get_submodule(decoder).named_modules()
    names = sorted({name.rpartition(".")[2] for name, layer in layers if isinstance(layer, nn.Linear | Conv1D)})
    # A pattern, not a list of names: the vision tower has layers of the same names.
    targets = rf"{re.escape(decoder)}\.(.*\.)?({'|'.join(names)})"
    return LoraConfig(r=settings.rank, lora_alpha=settings.alpha, lora_dropout=settings.dropout, target_modules=targets)


def attach_lora(model: PreTrainedModel, settings: Lora) -> None:
    config = lora_config(model, settings)
    config._register_custom_module({nn.Linear: _ScaledEarly})
    inject_adapter_in_model(config, model)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()


def merge_lora(model: PreTrainedModel) -> None:
    """Folds each adapter into its fp32 layer. In bf16 much of so small a change would be rounded away, so it stays."""
    for name, layer in list(model.named_modules()):
        if isinstance(layer, lora.LoraLayer) and layer.get_base_layer().weight.dtype == torch.float32:
            layer.merge()
            model.set_submodule(name, layer.get_base_layer())
