"""What older predict steps kept of a method's diagnosis: HybridMoE's routing, in a form of its own."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_NOTE = (
    "Each expert's share of the gate's weight, by language, in the first seed. Gate entropy is highest when the gate "
    "treats all experts alike."
)


class Diagnosis(NamedTuple):
    """What a method's `diagnose` gave in each of a cell's predict steps."""

    panels: list[dict[str, Any]]
    figures: list[dict[str, float]]


def older_diagnosis(metas: Sequence[Mapping[str, Any]]) -> Diagnosis:
    """The panels and figures that a cell's predict steps, given by their meta, would have today and do not."""
    routings = [meta["routing"] for meta in metas if meta.get("routing")]
    diagnosis = Diagnosis([], [])
    for fold, routing in enumerate(routings):
        title = "Expert use" if len(routings) == 1 else f"Expert use (fold {fold})"
        rows = [[language, *found["expert_use"], found["gate_entropy"]] for language, found in routing.items()]
        experts = len(rows[0]) - 2
        columns = ["Language", *(f"Expert {number}" for number in range(1, experts + 1)), "Gate entropy"]
        diagnosis.panels.append({"title": title, "columns": columns, "rows": rows, "note": _NOTE})
        diagnosis.figures.append({f"gate_entropy/{row[0]}": row[-1] for row in rows})
    return diagnosis
