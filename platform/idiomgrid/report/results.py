"""What the store holds of one scored cell. Columns are read one at a time, so that large test sets fit in memory."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from cachetools import LRUCache, cached

from idiomgrid.api.metrics.aggregators import Array
from idiomgrid.api.panels import Panel
from idiomgrid.engine.scoring import stored
from idiomgrid.engine.scoring.stored import COLUMN_PREFIX, GOLD_PREFIX, ITEMS_FILE, PICKS_PREFIX, PREDICTION_PREFIX
from idiomgrid.report.identity import made_with
from idiomgrid.report.naming import sample
from idiomgrid.report.parts import places_by_value
from idiomgrid.spec.base import digest
from idiomgrid.store import migrate
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.steps import Kind

MIN_COVERAGE = 0.9
"""A score of a smaller share of its items is shown, but not ranked."""
OPTIONS = f"{GOLD_PREFIX}options"
"""The column of the answers to choose from, in tasks that have some."""
LOG_PROBABILITY = "log_probability"
CACHED_BYTES = 128 * 2**20
_COMBINED_BY: dict[str, Callable[[list[Any]], float]] = {
    "seconds": sum,
    "gpu_hours": sum,
    "peak_memory_bytes": max,
    "trainable_parameters": max,
}
"""How the costs of a cell's steps give its own."""


@dataclass(frozen=True, eq=False)
class Result:
    store: Store
    record: CellRecord
    summary: stored.Summary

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
    def lacks_further_references(self) -> bool:
        """Whether it was scored against one gold answer for each item, even where the data has more."""
        return migrate.lacks_further_references(self.store.required(self.record.score))

    @cached_property
    def _added(self) -> dict[str, pa.Array]:
        return stored.added_columns(self.store, self.record.score)

    @cached_property
    def column_names(self) -> list[str]:
        return list(dict.fromkeys([*self._metadata.schema.to_arrow_schema().names, *self._added]))

    def _unordered(self, name: str) -> pa.Array:
        with pq.ParquetFile(self.items_file, metadata=self._metadata) as file:
            return file.read([name], use_threads=False)[name].combine_chunks()

    @cached_property
    def _order(self) -> pa.Array:
        return pc.sort_indices(self._unordered("id"))

    def column(self, name: str) -> list[Any]:
        """One value for each item, in the order of ids; None where the task has no such column."""
        if name not in self.column_names:
            return [None] * self.summary.items
        return (self._added[name] if name in self._added else self._unordered(name).take(self._order)).to_pylist()

    def answers(self, key: str) -> list[Any]:
        """What this metric scored. Metrics of a choice may each pick another option."""
        return self.column(PREDICTION_PREFIX + key if PREDICTION_PREFIX + key in self.column_names else "prediction")

    def picks(self, key: str) -> list[list[int | None]]:
        """For each item of a choice, the index of the option that this metric took each time that it was asked.

        None is a tie, or a reply that could not be read. Unless `counts_picks`, each option is listed only once.
        """
        if self.counts_picks:
            return self.column(PICKS_PREFIX + key)
        return list(map(migrate.picks_from_texts, self.column(OPTIONS), self.answers(key)))

    @property
    def counts_picks(self) -> bool:
        """An older score says which options were picked, but not how often."""
        return any(name.startswith(PICKS_PREFIX) for name in self.column_names)

    def log_probabilities(self) -> list[Any] | None:
        """For each item, that of each option. None unless a language model gave them."""
        file = self.store.open(self.predictions[-1]) / "predictions.parquet"
        if not file.exists() or LOG_PROBABILITY not in pq.read_schema(file).names:
            return None
        by_id = dict(zip(*pq.read_table(file, columns=["id", LOG_PROBABILITY]).to_pydict().values(), strict=True))
        return [by_id.get(name) for name in self.column("id")]

    @property
    def revisions(self) -> dict[str, str]:
        """Of the pretrained models that made the predictions."""
        settings = repr(made_with(self.record))
        return {name: commit for name, commit in self.record.revisions.items() if commit and commit in settings}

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
    def row_key(self) -> str:
        """Shared by the cells that differ in nothing but their seed."""
        record = self.record
        return digest([record.benchmark, record.model, record.variant, made_with(record), self.items_key])

    @cached_property
    def items_key(self) -> str:
        """Shared by the cells that were scored on the same items against the same gold."""
        hashed = hashlib.sha256()
        # Without labels an empty column is hashed, since sheets of ratings and MLflow's runs keep this key.
        label_columns = list(self.labels.values()) or [""]
        for name in ("id", "language", "text", "gold", *label_columns):
            hashed.update(json.dumps(self.column(name)).encode())
        # The first reference is the gold, and older scores list none.
        hashed.update(json.dumps([(texts or [])[1:] for texts in self.column("references")]).encode())
        return digest([self.record.task, self.summary.split, hashed.hexdigest()])

    @cached(LRUCache(CACHED_BYTES, getsizeof=lambda array: array.nbytes), lock=Lock())
    def statistics(self, key: str, baseline: str | None = None) -> Array:
        """Shape [items, strata, numbers + 1], as `as_array` gives, without a Python list for each item."""
        column = self._unordered(stored.statistics_column(key, baseline)).take(self._order)
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        scored = np.flatnonzero(lengths)
        array = np.zeros((len(lengths), self._strata.max() + 1, lengths.max() + 1))
        array[scored, self._strata[scored], :-1] = column.flatten().to_numpy().reshape(len(scored), lengths.max())
        array[scored, self._strata[scored], -1] = 1
        return array

    def item_scores(self, key: str) -> Array:
        """NaN for an item that has none."""
        return self.summary.descriptions[key].score(self.statistics(key))

    @property
    def fields(self) -> list[tuple[str, str]]:
        """The name and the column of each gold field, and then of each other column of the user's file."""
        fields = []
        for prefix in (GOLD_PREFIX, COLUMN_PREFIX):
            fields += [(name.removeprefix(prefix), name) for name in self.column_names if name.startswith(prefix)]
        return fields

    @cached_property
    def labels(self) -> dict[str, str]:
        """The gold labels that the task's records name, each to its column."""
        found = {}
        for name, field in migrate.presentation(self.record).labels.items():
            columns = [column for column in (field, GOLD_PREFIX + field) if column in self.column_names]
            if columns:
                found[name] = columns[0]
        return found

    @property
    def usual_breakdowns(self) -> list[str]:
        """What the page and MLflow split the scores by without being asked."""
        return ["language", *self.labels, *self.summary.parts]

    @cached_property
    def breakdowns(self) -> dict[str, str]:
        """All that the items can be split by, to its column."""
        own = {"language": "language"} | self.labels | {name: name for name in self.summary.parts}
        return dict(self.fields) | {by: name for by, name in own.items() if name in self.column_names}

    def parts(self, by: str) -> dict[str, np.ndarray]:
        return places_by_value(self.column(self.breakdowns[by]) if by in self.breakdowns else ())

    def picture(self, name: str) -> Path:
        return self.store.open(self.record.artifacts("data")[0]) / "pictures" / name

    @cached_property
    def recipes(self) -> dict[str, dict[str, Any]]:
        """Of the steps that made the predictions, by key."""
        return migrate.recipes(self.store, self.record)

    def model_steps(self, kind: Kind) -> list[str]:
        return [key for key in self.record.artifacts(kind) if key in self.recipes]

    @cached_property
    def predictions(self) -> tuple[str, ...]:
        """Equal for two cells only if they share their predictions."""
        return tuple(self.model_steps("predict"))

    def _metas(self, kind: Kind) -> list[dict[str, Any]]:
        return [manifest.meta for manifest in map(self.store.manifest, self.model_steps(kind)) if manifest]

    @cached_property
    def cost(self) -> dict[str, float]:
        """Of encoding, training and predicting, as if the cell had run alone. GPU hours include the judges'."""
        steps = [*self.model_steps("encode"), *self.model_steps("train"), *self.model_steps("predict")]
        costs = [self.store.cost(key) for key in steps]
        costs += [{"gpu_hours": self.store.cost(key).get("gpu_hours")} for key in self.record.artifacts("judge")]
        costs += [{"trainable_parameters": meta.get("trainable_parameters")} for meta in self._metas("train")]
        spent = {}
        for name, combine in _COMBINED_BY.items():
            values = [cost[name] for cost in costs if cost.get(name) is not None]
            if values:
                spent[name] = combine(values)
        usage = Counter[str]()
        for meta in self._metas("predict"):
            usage += Counter(meta.get("usage") or {})
        return spent | usage

    def reported(self, kind: Kind, name: str) -> dict[str, Any]:
        """What the steps of this kind said of their work under a name, such as `diagnostics`."""
        found: dict[str, Any] = {}
        for meta in self._metas(kind):
            found |= meta.get(name) or {}
        return found

    @cached_property
    def _older_diagnosis(self) -> migrate.Diagnosis:
        return migrate.older_diagnosis(self._metas("predict"))

    @property
    def panels(self) -> list[Panel]:
        """The tables that its method and its metrics have added."""
        return [*map(Panel.model_validate, self._older_diagnosis.panels), *self.summary.panels]

    @property
    def figures(self) -> dict[str, float]:
        """The numbers that its method's `diagnose` gave. Where folds or wordings each have one, their mean."""
        found = defaultdict(list)
        for figures in (*self._older_diagnosis.figures, *(meta.get("figures", {}) for meta in self._metas("predict"))):
            for name, value in figures.items():
                if isinstance(value, int | float):
                    found[name].append(value)
        return {name: fmean(values) for name, values in found.items()}

    @property
    def data(self) -> str:
        """Which items these are: how many, of which split, and whether a sample."""
        return sample([(self.record, self.summary.items)], self.summary.split)

    @property
    def warnings(self) -> list[str]:
        """What is wrong with its answers or its training."""
        summary = self.summary
        refused = summary.refused or self.reported("predict", "diagnostics").get("refused")
        near_duplicates = self.record.data.near_duplicates if self.record.data else 0
        found = []
        if summary.unread:
            found.append(f"{summary.unread:,} of {summary.replies:,} replies could not be read, and count as wrong")
        found += summary.warnings
        if refused:
            found.append(f"{refused:,.0f} of {summary.items:,} items were refused by the model")
        if near_duplicates:
            found.append(f"{near_duplicates:,} of {summary.items:,} items have a near-duplicate in train")
        if any(meta.get("stalled") for meta in self._metas("train")):
            found.append(
                "the training loss stayed high, so this may be no test of the model; try another learning rate"
            )
        return found


def read_result(store: Store, record: CellRecord) -> Result | None:
    """None until the cell is scored. A score that lacks some verdicts counts, with its coverage."""
    manifest = store.manifest(record.score)
    if manifest is None:
        return None
    sizes = store.files.sizes(manifest.folder)
    damaged = [name for name, size in manifest.sizes.items() if sizes.get(name) != size]
    if damaged and sizes:  # A run that finds damage leaves an empty folder, and is about to fill it.
        advice = "Its cell is left out, so a row may lack a seed; `idiomgrid run` scores it again"
        store.warn_of_damage(f"{manifest.folder}/{damaged[0]}", advice)
    return None if damaged else Result(store, record, stored.read_summary(store, record.score))


def read_results(store: Store, records: Sequence[CellRecord]) -> list[Result]:
    """The results of those of these cells that are scored."""
    results = [read_result(store, record) for record in records]
    return [result for result in results if result]
