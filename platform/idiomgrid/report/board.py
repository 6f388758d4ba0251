"""A board: its rows, their ranking and floors, and its parts. `leaderboard.py` decides which rows share one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np

from idiomgrid.api.metrics.base import Description
from idiomgrid.errors import InputError
from idiomgrid.report.parts import column_and_count, in_quantiles, numbers_of, places_by_value
from idiomgrid.report.results import Result
from idiomgrid.report.rows import Floor, Row, Score, merit
from idiomgrid.store.curves import Point

MOST_PARTS = 1000


@dataclass(eq=False)
class Board:
    headline: str
    signatures: dict[str, str]
    """In the order of the columns."""
    rows: list[Row]
    """In the order in which they first ran."""
    rescored: list[str] = field(default_factory=list)
    """The other metrics that were also scored with another signature."""
    shares_items: bool = False
    """Another board has the same items, scored in another way."""
    _parts: dict[str, dict[str, "Board"]] = field(default_factory=dict, init=False)

    @property
    def keys(self) -> list[str]:
        return list(self.signatures)

    @cached_property
    def metrics(self) -> dict[str, Description]:
        """Each column's metric, as the first row that is comparable in it describes it."""
        found = {}
        for key in self.signatures:
            row = next(row for row in self.rows if key in row.sources and key not in row.incomparable)
            found[key] = row.description(key)
        return found

    @cached_property
    def benchmarks(self) -> list[str]:
        return list(dict.fromkeys(row.record.benchmark for row in self.rows))

    @cached_property
    def models(self) -> list[str]:
        return list(dict.fromkeys(row.record.model for row in self.rows))

    @cached_property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(row.variant for row in self.rows))

    @property
    def terms(self) -> dict[str, str]:
        """The words that its metrics explain."""
        terms: dict[str, str] = {}
        for row in self.rows:
            terms |= row.terms
        return terms

    @property
    def items(self) -> int:
        return len(self.rows[0].groups)

    @cached_property
    def groups(self) -> int:
        """How many independent items there are."""
        return len(np.unique(self.rows[0].groups))

    @property
    def is_ranked(self) -> bool:
        """A part of a board is not, if it is one item."""
        return self.rows[0].places is None or self.groups > 1

    @property
    def results(self) -> list[Result]:
        """Those of every row's headline."""
        return list(chain.from_iterable(row.results for row in self.rows))

    @cached_property
    def newest(self) -> Result:
        """The result that ran last, whose record describes the items."""
        return max(self.results, key=last_run)

    @property
    def title(self) -> str:
        names = ", ".join(self.benchmarks[:3]) + (", ..." if len(self.benchmarks) > 3 else "")
        how = f"; {self.headline}: {self.signatures[self.headline]}" if self.shares_items else ""
        return f"{names}: {self.newest.data} (data {self.newest.record.data_hash[:8]}{how})"

    def ranked_scores(self, key: str) -> dict[Row, Score]:
        """The rows' scores in this metric that may be ranked."""
        if not self.is_ranked:
            return {}
        return {row: row.scores[key] for row in self.rows if key in row.scores and row.scores[key].ranked}

    @cached_property
    def ranking(self) -> list[tuple[int | None, Row]]:
        """Best first; equal scores share a place, and a row without a rankable score has none."""
        metric = self.metrics[self.headline]
        merits = {row: merit(metric, score.value) for row, score in self.ranked_scores(self.headline).items()}
        best_first = sorted(merits, key=lambda row: -merits[row])
        place_of_merit: dict[float, int] = {}
        ranking: list[tuple[int | None, Row]] = []
        for place, row in enumerate(best_first, 1):
            shared_place = place_of_merit.setdefault(merits[row], place)
            ranking.append((shared_place, row))
        return ranking + [(None, row) for row in self.rows if row not in merits]

    @property
    def curves(self) -> dict[Row, list[list[Point]]]:
        """The loss curves of each row that was trained, the best row first."""
        curves = {row: row.curves for _, row in self.ranking}
        return {row: own for row, own in curves.items() if own}

    @cached_property
    def leaders(self) -> dict[str, set[Row]]:
        """The rows that may be shown to lead in each metric: none if all are equal, or the best is on its floor."""
        return {key: self._leaders(key) for key in self.signatures}

    def _leaders(self, key: str) -> set[Row]:
        scores = {row: score for row, score in self.ranked_scores(key).items() if score.reliable}
        merits = {row: merit(self.metrics[key], score.value) for row, score in scores.items()}
        if not merits or max(merits.values()) - min(merits.values()) < 1e-9:
            return set()
        best = max(merits.values())
        return {row for row in merits if merits[row] == best and scores[row].can_win}

    @cached_property
    def floors(self) -> dict[str, list[Floor]]:
        """The floors that the rows have in each metric, each once, the easiest to beat first."""
        found = {}
        for key, metric in self.metrics.items():
            scores = [row.scores[key] for row in self.rows if key in row.scores.keys() - row.incomparable]
            floors = {merit(metric, score.floor.value): score.floor for score in scores if score.floor}
            found[key] = [floors[level] for level in sorted(floors)]
        return found

    @cached_property
    def baselines(self) -> list[Row]:
        """Each once, unless rows have different ones, as when they were trained on other data."""
        rows_of: dict[Row, list[Row]] = {}
        alike: dict[object, list[Row]] = defaultdict(list)
        for row in self.rows:
            for new in row.baselines.values():
                candidates = alike[new.baseline, _stored_scores(new, self.headline)]
                same = next((old for old in candidates if _same_baseline(old, new)), None)
                if same:
                    same.sources = new.sources | same.sources
                    rows_of[same].append(row)
                else:
                    candidates.append(new)
                    rows_of[new] = [row]
        counts = Counter(baseline.baseline for baseline in rows_of)
        for baseline, rows in rows_of.items():
            if counts[baseline.baseline] > 1:
                baseline.baseline_of = list(map(self.label, rows))
                baseline.differences = baseline.suffix = {"for": ", ".join(baseline.baseline_of)}
        return sorted(rows_of, key=lambda baseline: not baseline.ignores_input)

    @cached_property
    def breakdowns(self) -> dict[str, Result]:
        """What the items can be split by, to the newest result that has it."""
        results: list[Result] = []
        for row in self.rows:
            results += chain.from_iterable(row.sources.values())
        newest: dict[str, Result] = {}
        for result in sorted(results, key=last_run):
            newest |= dict.fromkeys(result.breakdowns, result)
        return newest

    def places(self, by: str) -> dict[str, np.ndarray]:
        """The items that have each value."""
        order = self.newest.summary.parts.get(by)
        if not order:
            return self.breakdowns[by].parts(by) if by in self.breakdowns else {}
        # Rows may disagree about an item, such as whether they trained on it, but are compared on the same ones.
        agreed = []
        for values in zip(*(result.column(by) for result in self.results), strict=True):
            agreed.append(next((value for value in order if value in values), None))
        return places_by_value(agreed)

    def parts(self, by: str) -> dict[str, "Board"]:
        """The same rows on each language, gold label, value of a column, or quantile of a numeric one."""
        if by not in self._parts:
            column, count = column_and_count(by, self.breakdowns)
            values = self.places(column)
            if count is not None and values and (count < 2 or not numbers_of(values)):
                raise InputError(f"--by {by}: quantiles need a column of numbers, and a count of 2 or more")
            parts = in_quantiles(values, count)
            if len(parts) > MOST_PARTS:
                raise InputError(f"--by {by}: it has {len(parts):,} values; pick a column with {MOST_PARTS:,} at most")
            self._parts[by] = {name: self._on_items(places) for name, places in parts.items()}
        return self._parts[by]

    def _on_items(self, places: np.ndarray) -> "Board":
        return replace(self, rows=[replace(row, places=places) for row in self.rows])

    def showing(self, keys: Sequence[str]) -> "Board":
        """With only the headline and these metrics."""
        kept = [key for key in dict.fromkeys([self.headline, *keys]) if key in self.signatures]
        rows = []
        for row in self.rows:
            sources = {key: row.sources[key] for key in kept if key in row.sources}
            rows.append(replace(row, sources=sources))
        rescored = [key for key in self.rescored if key in kept]
        return replace(self, signatures={key: self.signatures[key] for key in kept}, rows=rows, rescored=rescored)

    def label(self, row: Row) -> str:
        """As much of a row's names as this board needs."""
        if row.baseline:
            return row.variant
        benchmark = [row.record.benchmark] if len(self.benchmarks) > 1 else []
        model = [row.record.model] if len(self.models) > 1 else []
        variant = [] if model and len(self.variants) == 1 else [row.variant]
        return " ".join([*benchmark, *model, *variant])


def last_run(result: Result) -> float:
    return result.last_run


def _stored_scores(baseline: Row, key: str) -> frozenset[float | None]:
    results = baseline.sources.get(key, ())
    return frozenset(result.summary.baselines[str(baseline.baseline)].scores.get(key) for result in results)


def _same_baseline(one: Row, other: Row) -> bool:
    shared = one.sources.keys() & other.sources.keys()
    return all(_stored_scores(one, key) == _stored_scores(other, key) for key in shared)
