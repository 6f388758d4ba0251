"""Scores a file of predictions in this process, with no leaderboard."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from idiomgrid.api.metrics.answers import Answers
from idiomgrid.api.metrics.base import MetricRequest, Unavailable
from idiomgrid.api.metrics.picks import PickingMetric
from idiomgrid.api.metrics.registry import METRICS, key_of
from idiomgrid.api.tasks.base import task_named
from idiomgrid.data.predictions import read_predictions
from idiomgrid.data.sources import read_data
from idiomgrid.data.splits import Partition
from idiomgrid.engine.scoring import degenerate
from idiomgrid.engine.scoring.measuring import Picker, Scores
from idiomgrid.engine.scoring.scratch import Pin, Scratch
from idiomgrid.engine.scoring.selection import Selection, select
from idiomgrid.engine.scoring.steps import has_text
from idiomgrid.engine.scoring.stored import headline_of
from idiomgrid.errors import InputError
from idiomgrid.spec.benchmark import Benchmark
from idiomgrid.spec.data import Data
from idiomgrid.spec.scoring import Scoring
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step


def score_files(
    settings: Benchmark, gold: Path, predictions: Path, split: str | None, store: Store, pin: Pin
) -> Scores:
    """Over the rows that have a prediction, or those of them in one split. `store` is empty, and is not kept."""
    task, scoring, data = task_named(settings.task), settings.scoring, settings.data
    own = task.score_files(gold, predictions, data, split, partial(score_answers, task.metrics, scoring=scoring))
    if own is not None:
        return own if isinstance(own, Scores) else Scores(own)
    dataset = read_data(task.read, data.model_copy(update={"path": gold}), decode_pictures=False)
    warnings: list[str] = []
    given = read_predictions(predictions, dataset.records, warnings)
    answered = [record for record in dataset.records if record.id in given]
    records = [record for record in answered if split in (None, record.split)]
    if not records:
        raise InputError(f"{predictions}: has no prediction for the {split} split, but for {_by_split(answered)}")
    train = [record for record in dataset.records if record.split == "train"]
    texts = [given[record.id] for record in records]
    scratch = Scratch(store, pin, settings, replace(dataset, records=records), texts)
    scores = score_answers(task.metrics, records, texts, scoring, train, data, scratch)
    scores.notes.insert(0, f"scored {_by_split(records)}")
    scores.warnings[:0] = [*dataset.warnings, *warnings, *_train_rows(records)]
    return scores


def _by_split(records: Sequence[Any]) -> str:
    counts = Counter(record.split for record in records)
    parts = ", ".join(f"{counts[split]} {split}" for split in ("train", "validation", "test") if split in counts)
    return f"{len(records)} row{'s' * (len(records) != 1)} ({parts})"


def _train_rows(records: Sequence[Any]) -> Iterator[str]:
    count = sum(record.split == "train" for record in records)
    if count:
        yield (
            f"{count} of the {len(records)} scored rows are in the train split (the gold file's, or the one that `run` "
            "makes if it has none). If the system was trained on them, score the test rows alone with --split test"
        )


def _no_judge(role: str) -> Step:
    raise Unavailable("it needs a judge, which this task runs only for a leaderboard")


def _without_dear_metrics(selection: Selection, scoring: Scoring) -> Selection:
    """Verdicts and features take long, so of the metrics that nobody named only the headline can ask for them."""
    if scoring.metrics:
        return selection
    headline = headline_of(list(map(key_of, selection.needs)), selection.headlines)
    [paid_for] = [list(needs.inputs.values()) for name, needs in selection.needs.items() if key_of(name) == headline]
    dear = [name for name, its in selection.needs.items() if any(one not in paid_for for one in its.inputs.values())]
    needs = {name: its for name, its in selection.needs.items() if name not in dear}
    omitted = dict.fromkeys(dear, "it needs a judge or an encoder of its own, which runs if you name the metric")
    return replace(selection, needs=needs, omitted=selection.omitted | omitted)


def _refuse_omitted(omitted: Mapping[str, str]) -> None:
    if omitted:
        raise InputError(*(f"{key_of(name)} cannot be scored: {why}" for name, why in omitted.items()))


def score_answers(
    defaults: Sequence[str],
    records: Sequence[Any],
    predictions: Sequence[Any],
    scoring: Scoring,
    train: Sequence[Any] = (),
    data: Data | None = None,
    scratch: Scratch | None = None,
) -> Scores:
    """`defaults` are the task's metrics. One that the user named and that cannot be scored is an error."""
    planned, verdicts = (scratch.records, cache(scratch.verdicts)) if scratch else (records, _no_judge)
    request = MetricRequest("", planned, scoring, verdicts, data_settings=data or Data())
    selection = _without_dear_metrics(select(defaults, request), scoring)
    if scoring.metrics:
        _refuse_omitted(selection.omitted)
    inputs, lacking = scratch.prepare(selection.needs) if scratch else ({}, {})
    _refuse_omitted({name: why for name, why in lacking.items() if scoring.metrics or not METRICS[name].optional})
    answers = Answers(records, [], [Partition(None, list(train), [], list(records))]).saying(predictions)
    scores, omitted = Scores(), selection.omitted | lacking
    picker = None
    if selection.picker and selection.picker_needs:
        picker = Picker(selection.picker, replace(answers, settings=selection.picker_needs.settings))
    unread, unjudged, store = None, [], scratch.store if scratch else None
    for name, needs in selection.needs.items():
        if name in lacking:
            continue
        seen = replace(answers, settings=needs.settings, store=store, inputs=inputs.get(name, {}))
        try:
            statistics = scores.add(name, seen, picker=None if isinstance(METRICS[name], PickingMetric) else picker)
            if METRICS[name].judged and None in statistics:
                unjudged.append(f"{key_of(name)} leaves out {statistics.count(None)} answers that got no verdict")
            unread = unread or METRICS[name].unread(seen)
        except Unavailable as why:
            omitted[name] = str(why)
        except OSError as error:  # How the hub and transformers say that a model cannot be had.
            problem = f"its model cannot be loaded: {str(error).splitlines()[0]}"
            if scoring.metrics or not METRICS[name].optional:
                raise InputError(f"{key_of(name)} cannot be scored, as {problem}") from None
            omitted[name] = problem
    for reason in dict.fromkeys(omitted.values()):
        keys = [key_of(name) for name in omitted if omitted[name] == reason]
        scores.notes.append(f"{', '.join(keys)} left out: {reason}")
    if picker:
        unread = METRICS[picker.name].unread(picker.answers)
    unread_count = sum(map(sum, unread or ()))
    if unread_count:
        scores.notes.append(f"{unread_count} of {len(records)} answers cannot be read, and count as wrong")
    if has_text(records) and not picker and any(METRICS[name].textual for name in selection.needs):
        scores.warnings = degenerate.warnings(answers)
    scores.warnings += unjudged
    return scores
