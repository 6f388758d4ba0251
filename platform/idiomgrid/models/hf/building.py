"""Builds a cell's model from its architecture."""

from functools import partial
from pathlib import Path
from typing import cast

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import distributed, nn
from transformers import PreTrainedModel

from idiomgrid.api.method import METHODS, Backbone, GenerativeMethod
from idiomgrid.compute.device import default_device
from idiomgrid.errors import InputError
from idiomgrid.models.hf.adapters import SOFT_TOKENS_FILE
from idiomgrid.models.hf.backbones.families import family_of
from idiomgrid.models.hf.backbones.parts import decoder_layers
from idiomgrid.models.hf.backbones.prompter import Prompter
from idiomgrid.models.hf.backbones.weights import free, load_backbone, load_quantized
from idiomgrid.models.hf.checks import checked_shortcuts
from idiomgrid.models.hf.generative_model import GenerativeModel
from idiomgrid.models.hf.lora import attach_lora
from idiomgrid.models.hf.plain import PlainModel
from idiomgrid.models.hf.signals import signal_width
from idiomgrid.spec.base import Checkpoint, Settings
from idiomgrid.spec.generative import Architecture
from idiomgrid.store.artifacts import Store


def build_model(
    architecture: Architecture,
    *,
    keep_vision_tower: bool,
    activation_checkpointing: bool = False,
    sharded: bool = False,
    store: Store | None = None,
    device: torch.device | None = None,
) -> GenerativeModel:
    """A cell's network in evaluation mode, with the shortcuts that agree with the backbone's own forward pass.

    Args:
        keep_vision_tower: Without it, examples must bring the features of their pictures.
        sharded: ZeRO-3 will shard the weights, which may not fit on one GPU, so they stay on the CPU.
        store: Remembers which shortcuts agree, so that they are checked only once.
        device: Where the backbone goes. Default: this process's GPU, if any. What a method adds stays on the CPU.
    """
    backbone, prompter, shortcuts = _checked_backbone(architecture, store, torch.device("cpu") if sharded else device)
    if sharded and "batches" not in shortcuts and distributed.is_initialized() and distributed.get_world_size() > 1:
        # Workers would run different modules for their examples, and wait for each other's shards for ever.
        raise InputError(f"{architecture.backbone.id} takes no batches, which ZeRO-3 needs; set training.zero_stage=2")
    family = prompter.family
    language_model = backbone.get_submodule(family.language_model)
    embed = language_model.get_input_embeddings()
    sample = embed(
        torch.arange(0, embed.num_embeddings, 1 + embed.num_embeddings // 4096, device=embed.weight.device)
    ).double()
    soft_tokens = adapt(backbone, architecture, embedding_scale=float(sample.square().mean().sqrt()))
    if architecture.exported and soft_tokens is not None:
        soft_tokens.load_state_dict(load_file(_exported_file(architecture.backbone.itself, SOFT_TOKENS_FILE)))
    if activation_checkpointing:
        # Only the reentrant kind finds frozen weights again once ZeRO-3 has sharded them.
        language_model.gradient_checkpointing_enable({"use_reentrant": sharded})
    method, options = _method_of(architecture)
    network = _network_type(shortcuts)(
        backbone, prompter, soft_tokens, partial(method.loss, options=options), shortcuts
    )
    network.has_own_layers = method.overrides("adapt")
    if not (keep_vision_tower or network.takes_pixels):
        free(backbone, family.encoders)
    return network.eval()


def pretrained_network(architecture: Architecture) -> GenerativeModel:
    """The backbone as it is, without any method."""
    backbone, prompter, shortcuts = _checked_backbone(architecture, None, None)
    return _network_type(shortcuts)(backbone, prompter, shortcuts=shortcuts).eval()


def _checked_backbone(
    architecture: Architecture, store: Store | None, device: torch.device | None
) -> tuple[PreTrainedModel, Prompter, frozenset[str]]:
    prompter = Prompter(architecture.backbone, architecture.pictures, architecture.layout)
    if architecture.quantization:
        backbone = load_quantized(architecture.backbone, architecture.precision)
    else:
        # A new LoRA starts from merged weights.
        merges = architecture.precision == "fp32" or architecture.lora is not None
        backbone = load_backbone(architecture.backbone, architecture.precision, merges=merges)
        backbone = backbone if getattr(backbone, "is_quantized", False) else backbone.to(device or default_device())
    return backbone, prompter, checked_shortcuts(backbone, prompter, architecture, store)


def _exported_file(export: Checkpoint, name: str) -> Path:
    revision = export.loading["revision"]
    return Path(export.id, name) if export.is_local else Path(hf_hub_download(export.id, name, revision=revision))


def _network_type(shortcuts: frozenset[str]) -> type[GenerativeModel]:
    return GenerativeModel if "batches" in shortcuts else PlainModel


def _method_of(architecture: Architecture) -> tuple[GenerativeMethod, Settings]:
    method = cast(GenerativeMethod, METHODS.named(architecture.variant))
    if METHODS.origin(method.name) != architecture.method_source:
        raise InputError(f"the code of the method {method.name} has changed since this cell was planned or trained")
    return method, method.Options.model_validate(architecture.options or {})


def adapt(model: PreTrainedModel, architecture: Architecture, embedding_scale: float) -> nn.Module | None:
    """Makes the trainable parts. LoRA draws its random values first, so they are the same in every variant."""
    method, options = _method_of(architecture)
    if architecture.lora:
        attach_lora(model, architecture.lora, experts=bool(architecture.lora_on_experts))
    decoder = model.get_submodule(family_of(model.config).decoder(model))
    layers = decoder_layers(decoder)
    encoders = architecture.signal_encoders
    backbone = Backbone(
        model=model,
        layers=layers,
        width=model.get_input_embeddings().embedding_dim,
        embedding_scale=embedding_scale,
        architecture=architecture,
        text_width=signal_width(encoders.text) if encoders else None,
        picture_width=signal_width(encoders.image) if encoders else None,
    )
    method.adapt(backbone, options)
    return method.soft_tokens(backbone, options)
