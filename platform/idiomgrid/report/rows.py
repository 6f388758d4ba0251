"""A row of the leaderboard: the cells that differ in nothing but their seed."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, stdev
from typing import Any, TypeVar

import numpy as np

from idiomgrid.metrics.base import Array
from idiomgrid.metrics.registry import METRICS
from idiomgrid.metrics.significance import by_group, interval
from idiomgrid.metrics.stored import Summary
from idiomgrid.report.results import MIN_COVERAGE, Result
from idiomgrid.spec.base import digest
from idiomgrid.store.cells import CellRecord

T = TypeVar("T")
BREAKDOWNS = {"language": "language", "tone": "tones", "sense": "sense"}
"""What scores can be split by, to the items' column."""


@dataclass(frozen=True)
class Score:
    value: float
    low: float | None = None
    high: float | None = None
    by_seed: tuple[float, ...] = ()
    coverage: float = 1.0
    reliable: bool = True
    """False when the judge does not beat a constant answer."""

    @property
    def spread(self) -> float | None:
        return stdev(self.by_seed) if len(self.by_seed) > 1 else None

    @property
    def ranked(self) -> bool:
        return self.coverage >= MIN_COVERAGE


@dataclass(eq=False)
class Row:
    seeds: list[int]
    results: list[Result]
    """One for each seed, or just one where the seed changes nothing."""
    differences: dict[str, Any] = field(default_factory=dict)
    """The settings that set this row apart from others with the same names."""

    @property
    def record(self) -> CellRecord:
        return self.results[0].record

    @property
    def summary(self) -> Summary:
        return self.results[0].summary

    @property
    def variant(self) -> str:
        differences = ", ".join(f"{name}={value}" for name, value in self.differences.items())
        return f"{self.record.variant} ({differences})" if differences else self.record.variant

    @cached_property
    def scores(self) -> dict[str, Score]:
        return self.scores_of(np.ones(self.summary.items, dtype=bool))

    def scores_of(self, chosen: np.ndarray) -> dict[str, Score]:
        """Over the items that a mask picks. A metric of which none was scored is left out."""
        scores = {key: self._score(key, chosen) for key in self.statistics}
        return {key: score for key, score in scores.items() if score}

    def slices(self, by: str) -> dict[str, np.ndarray]:
        """A mask of items for each language, tone or sense. An item counts under each of its gold tones."""
        labels = [
            [entry] if isinstance(entry, str) else entry or [] for entry in self.results[0].column(BREAKDOWNS[by])
        ]
        names = sorted({name for entry in labels for name in entry})
        return {name: np.array([name in entry for entry in labels]) for name in names}

    @cached_property
    def statistics(self) -> dict[str, Array]:
        """For each metric, shape [seeds, items, strata, numbers]. A seed of which no item was scored is left out."""
        found = {
            key: [result.statistics(key) for result in self.results if key in result.summary.scores]
            for key in self.summary.signatures
        }
        return {key: np.stack(arrays) for key, arrays in found.items() if arrays}

    def totals(self, statistics: Array, chosen: np.ndarray) -> Array:
        return by_group(statistics[:, chosen], np.array(self.results[0].groups)[chosen].tolist())

    @cached_property
    def cost(self) -> dict[str, float]:
        """The mean of one cell."""
        return _means([result.cost | result.diagnostics for result in self.results])

    def _score(self, key: str, chosen: np.ndarray) -> Score | None:
        totals = self.totals(self.statistics[key], chosen)
        by_seed = tuple(float(value) for value in METRICS[key].score(totals.sum(1)) if np.isfinite(value))
        if not by_seed:
            return None
        low, high = interval(METRICS[key], totals) or (None, None)
        calibrations = [result.summary.calibration for result in self.results if key == "idio_tone"]
        return Score(
            value=fmean(by_seed),
            low=low,
            high=high,
            by_seed=by_seed,
            coverage=min(result.summary.coverage[key] for result in self.results),
            reliable=all(calibration.reliable for calibration in calibrations if calibration),
        )


def grouped(entries: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return list(groups.values())


def pool(results: Sequence[Result]) -> list[Row]:
    """Where a seed was run twice alike, as after an upgrade, the newer cell counts."""
    rows = []
    for alike in grouped(results, _identity):
        newest = {result.record.seed: result for result in sorted(alike, key=lambda result: result.record.created)}
        distinct = {result.record.score: result for _, result in sorted(newest.items())}
        rows.append(Row(sorted(newest), list(distinct.values())))
    for namesakes in grouped(rows, lambda row: _names(row.record)):
        for row, differences in zip(namesakes, differing([row.record for row in namesakes]), strict=True):
            row.differences = differences
    return rows


def differing(records: Sequence[CellRecord]) -> list[dict[str, Any]]:
    """Each record's values of the settings on which they disagree; failing that, of model revisions or data."""
    found: list[dict[str, Any]] = [{} for _ in records]
    aspects: list[Callable[[CellRecord], dict[str, Any]]] = [
        lambda record: record.settings,
        lambda record: {f"{name} revision": revision[:8] for name, revision in record.revisions.items()},
        lambda record: {"data": record.data_hash[:8]},
    ]
    for aspect in aspects:
        for places in grouped(range(len(records)), lambda place: digest(found[place])):
            values = {place: aspect(records[place]) for place in places}
            for name in sorted({name for entry in values.values() for name in entry}):
                if len({repr(entry.get(name)) for entry in values.values()}) > 1:
                    for place, entry in values.items():
                        found[place][name] = entry.get(name)
    return found


def _names(record: CellRecord) -> tuple[str, str, str]:
    return record.benchmark, record.model, record.variant


def _identity(result: Result) -> str:
    record, summary = result.record, result.summary
    made = [_names(record), record.settings, record.revisions, record.data_hash]
    return digest([made, summary.split, summary.items_hash, summary.signatures])


def _means(entries: Sequence[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for entry in entries for name in entry)
    return {name: fmean(entry[name] for entry in entries if name in entry) for name in names}
