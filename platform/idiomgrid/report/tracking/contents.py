"""What a cell's MLflow run holds. Plain values, with names that MLflow accepts."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from idiomgrid.api.metrics.base import Calibration
from idiomgrid.report.identity import made_with
from idiomgrid.report.naming import set_name
from idiomgrid.report.results import Result
from idiomgrid.report.rows import Row
from idiomgrid.report.tables import interval_text
from idiomgrid.spec.base import digest
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.curves import Point

VERSION = 4
"""Raise this when a run is to hold more, so that finished runs are written again."""
LONGEST_VALUE = 6000
_ANSWERS = {None: "", True: "yes", False: "no"}


def experiment_name(record: CellRecord) -> str:
    """A benchmark's conditions and a sweep's trials share an experiment."""
    return record.sweep or record.benchmark.split("/")[0]


def run_name(record: CellRecord) -> str:
    part = record.benchmark.partition("/")[2]
    return " · ".join(filter(None, [record.variant, record.model, part, f"seed {record.seed}"]))


def names(record: CellRecord) -> dict[str, str]:
    return {name: str(getattr(record, name)) for name in ("benchmark", "task", "model", "variant", "seed", "data_hash")}


def parameters(record: CellRecord) -> dict[str, str]:
    """MLflow never changes a parameter, so those of scoring are left to the signatures."""
    revisions = {f"revision.{name.strip('/')}": revision for name, revision in record.revisions.items()}
    method = {"method": record.method or record.variant, "method.meaning": record.method_meaning}
    found = made_with(record) | revisions | names(record) | {name: text for name, text in method.items() if text}
    return {_key(name): _text(value) for name, value in found.items()}


def curve_points(curves: Sequence[list[Point]], sent: Sequence[int]) -> Iterator[tuple[str, float, int]]:
    """Name, value and step, from the last point that was sent, which may have gained validation figures since."""
    for number, (curve, start) in enumerate(zip(curves, sent, strict=True), 1):
        suffix = f"/fold_{number}" if len(curves) > 1 else ""
        for point in curve[max(start - 1, 0) :]:
            for name, value in point.items():
                if name == "loss" or name.startswith("validation_"):
                    yield name + suffix, value, int(point["step"])


def figures(row: Row) -> dict[str, float]:
    """MLflow draws a chart of each figure, so only the headline has its interval, floor and parts among them.

    Scores go by their plain keys, but for those of low coverage, so that no column ranks them.
    """
    result, summary, headline = row.results[0], row.summary, row.summary.headline
    found: dict[str, float | None] = {
        key if score.ranked else f"unranked/{key}": score.value for key, score in row.scores.items()
    }
    score = row.scores.get(headline)
    if score and score.ranked:
        bounds = dict(zip(("low", "high"), score.bounds or (), strict=False))
        bounds |= {"floor": score.floor.value} if score.floor else {}
        found |= {f"{name}/{headline}": value for name, value in bounds.items()}
        for by in result.usual_breakdowns:
            parts = result.parts(by)
            if len(parts) > 1:
                found |= {
                    f"{by}/{name}/{headline}": replace(row, places=places).value(headline)
                    for name, places in parts.items()
                }
    found |= {f"coverage/{key}": share for key, share in summary.coverage.items() if row.description(key).judged}
    found |= {"unread_replies": row.unread} if row.replies else {}
    found |= {f"cost/{name}": value for name, value in result.cost.items()} | result.reported("predict", "diagnostics")
    found |= {f"method/{name}": value for name, value in result.figures.items()}
    return {_key(name): value for name, value in found.items() if value is not None and math.isfinite(value)}


def ranking(result: Result) -> str:
    """Runs may be ranked together by their headline if they share this."""
    headline = result.summary.headline
    return digest([result.items_key, headline, result.summary.signatures[headline]])[:8]


def judge_tag(calibration: Calibration) -> str:
    """The name of the tag that says whether a calibrated judge is reliable."""
    return f"{calibration.judge}_judge" if calibration.judge else "judge"


def result_tags(row: Row) -> dict[str, str]:
    """An empty text stands for a tag that the run must not have."""
    result, summary = row.results[0], row.summary
    headline, data = row.scores.get(summary.headline), result.record.data
    tags = {
        "row": result.row_key[:8],
        "ranking": ranking(result),
        "split": data.split if data and not data.folds else "cross-validation" if data else summary.split,
        "test_set": set_name(result.record),
        "sample": result.data,
        "our_protocol": (data and data.our_protocol) or "",
        "items": str(summary.items),
        "notes": "; ".join(summary.notes),
        "warnings": "; ".join(row.warnings),
        "outdated": ", ".join(summary.outdated),
        "above_floor": _ANSWERS[headline.above_floor if headline else None],
    }
    for key, score in row.scores.items():
        digits = row.description(key).decimals
        tags[f"signature.{key}"], tags[f"omitted.{key}"] = row.signature(key), ""
        tags[f"interval.{key}"] = "".join(interval_text(score.bounds, digits))
        if key == summary.headline:
            tags["score"] = f"{row.description(key).label} {score.value:.{digits}f} {tags[f'interval.{key}']}"
        tags[f"floor.{key}"] = f"{score.floor.value:.{digits}f} ({score.floor.baseline})" if score.floor else ""
        tags[f"above_floor.{key}"] = _ANSWERS[score.above_floor]
        tags[f"caution.{key}"] = summary.cautions.get(key, "")
    tags |= {f"omitted.{key}": reason for key, reason in summary.omitted.items()}
    tags |= {f"gold.{key}": f"{value:.3f}" for key, value in summary.gold_scores.items()}
    calibration = summary.calibration
    if calibration:
        tags[judge_tag(calibration)] = "reliable" if calibration.reliable else "unreliable"
        tags[f"{judge_tag(calibration)}.calibration"] = calibration.model_dump_json(exclude={"floor", "constant"})
    tags |= {f"panel.{panel.title}": panel.model_dump_json(include={"columns", "rows"}) for panel in result.panels}
    return {_key(name): _text(value) for name, value in tags.items()}


def item_table(result: Result) -> dict[str, Any]:
    """Each item with its own scores, in the form that MLflow shows as a table."""
    columns = {name: result.column(name) for name in ("id", "language", "text", "gold", "prediction", "verdict")}
    columns["prediction"] = result.answers(result.summary.headline)
    columns |= {key: np.ma.masked_invalid(result.item_scores(key)).tolist() for key in result.summary.scores}
    return {"columns": list(columns), "data": [list(row) for row in zip(*columns.values(), strict=True)]}


def _key(name: str) -> str:
    return re.sub(r"[^\w\-. /]|(?<![^/])\.|/(?=/|$)", "_", name)[:250]


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:LONGEST_VALUE]
