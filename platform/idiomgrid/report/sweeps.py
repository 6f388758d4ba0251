"""A sweep's winner, and its trials as a table and a plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from idiomgrid.api.metrics.base import Description
from idiomgrid.errors import StepError
from idiomgrid.report.differences import differences
from idiomgrid.report.identity import grouped
from idiomgrid.report.leaderboard import cell_scores
from idiomgrid.report.results import read_results
from idiomgrid.report.tables import Entry, Table
from idiomgrid.report.terminal import print_tables
from idiomgrid.spec.sweep import VALIDATION_LOSS
from idiomgrid.store import migrate
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord

LOG_SCALE_RATIO = 30
TRIALS_FILE = "trials.json"


class TrialOutcome(NamedTuple):
    settings: Mapping[str, Any]
    score: float | None
    status: str
    records: Sequence[CellRecord] = ()


@dataclass(frozen=True)
class SweepResult:
    """Kept in the store, so that the page shows the very winner that best.yaml has."""

    name: str
    label: str
    higher_is_better: bool
    trials: list[tuple[dict[str, Any], float | None, str]]
    winner: int | None
    note: str = ""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for settings, _, _ in self.trials for name in settings))


_STORED = TypeAdapter(SweepResult)


def sweep_folder(name: str) -> str:
    return f"sweeps/{name.replace('/', '-').strip('.')}"


def conclude(store: Store, name: str, metric: str, trials: Sequence[TrialOutcome]) -> int:
    """Picks the winner by the metric's direction, the first among equals; prints the trials, and stores them."""
    scores = {place: trial.score for place, trial in enumerate(trials) if trial.score is not None}
    descriptions = []
    measures = set()
    for place in scores:
        results = read_results(store, trials[place].records)
        descriptions += [one.summary.descriptions[metric] for one in results if metric in one.summary.signatures]
        if results:
            measures.add(frozenset((one.items_key, one.summary.signatures.get(metric)) for one in results))
    description = descriptions[0] if descriptions else Description(metric, higher_is_better=metric != VALIDATION_LOSS)
    higher = description.higher_is_better
    winner = None
    if scores and len(measures) < 2:
        best = max if higher else min
        winner = best(scores, key=scores.__getitem__)
    outcomes = [(dict(trial.settings), trial.score, trial.status) for trial in trials]
    sweep = SweepResult(name, description.label, higher, outcomes, winner)
    print_tables([trial_table(sweep)])
    if not scores:
        raise StepError(f"no trial has a value of {metric}")
    if winner is None:
        raise StepError(f"{name}: its trials were scored on different items or in different ways, so none can win")
    store.files.write(f"{sweep_folder(name)}/trials.png", sweep_plot(sweep, "png"))
    store.files.write(f"{sweep_folder(name)}/{TRIALS_FILE}", _STORED.dump_json(sweep))
    return winner


def read_sweeps(store: Store, records: Sequence[CellRecord]) -> list[SweepResult]:
    """Those that these cells are trials of, and that have a result."""
    found = []
    for cells in grouped((record for record in records if record.sweep), lambda record: record.sweep):
        path = f"{sweep_folder(str(cells[0].sweep))}/{TRIALS_FILE}"
        try:
            stored = store.files.read(path)
            found.append(_from_cells(store, cells) if stored is None else _STORED.validate_json(stored))
        except ValidationError:
            store.warn_of_damage(path, "The sweep is left out; `idiomgrid sweep` writes the file again")
    return list(filter(None, found))


def trial_table(sweep: SweepResult) -> Table:
    """Best first."""
    names, sign = sweep.names, -1 if sweep.higher_is_better else 1
    ordered = sorted(enumerate(sweep.trials), key=lambda entry: (entry[1][1] is None, sign * (entry[1][1] or 0)))
    rows = []
    for place, (settings, score, status) in ordered:
        is_winner = place == sweep.winner
        row = [_setting(settings.get(name)) for name in names]
        row.append(Entry("-") if score is None else Entry(f"{score:.4f}", value=score, best=is_winner))
        row.append(Entry(status, ("winner",) if is_winner else ()))
        rows.append(row)
    note = "Scores are on validation data. The best of many is flattered by being picked: measure it on test data."
    header = [*names, sweep.label, "Status"]
    return Table(f"Sweep: {sweep.name}", header, rows, len(names), [*filter(None, [sweep.note]), note], name="sweep")


def sweep_plot(sweep: SweepResult, kind: str) -> bytes:
    """The score against each setting, as `png`, `svg` or `pdf`."""
    from idiomgrid.report.plots import COLOURS, new_figure, rendered

    names = sweep.names or ["trial"]
    scored = {place: trial for place, trial in enumerate(sweep.trials) if trial[1] is not None}
    with new_figure(0.8 + 3 * len(names), 3) as figure:
        panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
        for panel, name in zip(panels, names, strict=True):
            values: list[Any] = [settings.get(name) for settings, _, _ in scored.values()]
            if not all(map(_is_number, values)):
                values = list(map(str, values))
            elif values and min(values) > 0 and max(values) / min(values) > LOG_SCALE_RATIO:
                panel.set_xscale("log")
                panel.xaxis.set_major_formatter("{x:g}")
                panel.xaxis.set_minor_formatter("")
            elif len(set(values)) <= len(COLOURS):
                panel.set_xticks(sorted(set(values)))
            colours = [COLOURS[place == sweep.winner] for place in scored]
            panel.scatter(values, [score for _, score, _ in scored.values()], c=colours)
            panel.set_xlabel(name)
        panels[0].set_ylabel(f"{sweep.label} on validation data")
        return rendered(figure, kind)


def _from_cells(store: Store, records: Sequence[CellRecord]) -> SweepResult | None:
    """A sweep that has stored no trials, as it is still running or is an old one."""
    results = read_results(store, records)
    if not results:
        return None
    name, key = str(records[0].sweep), results[0].summary.headline
    cells = grouped(results, lambda result: result.record.benchmark)
    trials: list[tuple[dict[str, Any], float | None, str]] = []
    for alike, settings in zip(cells, differences([alike[0].record for alike in cells]), strict=True):
        of_seeds = [cell_scores(store, result.record) for result in alike]
        values = [scores[key] for scores in of_seeds if key in scores]
        done = len(values) == sum(record.benchmark == alike[0].record.benchmark for record in records)
        trials.append((settings, fmean(values) if done else None, "done" if done else "not finished"))
    winner = migrate.sweep_winner(store, sweep_folder(name), [settings for settings, _, _ in trials])
    note = "The winner is that of best.yaml, and may have been picked by another metric than this one."
    if winner is None:
        note = "No winner is stored; `idiomgrid sweep` picks one, and repeats no trial."
    metric = results[0].summary.descriptions[key]
    return SweepResult(name, metric.label, metric.higher_is_better, trials, winner, note)


def _setting(value: Any) -> Entry:
    return Entry(f"{value:g}", value=value) if _is_number(value) else Entry(str(value))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
