"""A row of the leaderboard, and its scores against their floors."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from statistics import fmean, stdev
from typing import Any

import numpy as np

from idiomgrid.api.metrics.aggregators import Array
from idiomgrid.api.metrics.base import Description
from idiomgrid.api.panels import Panel
from idiomgrid.engine.scoring.significance import by_group, interval, paired_test, pooled, reconciled
from idiomgrid.engine.scoring.stored import Summary
from idiomgrid.report.identity import as_text, is_seeded, made_with
from idiomgrid.report.naming import listed
from idiomgrid.report.results import MIN_COVERAGE, Result
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.curves import Point, read_curve

_OF_OTHER_ROWS = {"overrides": {"models", "variants"}}
"""A run's lists of rows, which every row would repeat."""
MODEL_BASELINES = ("options_only", "no_picture")
"""These ask a row's own model, so each row has its own."""


@dataclass(frozen=True)
class Floor:
    """The best of the baselines that ignore the input."""

    baseline: str
    value: float
    p: float | None
    """Of the paired test against it. None where the two share no scored item."""


@dataclass(frozen=True)
class Score:
    value: float
    bounds: tuple[float, float] | None
    """The 95% interval."""
    by_seed: tuple[float, ...]
    items: int
    """How many were scored."""
    coverage: float
    reliable: bool
    """False when the judge does not beat a constant answer, or the metric doubts itself on this data."""
    outdated: bool
    """Written by a release that computed it otherwise."""
    comparable: bool
    """False when its signature is not the board's."""
    floor: Floor | None
    above_floor: bool | None
    """None without a floor."""

    @property
    def spread(self) -> float | None:
        return stdev(self.by_seed) if len(self.by_seed) > 1 else None

    @property
    def ranked(self) -> bool:
        return self.coverage >= MIN_COVERAGE and self.comparable

    @property
    def can_win(self) -> bool:
        return self.ranked and self.reliable and self.above_floor is not False


@dataclass(eq=False)
class Row:
    by_seed: dict[int, Result]
    """Where the board's headline is, for each seed."""
    sources: dict[str, list[Result]]
    """Where each metric's scores are: in a result for each seed, or in just one where the seed changes nothing."""
    results: list[Result]
    """Those of the board's headline, each once."""
    differences: dict[str, Any] = field(default_factory=dict)
    """What sets this row apart from the board's others, besides its names."""
    suffix: dict[str, Any] = field(default_factory=dict)
    """The settings that tell it from a row with the same names."""
    first_run: float = 0.0
    """When its oldest cell was started. Scoring it again does not change that."""
    incomparable: frozenset[str] = frozenset()
    baseline: str | None = None
    """If set, the row shows this baseline, which is stored with the results."""
    baseline_of: list[str] = field(default_factory=list)
    """The labels of the rows that have this baseline, where others have another of the same name."""
    places: np.ndarray | None = None
    """If set, only these items count."""

    @classmethod
    def of(cls, result: Result) -> "Row":
        """One cell by itself."""
        return cls({result.record.seed: result}, {key: [result] for key in result.summary.signatures}, [result])

    @property
    def seeds(self) -> list[int]:
        return list(self.by_seed)

    @property
    def record(self) -> CellRecord:
        return self.results[0].record

    @property
    def summary(self) -> Summary:
        return self.results[0].summary

    @property
    def summaries(self) -> list[Summary]:
        """Of all the results that a score is taken from."""
        results = dict.fromkeys(chain(self.results, *self.sources.values()))
        return [result.summary for result in results]

    @property
    def names(self) -> tuple[str, str]:
        """The model and the variant, which rows with other settings may share."""
        return self.record.model, self.record.variant

    @property
    def variant(self) -> str:
        name = self.baseline or self.record.variant
        suffix = f"for={listed(self.baseline_of)}" if self.baseline_of else ", ".join(as_text(self.suffix))
        return f"{name} ({suffix})" if suffix else name

    @property
    def settings(self) -> tuple[str, ...]:
        """The differences that `variant` does not show, and the other set that the row learnt from."""
        other = self.record.data.trained_on if self.record.data and not self.baseline else None
        rest = {name: value for name, value in self.differences.items() if name not in (*self.suffix, "data.train")}
        return (*as_text(rest), *([f"trained on {other}"] if other else []))

    @property
    def provenance(self) -> dict[str, Any]:
        """What a colleague needs to repeat the row. Older stores lack the last two."""
        record, settings = self.record, made_with(self.record)
        return {
            "revisions": self.results[0].revisions,
            "prompt": settings.get("prompt"),
            "settings": settings,
            "dataset": record.data and record.data.model_dump(),
            "origin": record.origin
            and record.origin.model_dump(include={"file", "overrides", "versions"}, exclude=_OF_OTHER_ROWS),
        }

    @property
    def meaning(self) -> str:
        """What the variant or baseline does, where the store has that."""
        return self.summary.baselines[self.baseline].meaning if self.baseline else self.record.method_meaning or ""

    @property
    def seeded(self) -> bool:
        return len(self.seeds) == len(self.results) and is_seeded(self.results[0].recipes)

    @property
    def warnings(self) -> list[str]:
        """What is wrong with the answers, or with a score of them. Those of only some seeds say which."""
        if self.baseline:
            return []
        seeds: dict[str, list[str]] = {}
        for result in self.results:
            doubted = ", ".join(result.summary.label(key) for key in result.summary.cautions if key in self.sources)
            doubts = [f"{doubted} cannot be trusted here"] if doubted else []
            for warning in result.warnings + doubts:
                seeds.setdefault(warning, []).append(str(result.record.seed))
        return [
            warning if len(of) == len(self.results) else f"seed {', '.join(of)}: {warning}"
            for warning, of in seeds.items()
        ]

    @property
    def unread(self) -> int:
        """How many replies could not be read, in all seeds together."""
        return 0 if self.baseline else sum(result.summary.unread for result in self.results)

    @property
    def replies(self) -> int:
        """How many replies there were to read, in all seeds together. Likelihoods are no replies."""
        return 0 if self.baseline else sum(result.summary.replies for result in self.results)

    @property
    def unread_details(self) -> tuple[str, ...]:
        """The count of unread replies, for where there is no room for the warning."""
        return (f"{self.unread:,} of {self.replies:,} replies unread",) if self.unread else ()

    @property
    def omitted(self) -> dict[str, str]:
        """Each metric that it has no score in, to the reason."""
        reasons: dict[str, str] = {}
        for summary in self.summaries:
            reasons |= summary.omitted
        return {key: reason for key, reason in reasons.items() if key not in self.sources}

    @property
    def panels(self) -> list[Panel]:
        """What its metrics and its method add to the page, for its first seed."""
        by_title: dict[str, Panel] = {}
        for key in self.sources:
            result = self.source(key, self.results[0])
            if result:
                by_title |= {panel.title: panel for panel in result.panels}
        return list(by_title.values())

    @property
    def terms(self) -> dict[str, str]:
        """The words that its metrics explain."""
        terms: dict[str, str] = {}
        for summary in self.summaries:
            terms |= summary.terms
        return terms

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(summary.notes for summary in self.summaries)))

    @cached_property
    def cost(self) -> dict[str, float]:
        """The mean of one cell."""
        values = defaultdict(list)
        for result in self.results:
            for name, value in (result.cost | result.reported("predict", "diagnostics")).items():
                values[name].append(value)
        return {name: fmean(of_seeds) for name, of_seeds in values.items()}

    @property
    def curves(self) -> list[list[Point]]:
        """Of training, for each seed and fold."""
        curves = []
        for result in self.results:
            curves += [read_curve(result.store, key) for key in result.model_steps("train")]
        return curves

    def description(self, key: str) -> Description:
        return self.sources[key][0].summary.descriptions[key]

    def source(self, key: str, seed: Result) -> Result | None:
        """Where this metric's scores of one seed's predictions are."""
        return next((result for result in self.sources[key] if result.predictions == seed.predictions), None)

    def signature(self, key: str) -> str:
        return self.sources[key][0].summary.signatures[key]

    @cached_property
    def scores(self) -> dict[str, Score]:
        """A metric of which no item was scored is left out."""
        scores = {key: self._score(key) for key in self.sources}
        return {key: score for key, score in scores.items() if score}

    @property
    def baselines(self) -> dict[str, "Row"]:
        """Each baseline that was scored beside this row, on the same items."""
        sources: dict[str, dict[str, list[Result]]] = {}
        for key, results in self.sources.items():
            for name, baseline in results[0].summary.baselines.items():
                if key in baseline.scores and key not in self.incomparable:
                    # Seeds mostly share their baselines, which then count once.
                    having = [result for result in results if name in result.summary.baselines]
                    distinct = {result.summary.baselines[name].scores.get(key): result for result in having}
                    sources.setdefault(name, {})[key] = list(distinct.values())
        return {
            name: Row({}, found, next(iter(found.values())), baseline=name, places=self.places)
            for name, found in sources.items()
        }

    @property
    def ignores_input(self) -> bool:
        return self.baseline is not None and self.summary.baselines[self.baseline].ignores_input

    def counts_towards_floor(self, key: str) -> bool:
        """Whether this row is a baseline that may set the metric's floor."""
        return self.ignores_input or (self.baseline is not None and self.description(key).strict_floor)

    @property
    def groups(self) -> np.ndarray:
        groups = self.results[0].groups
        return groups if self.places is None else groups[self.places]

    def statistics(self, key: str) -> Array | None:
        """Shape [seeds, items, strata, numbers]. A seed of which no item was scored is left out."""
        arrays = [
            result.statistics(key, self.baseline)[slice(None) if self.places is None else self.places]
            for result in self.sources[key]
            if key in (result.summary.baselines[self.baseline] if self.baseline else result.summary).scores
        ]
        return np.stack(arrays) if arrays else None

    def value(self, key: str) -> float | None:
        """The score alone, which is quicker than with its interval and floor."""
        statistics = self.statistics(key)
        value = np.nan if statistics is None else pooled(self.description(key), statistics)
        return value if np.isfinite(value) else None

    def _score(self, key: str) -> Score | None:
        metric, summaries = self.description(key), [result.summary for result in self.sources[key]]
        statistics = self.statistics(key)
        if statistics is None:
            return None
        totals = by_group(statistics, self.groups)
        by_seed = tuple(float(value) for value in metric.score(totals.sum(1)) if np.isfinite(value))
        if not by_seed:
            return None
        # Chance is the same for every item, and is known exactly.
        bounds = None if self.baseline and np.ptp(metric.score(totals)) < 1e-9 else interval(metric, totals)
        value, floor, above = fmean(by_seed), None if self.baseline else self._floor(key), None
        if floor:
            bounds, differs = reconciled(bounds, floor.value, floor.p or 1.0)
            above = differs and merit(metric, value) > merit(metric, floor.value)
        return Score(
            value=value,
            bounds=bounds,
            by_seed=by_seed,
            items=int(statistics[..., -1].any(axis=(0, 2)).sum()),
            coverage=1.0 if self.baseline else min(summary.coverage[key] for summary in summaries),
            reliable=not any(key in summary.unreliable or key in summary.cautions for summary in summaries),
            outdated=any(key in summary.outdated for summary in summaries),
            comparable=key not in self.incomparable,
            floor=floor,
            above_floor=above,
        )

    def _floor_baselines(self, key: str) -> dict["Row", float]:
        """The baselines that may set the floor, with their scores."""
        own = replace(self, sources={key: self.sources[key]}, incomparable=frozenset())
        values = {row: row.value(key) for row in own.baselines.values() if row.counts_towards_floor(key)}
        return {row: value for row, value in values.items() if value is not None}

    def _floor(self, key: str) -> Floor | None:
        metric, values = self.description(key), self._floor_baselines(key)
        if not values:
            return None
        best = max(values, key=lambda row: merit(metric, values[row]))
        totals = paired_totals(key, self, best)
        return Floor(str(best.baseline), values[best], totals and paired_test(metric, *totals))

    def floor_without_model(self, key: str) -> float | None:
        """The floor of the test set itself, such as chance, whichever model answers."""
        values = [value for row, value in self._floor_baselines(key).items() if row.baseline not in MODEL_BASELINES]
        return max(values, key=lambda value: merit(self.description(key), value), default=None)


def merit(metric: Description, value: float) -> float:
    """Larger for the better score, whichever way the metric points. Equal for scores that differ by rounding alone."""
    return round(value if metric.higher_is_better else -value, 12)


def paired_totals(key: str, first: Row, second: Row) -> tuple[Array, Array] | None:
    """Both rows' totals by group, over the items that all of their seeds have a score for."""
    ours, theirs = first.statistics(key), second.statistics(key)
    if ours is None or theirs is None:
        return None
    shared = np.asarray(ours[..., -1].any(2).all(0) & theirs[..., -1].any(2).all(0))
    if not shared.any():
        return None
    return by_group(ours[:, shared], first.groups[shared]), by_group(theirs[:, shared], first.groups[shared])
