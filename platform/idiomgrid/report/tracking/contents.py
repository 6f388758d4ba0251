"""What a cell's MLflow run holds. Plain values, with names that MLflow accepts."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from idiomgrid.metrics.registry import METRICS
from idiomgrid.report.results import Result
from idiomgrid.report.rows import BREAKDOWNS, Row
from idiomgrid.spec.base import digest
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.curves import Point

LONGEST_VALUE = 6000


def experiment_name(record: CellRecord) -> str:
    """A benchmark's conditions and a sweep's trials share an experiment."""
    return record.sweep or record.benchmark.split("/")[0]


def run_name(record: CellRecord) -> str:
    part = record.benchmark.partition("/")[2]
    return " · ".join(filter(None, [record.variant, record.model, part, f"seed {record.seed}"]))


def names(record: CellRecord) -> dict[str, str]:
    return {name: str(getattr(record, name)) for name in ("benchmark", "task", "model", "variant", "seed", "data_hash")}


def parameters(record: CellRecord) -> dict[str, str]:
    revisions = {f"revision.{name.strip('/')}": revision for name, revision in record.revisions.items()}
    found = record.settings | revisions | names(record)
    return {_key(name): _text(value) for name, value in found.items()}


def curve_points(curves: Sequence[list[Point]], sent: Sequence[int]) -> Iterator[tuple[str, float, int]]:
    """Name, value and step, from the last point that was sent, which may have gained validation figures since."""
    for number, (curve, start) in enumerate(zip(curves, sent, strict=True), 1):
        suffix = f"/fold_{number}" if len(curves) > 1 else ""
        for point in curve[max(start - 1, 0) :]:
            for name, value in point.items():
                if name == "loss" or name.startswith("validation_"):
                    yield name + suffix, value, int(point["step"])


def figures(result: Result) -> dict[str, float]:
    """Scores go by their plain keys, but for those of low coverage, so that no column ranks them."""
    row, summary = Row([result.record.seed], [result]), result.summary
    found: dict[str, float | None] = {}
    for key, score in row.scores.items():
        found[key if score.ranked else f"unranked/{key}"] = score.value
        found |= {f"low/{key}": score.low, f"high/{key}": score.high}
    found |= {f"coverage/{key}": share for key, share in summary.coverage.items() if METRICS[key].judged}
    for by in BREAKDOWNS:
        if len(slices := row.slices(by)) > 1:
            arrays = {key: row.statistics[key][0] for key, score in row.scores.items() if score.ranked}
            for name, chosen in slices.items():
                found |= {f"{by}/{name}/{key}": float(METRICS[key].score(arrays[key][chosen].sum(0))) for key in arrays}
    if tone := summary.calibration:
        found |= {f"tone_judge/{name}": getattr(tone, name) for name in ("floor", "ceiling", "kappa")}
    found |= {f"iv_judge/gold_{key}": value for key, value in summary.gold_scores.items()}
    found |= {f"cost/{name}": value for name, value in result.cost.items()} | result.diagnostics
    for language, use in result.routing.items():
        found[f"routing/{language}/gate_entropy"] = use["gate_entropy"]
        found |= {f"routing/{language}/expert_{number}": share for number, share in enumerate(use["expert_use"], 1)}
    return {_key(name): value for name, value in found.items() if value is not None and math.isfinite(value)}


def ranking(result: Result) -> str:
    """Runs may be ranked together if they share this."""
    summary = result.summary
    return digest([result.record.data_hash, summary.split, summary.items_hash, summary.signatures])[:8]


def result_tags(result: Result) -> dict[str, str]:
    summary = result.summary
    tags = {
        "ranking": ranking(result),
        "split": summary.split,
        "items": str(summary.items),
        "notes": "; ".join(summary.notes),
    }
    tags |= {f"signature.{key}": signature for key, signature in summary.signatures.items()}
    tags |= {f"omitted.{key}": reason for key, reason in summary.omitted.items()}
    if summary.calibration:
        tags["tone_judge"] = "reliable" if summary.calibration.reliable else "unreliable"
    return {name: _text(value) for name, value in tags.items() if value}


def item_table(result: Result) -> dict[str, Any]:
    """Each item with its own scores, in the form that MLflow shows as a table."""
    columns = {name: result.column(name) for name in ("id", "language", "text", "gold", "prediction", "verdict")}
    columns |= {key: result.item_scores(key) for key in result.summary.scores}
    return {"columns": list(columns), "data": [list(row) for row in zip(*columns.values(), strict=True)]}


def _key(name: str) -> str:
    return re.sub(r"[^\w\-. /]|(?<![^/])\.|/(?=/|$)", "_", name)[:250]


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:LONGEST_VALUE]
