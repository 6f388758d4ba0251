"""What the store holds of one finished cell."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.metrics.base import Array, as_array
from idiomgrid.metrics.registry import METRICS
from idiomgrid.metrics.stored import ITEMS_FILE, STATISTICS_PREFIX, Summary
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.steps import Kind

MIN_COVERAGE = 0.9
"""A score of a smaller share of its items is shown, but not ranked."""


@dataclass(frozen=True, eq=False)
class Result:
    store: Store
    record: CellRecord
    summary: Summary

    @property
    def items_file(self) -> Path:
        return self.store.open(self.record.score) / ITEMS_FILE

    @cached_property
    def _table(self) -> pa.Table:
        return pq.ParquetFile(self.items_file).read(use_threads=False).sort_by("id")

    def column(self, name: str) -> list[Any]:
        """One value for each item, in the order of ids; None where the task has no such column."""
        return self._table[name].to_pylist() if name in self._table.column_names else [None] * len(self._table)

    @cached_property
    def groups(self) -> list[str]:
        return [group or name for group, name in zip(self.column("group"), self.column("id"), strict=True)]

    def statistics(self, key: str) -> Array:
        strata = self.column("language") if self.summary.average_languages else None
        return as_array(self.column(STATISTICS_PREFIX + key), strata)

    def item_scores(self, key: str) -> list[float | None]:
        return [None if math.isnan(score) else score for score in METRICS[key].score(self.statistics(key)).tolist()]

    def picture(self, name: str) -> Path:
        return self.store.open(self.record.artifacts("data")[0]) / "pictures" / name

    def metas(self, *kinds: Kind, less: Collection[str] = ()) -> list[dict[str, Any]]:
        keys = (key for kind in kinds for key in self.record.artifacts(kind) if key not in less)
        manifests = map(self.store.manifest, keys)
        return [manifest.meta for manifest in manifests if manifest]

    @cached_property
    def cost(self) -> dict[str, float]:
        """Of encoding, training and predicting, as if the cell had run alone. Scoring is left out."""
        score = self.store.manifest(self.record.score)
        for_scoring = list(score.recipe.get("inputs", {}).values()) if score else []
        metas = self.metas("encode", less=for_scoring) + self.metas("train", "predict")
        combiners = {"seconds": sum, "gpu_hours": sum, "peak_memory_bytes": max, "trainable_parameters": max}
        found = {name: [meta[name] for meta in metas if meta.get(name) is not None] for name in combiners}
        return {name: combiners[name](values) for name, values in found.items() if values}  # type: ignore[operator]

    @cached_property
    def diagnostics(self) -> dict[str, float]:
        return {name: value for meta in self.metas("predict") for name, value in meta.get("diagnostics", {}).items()}

    @cached_property
    def routing(self) -> dict[str, dict[str, Any]]:
        return {name: use for meta in self.metas("predict") for name, use in (meta.get("routing") or {}).items()}


def read_result(store: Store, record: CellRecord) -> Result | None:
    """None until the cell is scored. A score that lacks some verdicts counts, with its coverage."""
    manifest = store.manifest(record.score)
    if manifest is None or not manifest.sizes.items() <= store.files.sizes(manifest.folder).items():
        return None
    return Result(store, record, Summary.model_validate(manifest.meta))


def read_results(store: Store, records: Sequence[CellRecord]) -> list[Result]:
    return [result for record in records if (result := read_result(store, record))]
