"""Boards: rows that were scored on the same items against the same gold, and share the headline's signature."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations
from operator import attrgetter

import numpy as np

from idiomgrid.api.metrics.base import Description
from idiomgrid.errors import InputError
from idiomgrid.report.differences import differences
from idiomgrid.report.identity import cell_identity, grouped
from idiomgrid.report.parts import column_and_count, in_quantiles, numbers_of, places_by_value
from idiomgrid.report.results import MIN_COVERAGE, Result, read_result, read_results
from idiomgrid.report.rows import Floor, Row, merit
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord

MOST_PARTS = 1000

Scorings = dict[str, dict[str, list[Result]]]
"""All of one row's scores: by metric and then by signature, newest first, the result of each seed."""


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
        return {
            key: next(row.description(key) for row in self.rows if key in row.sources.keys() - row.incomparable)
            for key in self.signatures
        }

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
        return {term: meaning for row in self.rows for term, meaning in row.terms.items()}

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

    @cached_property
    def newest(self) -> Result:
        """The result that ran last, whose record describes the items."""
        return max((result for row in self.rows for result in row.results), key=lambda result: result.last_run)

    @property
    def title(self) -> str:
        names = ", ".join(self.benchmarks[:3]) + (", ..." if len(self.benchmarks) > 3 else "")
        how = f"; {self.headline}: {self.signatures[self.headline]}" * self.shares_items
        return f"{names}: {self.newest.data} (data {self.newest.record.data_hash[:8]}{how})"

    @cached_property
    def ranking(self) -> list[tuple[int | None, Row]]:
        """Best first; equal scores share a place, and a row without a rankable score has none."""
        merits = {
            row: merit(self.metrics[self.headline], score.value)
            for row in self.rows
            if self.is_ranked and (score := row.scores.get(self.headline)) and score.ranked
        }
        places: dict[float, int] = {}
        order = enumerate(sorted(merits, key=lambda row: -merits[row]), 1)
        ranked = [(places.setdefault(merits[row], place), row) for place, row in order]
        return [*ranked, *((None, row) for row in self.rows if row not in merits)]

    @cached_property
    def leaders(self) -> dict[str, set[Row]]:
        """The rows that may be shown to lead in each metric: none if all are equal, or the best is on its floor."""
        return {key: self._leaders(key) for key in self.signatures}

    def _leaders(self, key: str) -> set[Row]:
        scores = {row: score for row in self.rows if (score := row.scores.get(key)) and score.ranked and score.reliable}
        merits = {row: merit(self.metrics[key], score.value) for row, score in scores.items()}
        if not self.is_ranked or not merits or max(merits.values()) - min(merits.values()) < 1e-9:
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
        found: list[tuple[Row, Row]] = []
        alike: dict[object, list[Row]] = defaultdict(list)
        for row in self.rows:
            for new in row.baselines.values():
                candidates = alike[new.baseline, _stored_scores(new, self.headline)]
                if same := next((old for old in candidates if _same_baseline(old, new)), None):
                    same.sources = new.sources | same.sources
                else:
                    candidates.append(new)
                    found.append((new, row))
        for namesakes in grouped(found, lambda entry: entry[0].baseline):
            for baseline, row in namesakes if len(namesakes) > 1 else ():
                baseline.differences = baseline.suffix = {"for": self.label(row)}
        return sorted((baseline for baseline, _ in found), key=lambda baseline: not baseline.ignores_input)

    @cached_property
    def breakdowns(self) -> dict[str, Result]:
        """What the items can be split by, to the newest result that has it."""
        results = [result for row in self.rows for results in row.sources.values() for result in results]
        return {by: result for result in sorted(results, key=lambda one: one.last_run) for by in result.breakdowns}

    def places(self, by: str) -> dict[str, np.ndarray]:
        """The items that have each value."""
        if not (order := self.newest.summary.parts.get(by)):
            return self.breakdowns[by].parts(by) if by in self.breakdowns else {}
        # Rows may disagree about an item, such as whether they trained on it, but are compared on the same ones.
        columns = zip(*(result.column(by) for row in self.rows for result in row.results), strict=True)
        return places_by_value([next((one for one in order if one in values), None) for values in columns])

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
            self._parts[by] = {
                name: replace(self, rows=[replace(row, places=places) for row in self.rows])
                for name, places in parts.items()
            }
        return self._parts[by]

    def showing(self, keys: Sequence[str]) -> "Board":
        """With only the headline and these metrics."""
        kept = [key for key in dict.fromkeys([self.headline, *keys]) if key in self.signatures]
        rows = [
            replace(row, sources={key: row.sources[key] for key in kept if key in row.sources}) for row in self.rows
        ]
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


def boards(store: Store, records: Sequence[CellRecord], headline: str | None = None) -> list[Board]:
    """Of the cells that are scored, less sweep trials."""
    return boards_of(read_results(store, [record for record in records if record.sweep is None]), headline)


def boards_of(results: Sequence[Result], headline: str | None = None) -> list[Board]:
    found: list[Board] = []
    for alike in grouped(_current(results), lambda result: result.items_key):
        newest_first = sorted(alike, key=lambda result: -result.last_run)
        columns = [key for result in newest_first for key in result.summary.descriptions]
        rows = list(filter(None, map(_scorings, grouped(alike, lambda result: result.row_key))))
        first_runs = {result.row_key: result.record.created for result in sorted(alike, key=_created, reverse=True)}
        # Rows that lack the headline are ranked by one of their own.
        while rows:
            key = headline if headline and any(headline in row for row in rows) else _elected_headline(rows)
            found += _boards([row for row in rows if key in row], key, columns, first_runs)
            rows = [row for row in rows if key not in row]
    for board in found:
        board.shares_items = sum(other.newest.items_key == board.newest.items_key for other in found) > 1
    return found


def cell_scores(store: Store, record: CellRecord) -> dict[str, float]:
    """The scores that may be ranked. Empty until the cell is scored."""
    result = read_result(store, record)
    scores = result.summary.scores.items() if result else ()
    return {key: value for key, value in scores if result and result.summary.coverage[key] >= MIN_COVERAGE}


def _elected_headline(rows: Sequence[Scorings]) -> str:
    """The headline that most rows were last scored with, and among equals the oldest row's.

    A row that lacks another's headline had no choice of its own, so it has no vote. Otherwise one model that a metric
    does not apply to would change the scores that all the others are shown with.
    """
    wishes = []
    for row in rows:
        results = [result for by_signature in row.values() for results in by_signature.values() for result in results]
        wish = max(results, key=lambda result: result.last_run).summary.headline
        wishes.append(wish if wish in row else next(iter(row)))
    wished = set(wishes)
    votes = [wish for wish, row in zip(wishes, rows, strict=True) if wished <= row.keys()]
    return Counter(votes or wishes).most_common(1)[0][0]


def _created(result: Result) -> float:
    return result.record.created


def _current(results: Sequence[Result]) -> list[Result]:
    """Less those of cells that were since done again: with corrected answers, or against fuller gold."""

    def corrects(new: Result, old: Result) -> bool:
        has_fuller_gold = old.lacks_further_references and not new.lacks_further_references
        if has_fuller_gold and cell_identity(new.record) == cell_identity(old.record):
            return new.items_key != old.items_key
        wrong = old.summary.signatures.keys() <= set(old.summary.outdated)
        return wrong and not new.summary.outdated and new.last_run > old.last_run

    names = attrgetter("benchmark", "model", "variant", "seed", "data_hash")
    corrected = set()
    for same in grouped(results, lambda result: names(result.record)):
        corrected |= {old for old, new in permutations(same, 2) if corrects(new, old)}
    return [result for result in results if result not in corrected]


def _replaces(newer: Result, older: Result, key: str) -> bool:
    """A corrected score replaces the old one. One with other settings, such as another judge, stands beside it."""

    def age(result: Result) -> tuple[int, bool]:
        return result.summary.descriptions[key].version, key not in result.summary.outdated

    return age(newer) > age(older) or newer.summary.signatures[key] == older.summary.signatures[key]


def _scorings(cells: Sequence[Result]) -> Scorings:
    """A seed may have been scored several times, with other metrics."""
    found: Scorings = {}
    newest: dict[int, Result] = {}
    for result in sorted(cells, key=lambda result: -result.last_run):
        seed, summary = result.record.seed, result.summary
        if newest.setdefault(seed, result).predictions != result.predictions:
            continue
        for key, signature in summary.signatures.items():
            before = [one for ones in found.get(key, {}).values() for one in ones if one.record.seed == seed]
            if not any(_replaces(one, result, key) for one in before):
                found.setdefault(key, {}).setdefault(signature, []).append(result)
    return found


def _boards(
    rows: Sequence[Scorings], headline: str, columns: Sequence[str], first_runs: Mapping[str, float]
) -> Iterator[Board]:
    for signature in dict.fromkeys(signature for row in rows for signature in reversed(row[headline])):
        members = [row for row in rows if signature in row[headline]]
        keys = [key for key in dict.fromkeys(columns) if any(key in row for row in members)]
        signatures = {
            key: signature if key == headline else _commonest(members, key, headline, signature) for key in keys
        }
        made = [_row(row, headline, signatures) for row in members]
        for row, shown in zip(made, differences([row.record for row in made]), strict=True):
            row.differences, row.first_run = shown, first_runs[row.results[0].row_key]
        for namesakes in grouped(made, lambda row: (row.record.benchmark, row.record.model, row.record.variant)):
            for row, shown in zip(namesakes, differences([row.record for row in namesakes]), strict=True):
                row.suffix = shown
        several = [key for key in keys if len({one for row in members for one in row.get(key, ())}) > 1]
        yield Board(headline, signatures, made, [key for key in several if key != headline])


def _commonest(rows: Sequence[Scorings], key: str, headline: str, of_headline: str) -> str:
    """The signature that most rows have; among equals, the one scored with the headline, or else the newest."""

    def weight(signature: str) -> tuple[int, bool, float]:
        every = [result for row in rows for result in row.get(key, {}).get(signature, ())]
        together = any(result.summary.signatures.get(headline) == of_headline for result in every)
        return len({result.row_key for result in every}), together, max(result.last_run for result in every)

    return max(dict.fromkeys(signature for row in rows for signature in row.get(key, ())), key=weight)


def _row(scorings: Scorings, headline: str, signatures: dict[str, str]) -> Row:
    chosen = {
        key: sorted(found.get(signature) or next(iter(found.values())), key=lambda result: result.record.seed)
        for key, signature in signatures.items()
        if (found := scorings.get(key))
    }
    sources = {key: [same[0] for same in grouped(ones, lambda one: one.predictions)] for key, ones in chosen.items()}
    return Row(
        by_seed={result.record.seed: result for result in chosen[headline]},
        sources=sources,
        results=sources[headline],
        incomparable=frozenset(key for key in chosen if signatures[key] not in scorings[key]),
    )


def _stored_scores(baseline: Row, key: str) -> frozenset[float | None]:
    results = baseline.sources.get(key, ())
    return frozenset(result.summary.baselines[str(baseline.baseline)].scores.get(key) for result in results)


def _same_baseline(one: Row, other: Row) -> bool:
    shared = one.sources.keys() & other.sources.keys()
    return all(_stored_scores(one, key) == _stored_scores(other, key) for key in shared)
