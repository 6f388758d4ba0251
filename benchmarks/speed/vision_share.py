"""The vision tower's share of the floating-point operations in an uncached LoRA step, in the paper's models."""

import torch
from torch import nn
from transformers import AutoModelForImageTextToText

from benchmarks.speed.architectures import CONFIGS
from idiomgrid.models.hf.backbones.families import family_of

TEXT_TOKENS, ANSWER_TOKENS = 50, 25
# For one untiled picture of 512 × 512: the tower's patches, and the decoder's tokens.
PATCHES_AND_TOKENS = {
    "blip-2": (257, 32),
    "paligemma": (256, 256),
    "llava": (577, 576),
    "idefics3": (729, 81),
    "gemma3": (4096, 256),
    "qwen2_5_vl": (1296, 324),
}


def _layer_weights(module: nn.Module) -> int:
    """Those of the linear layers in the stack, which every token passes through."""
    stack = max((part for part in module.modules() if isinstance(part, nn.ModuleList)), key=len)
    return sum(layer.weight.numel() for layer in stack.modules() if isinstance(layer, nn.Linear))


def vision_share(name: str) -> float:
    """Counts linear layers and attention. Connectors and LoRA are small, and left out."""
    config = CONFIGS[name]()
    with torch.device("meta"):
        model = AutoModelForImageTextToText.from_config(config)
    family, vision, text = family_of(config), config.vision_config, config.text_config
    patches, picture_tokens = PATCHES_AND_TOKENS[config.model_type]
    if config.model_type == "qwen2_5_vl":
        whole = len(vision.fullatt_block_indexes)
        attended = whole * patches + (vision.depth - whole) * (vision.window_size // vision.patch_size) ** 2
    else:
        attended = vision.num_hidden_layers * patches
    tower = patches * (2 * _layer_weights(model.get_submodule(family.tower[0])) + 4 * attended * vision.hidden_size)
    # The decoder also runs backward, but its frozen weights need no gradient.
    tokens = picture_tokens + TEXT_TOKENS
    attention = 12 * text.num_hidden_layers * tokens * text.hidden_size
    decoder = tokens * (4 * _layer_weights(model.get_submodule(family.decoder(model))) + attention)
    return tower / (tower + decoder + 4 * ANSWER_TOKENS * text.vocab_size * text.hidden_size)


if __name__ == "__main__":
    for name in CONFIGS:
        share = vision_share(name)
        print(f"{name:32} {share:4.0%} of the work; caching it gains {1 / (1 - share):.2f} times")
