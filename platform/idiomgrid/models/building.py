"""Builds a cell's model from its architecture."""

from functools import partial
from typing import cast

import torch
from torch import nn
from transformers import PreTrainedModel

from idiomgrid.errors import InputError
from idiomgrid.models.backbones.families import family_of
from idiomgrid.models.backbones.prompter import Prompter
from idiomgrid.models.backbones.weights import free, load_backbone, load_quantized
from idiomgrid.models.generative_model import GenerativeModel
from idiomgrid.models.lora import attach_lora
from idiomgrid.models.methods import METHODS, Backbone, GenerativeMethod
from idiomgrid.models.plain import PlainModel
from idiomgrid.spec.base import Settings
from idiomgrid.spec.generative import Architecture


def build_model(
    architecture: Architecture,
    *,
    keep_vision_tower: bool,
    activation_checkpointing: bool = False,
    sharded: bool = False,
) -> GenerativeModel:
    """In evaluation mode, and on the CPU unless it is quantised."""
    backbone = (load_quantized if architecture.quantization else load_backbone)(
        architecture.backbone, architecture.precision
    )
    family = family_of(backbone.config)
    language_model = backbone.get_submodule(family.language_model)
    embed = language_model.get_input_embeddings()
    sample = embed(
        torch.arange(0, embed.num_embeddings, 1 + embed.num_embeddings // 4096, device=embed.weight.device)
    ).double()
    soft_tokens = adapt(backbone, architecture, embedding_scale=float(sample.square().mean().sqrt()))
    if activation_checkpointing:
        # Only the reentrant kind finds frozen weights again once ZeRO-3 has sharded them.
        language_model.gradient_checkpointing_enable({"use_reentrant": sharded})
    if not keep_vision_tower:
        free(backbone, family.tower)
    prompter = Prompter(architecture.backbone, architecture.pictures, architecture.layout)
    method, options = _method_of(architecture)
    network_type = PlainModel if family.plain else GenerativeModel
    network = network_type(backbone, prompter, soft_tokens, partial(method.loss, options=options))
    network.has_own_layers = method.overrides("adapt")
    return network.eval()


def _method_of(architecture: Architecture) -> tuple[GenerativeMethod, Settings]:
    method = cast(GenerativeMethod, METHODS.named(architecture.variant))
    if METHODS.origin(method.name) != architecture.method_source:
        raise InputError(f"the code of the method {method.name} has changed since this cell was planned or trained")
    return method, method.Options.model_validate(architecture.options or {})


def adapt(model: PreTrainedModel, architecture: Architecture, embedding_scale: float) -> nn.Module | None:
    """Makes the trainable parts. LoRA draws its random values first, so they are the same in every variant."""
    method, options = _method_of(architecture)
    if architecture.lora:
        attach_lora(model, architecture.lora)
    decoder = model.get_submodule(family_of(model.config).decoder(model))
    layers = max((part for part in decoder.modules() if isinstance(part, nn.ModuleList)), key=len)
    backbone = Backbone(model, layers, model.get_input_embeddings().embedding_dim, embedding_scale, architecture)
    method.adapt(backbone, options)
    return method.soft_tokens(backbone, options)
