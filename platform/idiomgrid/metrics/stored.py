"""The score artifact, the same for every task: items with their statistics, and a summary in the manifest."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from idiomgrid.metrics.base import Statistics, coverage
from idiomgrid.metrics.registry import METRICS
from idiomgrid.metrics.tone import Calibration
from idiomgrid.spec.base import digest
from idiomgrid.store.artifacts import Draft

ITEMS_FILE = "items.parquet"
STATISTICS_PREFIX = "statistics."


class Summary(BaseModel):
    split: str
    items: int
    items_hash: str
    scores: dict[str, float]
    """Lacks a metric of which no item could be scored."""
    coverage: dict[str, float]
    signatures: dict[str, str]
    omitted: dict[str, str]
    """Each metric that was left out, to the reason."""
    notes: list[str]
    average_languages: bool
    calibration: Calibration | None
    gold_scores: dict[str, float]
    """What the gold descriptions get from the IV judge."""


def write_scores(
    output: Draft,
    items: Sequence[Mapping[str, Any]],
    statistics: Mapping[str, Sequence[Statistics]],
    signatures: Mapping[str, str],
    omitted: Mapping[str, str],
    *,
    split: str,
    notes: Sequence[str] = (),
    average_languages: bool = False,
    calibration: Calibration | None = None,
    gold_scores: Mapping[str, float] | None = None,
) -> None:
    """Items have a unique `id`, `language`, `text`, `gold`, `prediction` and `pictures` (files of the data artifact).

    They may have `tones`, `sense`, `verdict`, and a `group` that items share when they are not independent.
    With `average_languages`, a score is the mean of the languages' scores.
    """
    ids = sorted(item["id"] for item in items)
    if len(set(ids)) < len(ids):
        raise ValueError("items are paired by id, so ids must be unique")
    keys = sorted(statistics, key=list(METRICS).index)
    strata = [item["language"] for item in items] if average_languages else None
    names = dict.fromkeys(name for item in items for name in item)
    columns = {name: [item.get(name) for item in items] for name in names}
    columns |= {STATISTICS_PREFIX + key: pa.array(statistics[key], pa.list_(pa.float64())) for key in keys}
    pq.write_table(pa.table(columns), output.folder / ITEMS_FILE)
    summary = Summary(
        split=split,
        items=len(items),
        items_hash=digest(ids),
        scores={key: METRICS[key].value(statistics[key], strata) for key in keys if any(statistics[key])},
        coverage={key: coverage(statistics[key]) for key in keys},
        signatures={key: signatures[key] + ("|mean of languages" if average_languages else "") for key in keys},
        omitted=dict(omitted),
        notes=list(notes),
        average_languages=average_languages,
        calibration=calibration,
        gold_scores=dict(gold_scores or {}),
    )
    output.meta.update(summary.model_dump())
