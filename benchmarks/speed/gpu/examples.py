"""Pictured examples of random tokens for any of the six families, and a network that takes them."""

import math
from types import SimpleNamespace
from typing import Any

import torch
from transformers import PreTrainedConfig, PreTrainedModel

from benchmarks.speed.gpu.workspace import Workspace
from benchmarks.speed.vision_share import ANSWER_TOKENS, PATCHES_AND_TOKENS, TEXT_TOKENS
from idiomgrid.models.hf.backbones.pictures import picture_features
from idiomgrid.models.hf.checks import SHORTCUTS
from idiomgrid.models.hf.examples import Example, with_features
from idiomgrid.models.hf.generative_model import GenerativeModel
from idiomgrid.models.hf.lora import attach_lora
from idiomgrid.spec.training import Lora, Training


def training_settings(workspace: Workspace) -> Training:
    return Training(batch_size=2, learning_rate=1e-2) if workspace.small else Training()


def pictured_examples(config: PreTrainedConfig, count: int) -> list[Example]:
    """The same ones every time. All are equally long, so that a peer which pads loses nothing by it."""
    draw = torch.Generator().manual_seed(0)
    picture = torch.full((PATCHES_AND_TOKENS[config.model_type][1],), config.image_token_id)
    examples = []
    for _ in range(count):
        ids = torch.cat([picture, torch.randint(10, 300, (TEXT_TOKENS,), generator=draw)])
        prompt_length = torch.tensor(len(ids) - ANSWER_TOKENS)
        tokens = {"input_ids": ids, "prompt_length": prompt_length, "soft_tokens_at": prompt_length - 1}
        examples.append(tokens | _pixels(config, draw))
    return examples


def _pixels(config: PreTrainedConfig, draw: torch.Generator) -> Example:
    """As the family's processor would give a picture of 512 × 512."""
    vision = config.vision_config
    if config.model_type == "qwen2_5_vl":
        values = 3 * vision.temporal_patch_size * vision.patch_size**2
        patches = torch.randn(36 * 36, values, generator=draw)
        return {"pixel_values": patches, "image_grid_thw": torch.tensor([[1, 36, 36]])}
    tiles = (1, 1) if config.model_type == "idefics3" else (1,)
    return {"pixel_values": torch.randn(*tiles, 3, vision.image_size, vision.image_size, generator=draw)}


def cached(backbone: PreTrainedModel, examples: list[Example]) -> list[Example]:
    """With features in main memory in place of their pixels, as a step reads them from the store."""
    return [with_features(one, {"picture_features": picture_features(backbone, one).cpu()}) for one in examples]


def network_of(backbone: PreTrainedModel, soft_tokens: Any = None) -> GenerativeModel:
    """With the default LoRA and every shortcut. It never stops, and writes the numbers of its tokens."""
    attach_lora(backbone, Lora())
    prompter: Any = SimpleNamespace(
        picture_token=backbone.config.image_token_id,
        context=math.inf,
        stop_token=-1,
        tokenizer=SimpleNamespace(eos_token_id=None),
        control_tokens={},
        decode=lambda ids: " ".join(map(str, ids)),
        answer_in=lambda ids, opened: " ".join(map(str, ids)),
    )
    return GenerativeModel(backbone, prompter, soft_tokens, shortcuts=frozenset(SHORTCUTS))
