"""What the store holds of one scored cell. Columns are read one at a time, so that large test sets fit in memory."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from cachetools import LRUCache, cached

from idiomgrid.scoring.aggregators import Array
from idiomgrid.scoring.stored import (
    COLUMN_PREFIX,
    GOLD_PREFIX,
    ITEMS_FILE,
    Summary,
    read_items,
    read_summary,
    statistics_column,
)
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.steps import Kind

MIN_COVERAGE = 0.9
"""A score of a smaller share of its items is shown, but not ranked."""
BREAKDOWNS = {"language": "language", "tone": "tones", "sense": "sense", "seen": "seen"}
"""What scores can be split by in any data that has it, to the items' column."""
OPTIONS = f"{GOLD_PREFIX}options"
"""The column of the answers to choose from, in tasks that have some."""
CACHED_BYTES = 128 * 2**20


@dataclass(frozen=True, eq=False)
class Result:
    store: Store
    record: CellRecord
    summary: Summary
    is_released: bool = False
    """Scored by the first release, which kept no baselines, warnings or gold fields with its scores."""

    @property
    def last_run(self) -> float:
        return self.record.last_run or self.record.created

    @cached_property
    def items_file(self) -> Path:
        return self.store.open(self.record.score) / ITEMS_FILE

    @cached_property
    def _metadata(self) -> pq.FileMetaData:
        return pq.read_metadata(self.items_file)

    @cached_property
    def column_names(self) -> list[str]:
        return self._metadata.schema.to_arrow_schema().names

    def _unordered(self, name: str) -> pa.Array:
        with pq.ParquetFile(self.items_file, metadata=self._metadata) as file:
            return file.read([name], use_threads=False)[name].combine_chunks()

    @cached_property
    def _order(self) -> pa.Array:
        return pc.sort_indices(self._unordered("id"))

    def column(self, name: str) -> list[Any]:
        """One value for each item, in the order of ids; None where the task has no such column."""
        if self.is_released and name.startswith(GOLD_PREFIX):
            return read_items(self.store, self.record.score)[name].to_pylist()
        if name not in self.column_names:
            return [None] * self.summary.items
        return self._unordered(name).take(self._order).to_pylist()

    @property
    def group_names(self) -> list[str]:
        return [group or name for group, name in zip(self.column("group"), self.column("id"), strict=True)]

    @cached_property
    def groups(self) -> np.ndarray:
        """A number that items share when they are not independent."""
        return np.unique(np.array(self.group_names, dtype=object), return_inverse=True)[1]

    @cached_property
    def _strata(self) -> np.ndarray:
        if not self.summary.average_languages:
            return np.zeros(self.summary.items, dtype=int)
        return np.unique(self.column("language"), return_inverse=True)[1]

    @cached_property
    def gold_digest(self) -> str:
        hashed = hashlib.sha256()
        for name in ("id", "language", "text", "gold", "tones"):
            hashed.update(json.dumps(self.column(name)).encode())
        # The first reference is the gold, and older scores list none.
        hashed.update(json.dumps([(texts or [])[1:] for texts in self.column("references")]).encode())
        return hashed.hexdigest()

    @cached(LRUCache(CACHED_BYTES, getsizeof=lambda array: array.nbytes), lock=Lock())
    def statistics(self, key: str, baseline: str | None = None) -> Array:
        """Shape [items, strata, numbers + 1], as `metrics.base.as_array` gives, without a Python list for each item."""
        column = self._unordered(statistics_column(key, baseline)).take(self._order)
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        scored = np.flatnonzero(lengths)
        array = np.zeros((len(lengths), self._strata.max() + 1, lengths.max() + 1))
        array[scored, self._strata[scored], :-1] = column.flatten().to_numpy().reshape(len(scored), lengths.max())
        array[scored, self._strata[scored], -1] = 1
        return array

    def item_scores(self, key: str) -> list[float | None]:
        scores = self.summary.descriptions[key].score(self.statistics(key)).tolist()
        return [None if math.isnan(score) else score for score in scores]

    @cached_property
    def fields(self) -> list[tuple[str, str]]:
        """The name and the column of each gold field, and then of each other column of the user's file."""
        names = read_items(self.store, self.record.score).column_names if self.is_released else self.column_names
        prefixes = (GOLD_PREFIX, COLUMN_PREFIX)
        return [(name.removeprefix(prefix), name) for prefix in prefixes for name in names if name.startswith(prefix)]

    @cached_property
    def breakdowns(self) -> dict[str, str]:
        """All that the items can be split by, to its column."""
        return dict(self.fields) | {by: name for by, name in BREAKDOWNS.items() if name in self.column_names}

    def parts(self, by: str) -> dict[str, np.ndarray]:
        return places_by_value(self.column(self.breakdowns[by]) if by in self.breakdowns else ())

    def picture(self, name: str) -> Path:
        return self.store.open(self.record.artifacts("data")[0]) / "pictures" / name

    @cached_property
    def recipes(self) -> dict[str, dict[str, Any]]:
        """Of the steps that made the predictions, by key. For the first release's cells, less the cached features."""
        if self.record.recipes:
            return self.record.recipes
        keys = self.record.artifacts("train") + self.record.artifacts("predict")
        return {key: manifest.recipe if (manifest := self.store.manifest(key)) else {} for key in keys}

    def model_steps(self, kind: Kind) -> list[str]:
        return [key for key in self.record.artifacts(kind) if key in self.recipes]

    @cached_property
    def predictions(self) -> tuple[str, ...]:
        """Equal for two cells only if they share their predictions."""
        return tuple(self.model_steps("predict"))

    @cached_property
    def predictor(self) -> str | None:
        """The kind of predictions, which methods of one family share."""
        return next((self.recipes[key].get("name") for key in self.predictions), None)

    @cached_property
    def _model_features(self) -> list[str]:
        if self.record.recipes:
            return self.model_steps("encode")
        read = {key for recipe in self.recipes.values() for key in recipe.get("inputs", {}).values()}
        return [key for key in self.record.artifacts("encode") if key in read]

    def _metas(self, kind: Kind) -> list[dict[str, Any]]:
        return [manifest.meta for manifest in map(self.store.manifest, self.model_steps(kind)) if manifest]

    @cached_property
    def cost(self) -> dict[str, float]:
        """Of encoding, training and predicting, as if the cell had run alone. GPU hours include the judges'."""
        keys = [*self._model_features, *self.model_steps("train"), *self.predictions]
        costs = [self.store.cost(key) for key in keys]
        costs += [{"gpu_hours": self.store.cost(key).get("gpu_hours")} for key in self.record.artifacts("judge")]
        costs += [{"trainable_parameters": meta.get("trainable_parameters")} for meta in self._metas("train")]
        combiners = {"seconds": sum, "gpu_hours": sum, "peak_memory_bytes": max, "trainable_parameters": max}
        found = {name: [cost[name] for cost in costs if cost.get(name) is not None] for name in combiners}
        return {name: combiners[name](values) for name, values in found.items() if values}  # type: ignore[operator]

    @cached_property
    def diagnostics(self) -> dict[str, float]:
        return {name: value for meta in self._metas("predict") for name, value in meta.get("diagnostics", {}).items()}

    @cached_property
    def drawn_with(self) -> dict[str, Any]:
        """The unhashed settings that decided training's random draws, if it made any."""
        return {name: value for meta in self._metas("train") for name, value in (meta.get("drawn_with") or {}).items()}

    @cached_property
    def routing(self) -> dict[str, dict[str, Any]]:
        return {name: use for meta in self._metas("predict") for name, use in (meta.get("routing") or {}).items()}


def places_by_value(column: Sequence[Any]) -> dict[str, np.ndarray]:
    """An item counts under each value of a list, such as its tones, and under none if it has none."""
    places = defaultdict(list)
    for place, entry in enumerate(column):
        for value in dict.fromkeys(map(str, entry if isinstance(entry, list) else [entry])):
            if entry is not None and value:
                places[value].append(place)
    return {name: np.array(places[name]) for name in sorted(places)}


def read_result(store: Store, record: CellRecord) -> Result | None:
    """None until the cell is scored. A score that lacks some verdicts counts, with its coverage."""
    manifest = store.manifest(record.score)
    if manifest is None:
        return None
    sizes = store.files.sizes(manifest.folder)
    for name, size in manifest.sizes.items():
        if sizes.get(name) != size:
            if sizes:  # A run that finds damage leaves an empty folder, and is about to fill it.
                advice = "Its cell is left out, so a row may lack a seed; `idiomgrid run` scores it again"
                store.warn_of_damage(f"{manifest.folder}/{name}", advice)
            return None
    return Result(store, record, read_summary(store, record.score), "descriptions" not in manifest.meta)


def read_results(store: Store, records: Sequence[CellRecord]) -> list[Result]:
    return [result for record in records if (result := read_result(store, record))]
