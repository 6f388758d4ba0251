import math
from pathlib import Path

import pytest
import torch

from idiomgrid.tasks.generative.inputs import swapped
from idiomgrid.tasks.generative.predicting import routing_summary


def test_the_control_gives_every_item_another_picture():
    pictures = [Path("a"), None, Path("b"), Path("a"), Path("c")]
    shown = swapped(pictures)
    assert shown[1] is None
    assert all(new != old for new, old in zip(shown, pictures, strict=True) if old)
    assert set(shown) == set(pictures)


def test_expert_use_and_gate_entropy_equal_a_hand_calculation():
    summary = routing_summary([torch.tensor([[1.0, 0.0]]), torch.tensor([[0.5, 0.5]])])
    assert summary == {"expert_use": [0.75, 0.25], "gate_entropy": pytest.approx(math.log(2) / 2)}
