"""Finds the parts of a transformers model from the model itself: its decoder, its layers and its vision tower."""

import copy
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel


def skeleton(loader: Any, config: PreTrainedConfig) -> PreTrainedModel:
    """The model on the meta device: every module and shape, and no memory."""
    # A configuration has a class of the checkpoint's own only where the user has allowed its code to run.
    is_own_code = not type(config).__module__.startswith("transformers.")
    with torch.random.fork_rng(devices=[]), torch.device("meta"):
        return loader.from_config(copy.deepcopy(config), trust_remote_code=is_own_code)


def path_of(model: nn.Module, part: nn.Module) -> str:
    return next(name for name, module in model.named_modules() if module is part)


def decoder_path(model: PreTrainedModel) -> str:
    """The stack of decoder layers is the innermost pretrained model that holds the token embeddings."""
    path = path_of(model, model.get_input_embeddings())
    while path and not isinstance(model.get_submodule(path), PreTrainedModel):
        path = path.rpartition(".")[0]
    return path


def decoder_layers(decoder: nn.Module) -> nn.ModuleList:
    """Of the lists of modules in a decoder, the one that is made of the most modules."""
    lists = [module for module in decoder.modules() if isinstance(module, nn.ModuleList)]
    return max(lists, key=lambda layers: len(list(layers.modules())))


def beside_decoder(model: PreTrainedModel, decoder: str) -> tuple[str, ...]:
    """The paths of all that has weights and is neither the decoder nor its head: towers, projectors and the like."""
    head, found = model.get_output_embeddings(), []
    steps = decoder.split(".") if decoder else []
    for depth, step in enumerate(steps):
        parent = model.get_submodule(".".join(steps[:depth]))
        names = [name for name, _ in parent.named_parameters(recurse=False)]
        for name, child in parent.named_children():
            if name != step and child is not head and list(child.parameters()):
                names.append(name)
        found += [".".join([*steps[:depth], name]) for name in names]
    # The largest first, which is the vision encoder.
    sizes = {path: _size(model, path) for path in found}
    return tuple(sorted(found, key=lambda path: -sizes[path]))


def _size(model: nn.Module, path: str) -> int:
    return sum(weight.numel() for name, weight in model.named_parameters() if f"{name}.".startswith(f"{path}."))
