"""Times Qwen2.5-VL's answers and its picture features, with the model already loaded."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from benchmarks.speed.gpu.checkpoints import config_of, qwen_vl, random_model
from benchmarks.speed.gpu.corpus import idioms
from benchmarks.speed.gpu.examples import cached, network_of, pictured_examples
from benchmarks.speed.gpu.workspace import QWEN, Workspace, now
from idiomgrid.builtin.hybrid_moe.settings import HybridMoe
from idiomgrid.builtin.hybrid_moe.soft_tokens import SoftTokens
from idiomgrid.compute.device import default_device
from idiomgrid.compute.out_of_memory import ShrinkingBatches
from idiomgrid.models.hf.backbones import PictureEncoder, Prompter
from idiomgrid.models.hf.decoding import Decoding
from idiomgrid.models.hf.feature_files import picture_writer
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Pictures

_SIGNAL_WIDTH, _VIT_TOKENS = 768, 197


def answers(workspace: Workspace) -> dict[str, Any]:
    """With LoRA and HybridMoE's soft tokens, after prompts of about 350 tokens and of unequal lengths."""
    count, new_tokens = workspace.sized(352, 4), workspace.sized(128, 4)
    backbone = random_model(config_of(QWEN, workspace))
    pictured = cached(backbone, pictured_examples(backbone.config, workspace.sized(16, 2)))
    signals = {"text_states": torch.randn(8, _SIGNAL_WIDTH), "picture_states": torch.randn(_VIT_TOKENS, _SIGNAL_WIDTH)}
    prompts = []
    for row in range(count):
        example = pictured[row % len(pictured)] | signals
        length = example["prompt_length"] + row % 11 - 5
        prompts.append(example | {"prompt_length": length, "soft_tokens_at": length - 1})
    widths = {"width": _SIGNAL_WIDTH, "picture_width": _SIGNAL_WIDTH}
    widths["decoder_width"] = backbone.config.text_config.hidden_size
    soft_tokens = SoftTokens(HybridMoe(), experts=True, ips=True, scale=0.02, **widths)
    network = network_of(backbone, soft_tokens).to(default_device()).eval()
    network.merge_lora()

    started = now()
    batches = ShrinkingBatches(count).map(partial(network.generate, decoding=Decoding(new_tokens)), prompts)
    tokens = sum(len(reply.split()) for replies in batches for reply in replies)
    seconds = now() - started
    if tokens != count * new_tokens:
        raise SystemExit(f"{tokens} tokens were generated, and not {count * new_tokens}")
    return {"answers_seconds": seconds}


def pictures(workspace: Workspace) -> dict[str, Any]:
    """From JPEG files to the files of the cache."""
    checkpoint = Checkpoint(id=str(qwen_vl(workspace)))
    files = sorted(idioms(workspace).parent.glob("*.jpg"))[: workspace.sized(512, 4)]
    writer = picture_writer(Prompter(checkpoint, Pictures()), PictureEncoder(checkpoint, "bf16", default_device()))
    with TemporaryDirectory(dir=workspace.folder) as folder:
        started = now()
        writer.write({Path(folder, file.stem): file for file in files})
        return {"pictures_per_second": len(files) / (now() - started)}
