"""Calls a metric's work, and checks what it gives. A fault is reported under the metric's name."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

from idiomgrid.api.metrics.answers import Answers
from idiomgrid.api.metrics.base import Baseline, Statistics, Unavailable
from idiomgrid.api.metrics.picks import PickingMetric, Picks, mean_over_picks
from idiomgrid.api.metrics.registry import METRICS, key_of
from idiomgrid.data.splits import Partition, partitions
from idiomgrid.engine.scoring.selection import versions
from idiomgrid.engine.scoring.steps import role
from idiomgrid.errors import InputError, StepError
from idiomgrid.store.records import StoredData
from idiomgrid.store.steps import Job


@contextmanager
def blamed(name: str) -> Iterator[None]:
    """Names the metric in a failure. A fault in one of ours keeps its traceback."""
    try:
        yield
    except StepError as error:
        raise StepError(f"metric {key_of(name)!r} {error}") from error
    except (InputError, Unavailable):
        raise
    except Exception as error:
        if METRICS.origin(name) is None:
            raise
        raise StepError(f"metric {key_of(name)!r} raised {type(error).__name__}: {error}") from error


def measure(name: str, systems: Sequence[Answers]) -> list[Sequence[Statistics]]:
    """A metric's statistics of each system's answers. Raises StepError if they are not a list of numbers per item."""
    with blamed(name):
        found = list(METRICS.named(name).statistics_of_each(systems))
        for answers, statistics in zip(systems, found, strict=True):
            if len(statistics) != len(answers.records):
                raise StepError(f"gave statistics for {len(statistics)} items, but there are {len(answers.records)}")
            for record, numbers in zip(answers.records, statistics, strict=True):
                if not (numbers is None or (isinstance(numbers, list) and all(map(math.isfinite, numbers)))):
                    raise StepError(f"gave {numbers!r:.60}, which is no list of finite numbers, for item {record.id!r}")
    return found


@dataclass(frozen=True)
class Picker:
    """A metric that picks options, with the answers as it sees them. Metrics without a rule score its picks."""

    name: str
    answers: Answers

    @property
    def _metric(self) -> PickingMetric:
        return cast(PickingMetric, METRICS[self.name])

    @cached_property
    def picks(self) -> Picks:
        return self._metric.picks(self.answers)

    @property
    def signature(self) -> str:
        return f"picks:{self._metric.signature(self.answers)}|{versions(self.name)}"

    def statistics(self, name: str, answers: Answers) -> list[Statistics]:
        """Another metric's statistics of the model's picks."""
        if METRICS[name].judged:
            self._check_judged()
        return _measure_picks(name, answers, self.picks)

    def baselines(self, name: str, answers: Answers) -> dict[str, Baseline]:
        """Another metric's statistics of each floor's picks. A judge has not read those."""
        if METRICS[name].judged or not METRICS[name].textual:
            return {}
        found = {}
        for floor, picked in self._metric.floor_picks(self.answers).items():
            # A rule of thumb can avoid one kind of mistake altogether, by making others. No model could beat that.
            if METRICS[name].higher_is_better or not picked.is_fixed_rule:
                found[floor] = Baseline(picked.meaning, True, _measure_picks(name, answers, picked.picks))
        return found

    def _check_judged(self) -> None:
        shown = self._metric.predictions(self.answers)
        if any(len(own) > 1 for own in self.picks) or shown != self.answers.predictions:
            raise Unavailable("its judge reads one pick for each item, that of the highest summed score")


def _measure_picks(name: str, answers: Answers, picks: Picks) -> list[Statistics]:
    return mean_over_picks(lambda one_pick: measure(name, [one_pick])[0], answers, picks)


class Scores(dict[str, float]):
    """Each metric's score, and what must be known before quoting it."""

    def __init__(self, scores: Mapping[str, float] | None = None) -> None:
        super().__init__(scores or {})
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.cautions: dict[str, str] = {}
        """Each score that should not be believed on this data, to the reason."""
        self.signatures: dict[str, str] = {}

    def add(
        self, name: str, answers: Answers, known: Sequence[Statistics] | None = None, picker: Picker | None = None
    ) -> Sequence[Statistics]:
        """Scores one more metric, from its statistics if they are known, and on the picker's picks if one is given."""
        key, metric = key_of(name), METRICS.named(name)
        statistics = known or (picker.statistics(name, answers) if picker else measure(name, [answers])[0])
        total, notes = len(statistics), []
        if any(statistics):
            self[key] = metric.value(statistics)
        lacking = sum(numbers == [] for numbers in statistics)
        if lacking:
            notes.append(f"{metric.label} is over the {total - lacking} of {total} items that have its inputs")
        with blamed(name):
            parts = [metric.signature(answers), versions(name), picker.signature if picker else ""]
            self.signatures[key] = "|".join(filter(None, parts))
            self.notes += [note for note in [*notes, *metric.notes(answers)] if note not in self.notes]
            caution = metric.caution(answers)
            if caution:
                self.cautions[key] = caution
        return statistics


def stored_partitions(job: Job[Any]) -> tuple[StoredData[Any], list[Partition[Any]]]:
    """A step's data, and the rows of each fold."""
    data = job.data
    return data, partitions(data.records, job.settings.split)


def metric_inputs(name: str, system: str, job: Job[Any]) -> dict[str, str]:
    """The keys of the steps that the metric asked for, by its names for them."""
    prefix = role(name, system)
    return {one.removeprefix(prefix): step.key for one, step in job.step.inputs.items() if one.startswith(prefix)}


def as_seen_by(name: str, system: str, answers: Answers, job: Job[Any]) -> Answers | None:
    """With the metric's own settings and inputs. None if one of those steps failed."""
    inputs = metric_inputs(name, system, job)
    if not all(map(job.store.manifest, inputs.values())):
        job.output.partial = True
        return None
    return replace(answers, settings=job.settings.options.get(name), store=job.store, inputs=inputs)
