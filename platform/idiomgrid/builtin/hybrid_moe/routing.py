"""How a trained mixture uses its experts."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from idiomgrid.models.hf.model import LocalModel


def routing_summary(gates: Sequence[Tensor]) -> dict[str, Any]:
    """Each entry is one input's [module, expert] weights. The entropy is that of one gate, in nats, averaged."""
    stacked = torch.stack(list(gates))
    return {
        "expert_use": stacked.mean((0, 1)).tolist(),
        "gate_entropy": torch.special.entr(stacked).sum(-1).mean().item(),
    }


@torch.no_grad()
def routing_by_language(items: Sequence[Any], model: LocalModel) -> dict[str, Any]:
    """Over each item's text, and its picture if it has one."""
    gates: dict[str, list[Tensor]] = defaultdict(list)
    for item in items:
        [routed] = model.network.soft_tokens.routing([model.features.signals(item.prompt)]).float().cpu()
        gates[item.language].extend(routed[: 2 if item.prompt.pictures else 1])
    return {language: routing_summary(gates[language]) for language in sorted(gates)}
