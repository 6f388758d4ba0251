"""Small networks and examples that the tests of models share."""

import numpy as np
import torch
from PIL import Image

from idiomgrid.api.method import METHODS
from idiomgrid.builtin.hybrid_moe.settings import HybridMoe
from idiomgrid.models.hf.building import build_model
from idiomgrid.spec.benchmark import Benchmark
from idiomgrid.spec.generative import Pictures, SignalEncoders
from idiomgrid.spec.training import Lora
from tests.tiny import WIDTH

VISION_FAMILIES = ["smolvlm", "llava", "blip2", "paligemma", "gemma3", "qwen"]


def noise(width, height, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8))


ITEMS = [
    ("Explain: night owl", "up late", noise(40, 40, 1)),
    ("नौ दो?", "flee", noise(90, 36, 2)),
    ("Explain at length: a heart of gold", "kind\nsoul", None),
    ("งูๆ", "a bit", noise(33, 70, 3)),
]


def architecture(checkpoint, name, variant="hybrid_moe", precision="fp32", tiling=False, **hybrid_moe):
    settings = Benchmark(
        name="tiny",
        models=["unused"],
        variants=[variant],
        pictures=Pictures(tiling=tiling),
        precision=precision,
        lora=Lora(rank=8),
        hybrid_moe=HybridMoe(expert_width=8, **hybrid_moe),
        signal_encoders=SignalEncoders(text=checkpoint("bert"), image=checkpoint("vit")),
    )
    return METHODS[variant].architecture(checkpoint(name), settings)


def build(settings, keep_vision_tower=True, **options):
    """A network whose LoRA already has an effect, as after training."""
    torch.manual_seed(0)
    network = build_model(settings, keep_vision_tower=keep_vision_tower, **options)
    for name, parameter in network.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.02)
    return network


def examples(network, items=ITEMS):
    random = torch.Generator().manual_seed(0)
    made = []
    for prompt, answer, picture in items:
        signals = {"text_states": torch.randn(len(prompt), WIDTH, generator=random)}
        if picture:
            signals["picture_states"] = torch.randn(17, WIDTH, generator=random)
        made.append(network.prompter.example(prompt, answer, picture) | signals)
    return made


def loss_and_gradients(network, batch):
    network.train().zero_grad()
    loss = network(batch)
    loss.backward()
    network.eval()
    return loss.detach(), {name: p.grad.clone() for name, p in network.named_parameters() if p.grad is not None}
