import math
from pathlib import Path

import pytest
import torch

from idiomgrid.api.tasks.inputs import swapped
from idiomgrid.builtin.hybrid_moe.routing import diagnosis


def test_the_control_gives_every_item_another_picture():
    other = swapped(map(Path, "abac"))
    assert all(new != old for old, new in other.items())
    assert set(other) == set(other.values()) == set(map(Path, "abc"))


def test_expert_use_and_gate_entropy_equal_a_hand_calculation():
    found = diagnosis({"hi": torch.tensor([[[1.0, 0.0]], [[0.5, 0.5]]])})
    entropy = pytest.approx(math.log(2) / 2)
    assert found["expert_use"].columns == ["Language", "Expert 1", "Expert 2", "Gate entropy"]
    assert found["expert_use"].rows == [["hi", 0.75, 0.25, entropy]]
    assert found["gate_entropy/hi"] == entropy
