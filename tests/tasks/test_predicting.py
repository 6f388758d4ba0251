import math
from pathlib import Path

import pytest
import torch

from idiomgrid.api.tasks.inputs import swapped
from idiomgrid.builtin.hybrid_moe.routing import routing_summary


def test_the_control_gives_every_item_another_picture():
    other = swapped(map(Path, "abac"))
    assert all(new != old for old, new in other.items())
    assert set(other) == set(other.values()) == set(map(Path, "abc"))


def test_expert_use_and_gate_entropy_equal_a_hand_calculation():
    summary = routing_summary([torch.tensor([[1.0, 0.0]]), torch.tensor([[0.5, 0.5]])])
    assert summary == {"expert_use": [0.75, 0.25], "gate_entropy": pytest.approx(math.log(2) / 2)}
