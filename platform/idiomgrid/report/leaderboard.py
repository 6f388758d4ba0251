"""Sorts results into boards: rows scored on the same items and gold, which share the headline's signature."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, permutations
from operator import attrgetter

from idiomgrid.report.board import Board, last_run
from idiomgrid.report.differences import differences
from idiomgrid.report.identity import cell_identity, grouped
from idiomgrid.report.results import MIN_COVERAGE, Result, read_result, read_results
from idiomgrid.report.rows import Row
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord

MOST_PARTS = 1000

Scorings = dict[str, dict[str, list[Result]]]
"""All of one row's scores: by metric and then by signature, newest first, the result of each seed."""


def boards(store: Store, records: Sequence[CellRecord], headline: str | None = None) -> list[Board]:
    """Of the cells that are scored, less sweep trials."""
    return boards_of(read_results(store, [record for record in records if record.sweep is None]), headline)


def boards_of(results: Sequence[Result], headline: str | None = None) -> list[Board]:
    """The boards of these results. `headline` orders the rows that have it, in place of their own."""
    found: list[Board] = []
    for same_items in grouped(_current(results), lambda result: result.items_key):
        boards_of_items = _boards_of_items(same_items, headline)
        for board in boards_of_items:
            board.shares_items = len(boards_of_items) > 1
        found += boards_of_items
    return found


def _boards_of_items(results: Sequence[Result], headline: str | None) -> list[Board]:
    columns: list[str] = []
    for result in sorted(results, key=lambda result: -result.last_run):
        columns += result.summary.descriptions
    rows: list[Scorings] = []
    first_runs = {}
    for cells in grouped(results, lambda result: result.row_key):
        first_runs[cells[0].row_key] = min(result.record.created for result in cells)
        scorings = _scorings(cells)
        if scorings:
            rows.append(scorings)

    found: list[Board] = []
    # Rows that lack the headline are ranked by one of their own.
    while rows:
        key = headline if headline and any(headline in row for row in rows) else _elected_headline(rows)
        found += _boards([row for row in rows if key in row], key, columns, first_runs)
        rows = [row for row in rows if key not in row]
    return found


def cell_scores(store: Store, record: CellRecord) -> dict[str, float]:
    """The scores that may be ranked. Empty until the cell is scored."""
    result = read_result(store, record)
    if result is None:
        return {}
    summary = result.summary
    return {key: value for key, value in summary.scores.items() if summary.coverage[key] >= MIN_COVERAGE}


def _elected_headline(rows: Sequence[Scorings]) -> str:
    """The headline that most rows were last scored with, and among equals the oldest row's.

    A row that lacks another's headline had no choice of its own, so it has no vote. Otherwise one model that a metric
    does not apply to would change the scores that all the others are shown with.
    """
    wishes = []
    for row in rows:
        results = chain.from_iterable(_results_in(row, key) for key in row)
        wish = max(results, key=last_run).summary.headline
        wishes.append(wish if wish in row else next(iter(row)))
    wished = set(wishes)
    votes = [wish for wish, row in zip(wishes, rows, strict=True) if wished <= row.keys()]
    return Counter(votes or wishes).most_common(1)[0][0]


def _results_in(scorings: Scorings, key: str) -> list[Result]:
    """A row's results in one metric, under every signature."""
    return list(chain.from_iterable(scorings.get(key, {}).values()))


def _signatures_in(rows: Sequence[Scorings], key: str) -> list[str]:
    """Each signature with which any of these rows was scored in a metric."""
    return list(dict.fromkeys(chain.from_iterable(row.get(key, ()) for row in rows)))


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
            before = [one for one in _results_in(found, key) if one.record.seed == seed]
            if not any(_replaces(one, result, key) for one in before):
                found.setdefault(key, {}).setdefault(signature, []).append(result)
    return found


def _boards(
    rows: Sequence[Scorings], headline: str, columns: Sequence[str], first_runs: Mapping[str, float]
) -> Iterator[Board]:
    """A board for each signature of the headline, the oldest first."""
    oldest_first = chain.from_iterable(reversed(row[headline]) for row in rows)
    for signature in dict.fromkeys(oldest_first):
        members = [row for row in rows if signature in row[headline]]
        signatures = {}
        rescored = []
        for key in dict.fromkeys(columns):
            known = _signatures_in(members, key)
            if key == headline:
                signatures[key] = signature
            elif known:
                signatures[key] = _commonest(members, key, headline, signature)
                if len(known) > 1:
                    rescored.append(key)
        made = [_row(row, headline, signatures) for row in members]
        for row in made:
            row.first_run = first_runs[row.results[0].row_key]
        _tell_apart(made)
        yield Board(headline, signatures, made, rescored)


def _tell_apart(rows: Sequence[Row]) -> None:
    """Gives each row the settings in which it differs from the others, and from those with its own names."""
    for row, shown in zip(rows, differences([row.record for row in rows]), strict=True):
        row.differences = shown
    for namesakes in grouped(rows, lambda row: (row.record.benchmark, *row.names)):
        for row, shown in zip(namesakes, differences([row.record for row in namesakes]), strict=True):
            row.suffix = shown


def _commonest(rows: Sequence[Scorings], key: str, headline: str, of_headline: str) -> str:
    """The signature that most rows have; among equals, the one scored with the headline, or else the newest."""

    def weight(signature: str) -> tuple[int, bool, float]:
        results: list[Result] = []
        for row in rows:
            results += row.get(key, {}).get(signature, [])
        row_count = len({result.row_key for result in results})
        with_headline = any(result.summary.signatures.get(headline) == of_headline for result in results)
        return row_count, with_headline, max(map(last_run, results))

    return max(_signatures_in(rows, key), key=weight)


def _row(scorings: Scorings, headline: str, signatures: dict[str, str]) -> Row:
    """In each metric, the scores with the board's signature, or else the row's newest, which are not comparable."""
    by_seed = {}
    sources = {}
    incomparable = set()
    for key, signature in signatures.items():
        if key not in scorings:
            continue
        if signature not in scorings[key]:
            incomparable.add(key)
            signature = next(iter(scorings[key]))
        results = sorted(scorings[key][signature], key=lambda result: result.record.seed)
        # Seeds that share their predictions count once.
        sources[key] = [same[0] for same in grouped(results, lambda result: result.predictions)]
        if key == headline:
            by_seed = {result.record.seed: result for result in results}
    return Row(by_seed=by_seed, sources=sources, results=sources[headline], incomparable=frozenset(incomparable))
