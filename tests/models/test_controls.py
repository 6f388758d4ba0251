"""Positive controls of HybridMoE: tasks on which we know what each of its parts must do."""

import json

import pytest
import torch
from PIL import Image, ImageDraw
from torch import nn
from torch.nn.functional import cross_entropy

from idiomgrid.builtin.hybrid_moe.settings import HybridMoe
from idiomgrid.builtin.hybrid_moe.soft_tokens import SoftTokens
from idiomgrid.engine.scoring.stored import read_summary
from idiomgrid.store.artifacts import Store
from tests import grids, tiny

WIDTH = 16


@pytest.mark.slow
def test_a_text_only_backbone_gets_the_picture_through_the_soft_tokens_alone(tmp_path):
    rows = ["id,context,image,option1,option2,answer,split"]
    for row in range(96):
        picture, colour = Image.new("RGB", (32, 32), "white"), ("red", "blue")[row % 2]
        left, top = row // 2 % 8, row // 16
        ImageDraw.Draw(picture).ellipse((left, top, left + 24, top + 24), colour)
        picture.save(tmp_path / f"{row}.png")
        rows.append(f"{row},Which colour?,{row}.png,red,blue,{colour},{'test' if row % 6 < 2 else 'train'}")
    (tmp_path / "discs.csv").write_text("\n".join(rows))
    shuffled = {"name": "shuffled", "base": "hybrid_moe", "set": {"evaluation.shuffle_pictures": True}}
    settings = {
        "task": "choice",
        "data": {"path": "discs.csv"},
        "models": [{"id": tiny.causal_lm(tmp_path / "lm"), "sees_pictures": False}],
        "variants": ["finetune", "hybrid_moe", shuffled],
        "signal_encoders": {"image": tiny.vit(tmp_path / "vit"), "text": tiny.bert(tmp_path / "bert")},
        "hybrid_moe": {"expert_width": 8},
        "training": {"epochs": 8, "batch_size": 8, "micro_batch_size": 8, "learning_rate": 0.005},
        "scoring": {"metrics": ["accuracy"], "baselines": "none"},
    }
    (tmp_path / "discs.yaml").write_text(json.dumps(settings))
    cells, store = grids.run_here(tmp_path / "discs.yaml", tmp_path / "store"), Store(tmp_path / "store")
    accuracy = {name: read_summary(store, cell.score.key).scores["accuracy"] for name, cell in cells.items()}
    assert accuracy["hybrid_moe"] == 1
    assert accuracy["finetune"] == 0.5
    assert accuracy["shuffled"] < 0.75


def trained(draw, *, ips, classes, steps):
    """Soft tokens under a linear head. Gives them, and their accuracy on new examples."""
    torch.manual_seed(0)
    settings = HybridMoe(expert_width=16, modules=2)
    module = SoftTokens(settings, experts=True, ips=ips, width=WIDTH, picture_width=WIDTH, decoder_width=8, scale=1)
    model = nn.Sequential(module, nn.Flatten(), nn.Linear(4 * 8, classes))
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(steps):
        examples, labels = draw(32)
        optimiser.zero_grad()
        cross_entropy(model(examples), labels).backward()
        optimiser.step()
    examples, labels = draw(400)
    return module, (model(examples).argmax(1) == labels).float().mean().item()


def test_only_ips_lets_the_text_choose_a_part_of_the_picture():
    """The picture has four parts, each with a sign. The text names one, and the answer is that part's sign."""

    def draw(count):
        parts, signs, named = 4 * torch.eye(WIDTH)[:4], torch.randint(2, (count, 4)), torch.randint(4, (count,))
        pictures = parts + (2 * signs[..., None] - 1) * torch.eye(WIDTH)[-1]
        examples = [
            {"text_states": parts[part][None], "picture_states": one} for part, one in zip(named, pictures, strict=True)
        ]
        return examples, signs[range(count), named]

    with_ips, without = (trained(draw, ips=ips, classes=2, steps=100)[1] for ips in (True, False))
    assert with_ips > 0.95
    assert without < 0.8  # The sum of the four signs alone gives 11 of 16.


def test_the_gates_tell_kinds_of_input_apart_and_no_expert_is_dead():
    """Each of four kinds has a rule of its own: another coordinate's sign is the answer."""

    def draw(count):
        kinds, noise = torch.arange(count) % 4, torch.randn(count, WIDTH) * (torch.arange(WIDTH) >= 4)
        states = 4 * torch.eye(WIDTH)[kinds] + noise
        return [{"text_states": one[None]} for one in states], (noise[range(count), 4 + kinds] > 0).long()

    module, accuracy = trained(draw, ips=True, classes=2, steps=200)
    gates = module.routing(draw(400)[0])[:, 0].detach()
    by_kind = gates.unflatten(0, (-1, 4)).mean(0)
    nearest = torch.cdist(gates.flatten(1), by_kind.flatten(1)).argmin(1)
    assert accuracy > 0.9
    assert (nearest == torch.arange(400) % 4).float().mean() > 0.7
    assert gates.mean(0).min() > 0.01
