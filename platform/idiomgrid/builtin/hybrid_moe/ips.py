"""Pools the signal encoders' token states, and enriches each pooled vector with the Idiomatic Property Signal.

States are [batch, modality, token, width], text first, and `present` marks those that are not padding.
"""

import torch
from torch import Tensor, nn


def attend(query: Tensor, states: Tensor, present: Tensor) -> Tensor:
    """For each modality, the mean of its states, weighted by their likeness to its query."""
    scores = (states @ query.unsqueeze(-1)).squeeze(-1) / states.shape[-1] ** 0.5
    return (scores.masked_fill(~present, -torch.inf).softmax(-1).unsqueeze(-2) @ states).squeeze(-2)


class AttentionPooling(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.zeros(2, width))

    def forward(self, states: Tensor, present: Tensor) -> Tensor:
        return attend(self.query, states, present)


class Ips(nn.Module):
    """What to add to each pooled vector: the part of its own states that the other modality asks for, gated."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(2 * width, 2 * width, bias=False)

    def forward(self, pooled: Tensor, states: Tensor, present: Tensor) -> Tensor:
        return self.gate(pooled.flatten(1)).sigmoid().view_as(pooled) * attend(pooled.flip(1), states, present)
