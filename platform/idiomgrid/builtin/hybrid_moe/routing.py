"""How a trained mixture uses its experts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from idiomgrid import AdaptedModel, Panel

_NOTE = (
    "Each expert's share of the gate's weight, by language, in the first seed. Gate entropy is highest when the gate "
    "treats all experts alike."
)


@torch.no_grad()
def gates_by_language(items: Sequence[Any], model: AdaptedModel) -> dict[str, Tensor]:
    """The gates' weights as [input, module, expert]. Each item's text is an input, and its picture if it has one."""
    gates: dict[str, list[Tensor]] = defaultdict(list)
    for item in items:
        [[of_text, of_picture]] = model.soft_tokens.routing([model.signals(item.prompt)]).float().cpu()
        gates[item.language].append(of_text)
        if item.prompt.pictures:
            gates[item.language].append(of_picture)
    return {language: torch.stack(gates[language]) for language in sorted(gates)}


def diagnosis(gates: Mapping[str, Tensor]) -> dict[str, Any]:
    """A panel with the experts' use in each language, and the mean entropy of a gate, in nats, as figures."""
    rows: list[list[str | int | float]] = []
    figures = {}
    for language, weights in gates.items():
        entropy = torch.special.entr(weights).sum(-1).mean().item()
        rows.append([language, *weights.mean((0, 1)).tolist(), entropy])
        figures[f"gate_entropy/{language}"] = entropy
    experts = next(iter(gates.values())).shape[-1]
    columns = ["Language", *(f"Expert {number}" for number in range(1, experts + 1)), "Gate entropy"]
    return {"expert_use": Panel(title="Expert use", columns=columns, rows=rows, note=_NOTE), **figures}
