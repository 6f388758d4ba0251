"""The speed benchmark's two sides, on tiny models. Nothing here depends on a timing."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.speed.vision_share import vision_share


@pytest.mark.optin
@pytest.mark.parametrize("family", ["smolvlm", "qwen"])
def test_both_sides_have_the_same_loss_at_every_step(checkpoint, family):
    changes = {
        "models": [checkpoint(family).id],
        "signal_encoders": {"text": checkpoint("bert").id, "image": checkpoint("vit").id},
        "training": {"batch_size": 8, "learning_rate": 0.01},
    }
    options = [f"--set={name}={json.dumps(value)}" for name, value in changes.items()]
    command = [sys.executable, "-m", "benchmarks.speed", "--json", *options]
    figures = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    assert figures["losses"] == pytest.approx(figures["trl_losses"], rel=1e-4)
    assert figures["losses"][-1] < 0.99 * figures["losses"][0]


@pytest.mark.slow
def test_the_vision_share_agrees_with_a_rough_count():
    """LLaVA: 0.30 billion weights for 577 patches, forward only, against 6.5 billion for 626 tokens, both ways."""
    tower, decoder = 2 * 0.30 * 577, 4 * 6.5 * 626
    assert vision_share("llava-hf/llava-1.5-7b-hf") == pytest.approx(tower / (tower + decoder), rel=0.1)
