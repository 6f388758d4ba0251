"""A sweep's trials as a table and a plot."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from idiomgrid.metrics.registry import METRICS
from idiomgrid.report.leaderboard import HEADLINES, cell_scores
from idiomgrid.report.rows import differing, grouped
from idiomgrid.report.tables import Entry, Table
from idiomgrid.report.terminal import print_tables
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord

Trial = tuple[Mapping[str, Any], float | None, str]
"""The settings that were tried, the score if there is one, and the status."""

LOG_SCALE_RATIO = 30


def trial_table(trials: Sequence[Trial], metric: str, title: str = "Trials") -> Table:
    """Best first: the lowest of a loss, the highest of anything else."""
    names, sign = _setting_names(trials), 1 if metric.endswith("loss") else -1
    ordered = sorted(trials, key=lambda trial: (trial[1] is None, sign * (trial[1] or 0)))
    rows = [
        [
            *(_setting(settings.get(name)) for name in names),
            Entry("-") if score is None else Entry(f"{score:.4f}", value=score, best=score == ordered[0][1]),
            Entry(status),
        ]
        for settings, score, status in ordered
    ]
    note = "Scores are on validation data. The best of many is flattered by being picked: measure it on test data."
    return Table(title, [*names, _label(metric), "Status"], rows, len(names), [note])


def trial_plot(trials: Sequence[Trial], metric: str, kind: str) -> bytes:
    """The score against each setting, as `png` or `svg`."""
    from idiomgrid.report.plots import COLOURS, new_figure, rendered

    names = _setting_names(trials) or ["trial"]
    scored = [(settings, score) for settings, score, _ in trials if score is not None]
    best = (min if metric.endswith("loss") else max)((score for _, score in scored), default=None)
    with new_figure(0.8 + 3 * len(names), 3) as figure:
        panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
        for panel, name in zip(panels, names, strict=True):
            values: list[Any] = [settings.get(name) for settings, _ in scored]
            if not all(map(_is_number, values)):
                values = list(map(str, values))
            elif values and min(values) > 0 and max(values) / min(values) > LOG_SCALE_RATIO:
                panel.set_xscale("log")
                panel.xaxis.set_major_formatter("{x:g}")
                panel.xaxis.set_minor_formatter("")
            elif len(set(values)) <= len(COLOURS):
                panel.set_xticks(sorted(set(values)))
            panel.scatter(values, [score for _, score in scored], c=[COLOURS[score == best] for _, score in scored])
            panel.set_xlabel(name)
        panels[0].set_ylabel(f"{_label(metric)} on validation data")
        return rendered(figure, kind)


def stored_trials(store: Store, records: Sequence[CellRecord]) -> tuple[list[Trial], str] | None:
    """One sweep's trials, each the mean of its cells, and their metric. None if no trial was scored."""
    cells = grouped(records, lambda record: (record.benchmark, repr(record.settings), record.model, record.variant))
    scores = {record.id: cell_scores(store, record) for record in records}
    keys = dict.fromkeys(key for found in scores.values() for key in found)
    metric = next((key for key in (*HEADLINES, *keys) if key in keys), None)
    if metric is None:
        return None
    firsts = [alike[0] for alike in cells]
    varied = [name for name in ("model", "variant") if len({getattr(record, name) for record in firsts}) > 1]
    trials: list[Trial] = []
    for alike, settings in zip(cells, differing(firsts), strict=True):
        values = [scores[record.id][metric] for record in alike if metric in scores[record.id]]
        names, done = {name: getattr(alike[0], name) for name in varied}, len(values) == len(alike)
        trials.append((names | settings, fmean(values) if done else None, "done" if done else "not finished"))
    return trials, metric


def _setting_names(trials: Sequence[Trial]) -> list[str]:
    return list(dict.fromkeys(name for settings, _, _ in trials for name in settings))


def _setting(value: Any) -> Entry:
    return Entry(f"{value:g}", value=value) if _is_number(value) else Entry(str(value))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _label(metric: str) -> str:
    return METRICS[metric].label if metric in METRICS else metric


def print_trials(trials: Sequence[Trial], metric: str) -> None:
    print_tables([trial_table(trials, metric)])


def plot_trials(trials: Sequence[Trial], metric: str, path: Path) -> None:
    path.write_bytes(trial_plot(trials, metric, path.suffix.removeprefix(".")))
