"""Calls a metric's work, and checks what it gives. A fault is reported under the metric's name."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from idiomgrid.data.splits import Partition, partitions
from idiomgrid.data.stored import StoredData
from idiomgrid.errors import InputError, StepError
from idiomgrid.scoring.answers import Answers
from idiomgrid.scoring.base import Statistics
from idiomgrid.scoring.registry import METRICS, key_of
from idiomgrid.store.steps import Job
from idiomgrid.tasks.evaluation import role
from idiomgrid.tasks.evaluation.selection import versions


@contextmanager
def blamed(name: str) -> Iterator[None]:
    try:
        yield
    except StepError as error:
        raise StepError(f"metric {key_of(name)!r} {error}") from error
    except InputError:
        raise
    except Exception as error:
        if METRICS.origin(name) is None:
            raise
        raise StepError(f"metric {key_of(name)!r} raised {type(error).__name__}: {error}") from error


def measure(name: str, systems: Sequence[Answers]) -> list[Sequence[Statistics]]:
    with blamed(name):
        found = list(METRICS.named(name).statistics_of_each(systems))
        for answers, statistics in zip(systems, found, strict=True):
            if len(statistics) != len(answers.records):
                raise StepError(f"gave statistics for {len(statistics)} items, but there are {len(answers.records)}")
            for record, numbers in zip(answers.records, statistics, strict=True):
                if not (numbers is None or (isinstance(numbers, list) and all(map(math.isfinite, numbers)))):
                    raise StepError(f"gave {numbers!r:.60}, which is no list of finite numbers, for item {record.id!r}")
    return found


class Scores(dict[str, float]):
    """Each metric's score, and what must be known before quoting it."""

    def __init__(self, scores: Mapping[str, float] | None = None) -> None:
        super().__init__(scores or {})
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.cautions: dict[str, str] = {}
        """Each score that should not be believed on this data, to the reason."""
        self.signatures: dict[str, str] = {}

    def add(self, name: str, answers: Answers, known: Sequence[Statistics] | None = None) -> Sequence[Statistics]:
        """Scores one more metric, from its statistics if they are known."""
        key, metric, statistics = key_of(name), METRICS.named(name), known or measure(name, [answers])[0]
        total, notes = len(statistics), []
        if any(statistics):
            self[key] = metric.value(statistics)
        if lacking := sum(numbers == [] for numbers in statistics):
            notes.append(f"{metric.label} is over the {total - lacking} of {total} items that have its inputs")
        with blamed(name):
            self.signatures[key] = "|".join(filter(None, [metric.signature(answers), versions(name)]))
            self.notes += [note for note in [*notes, *metric.notes(answers)] if note not in self.notes]
            if caution := metric.caution(answers):
                self.cautions[key] = caution
        return statistics


def stored_partitions(job: Job[Any]) -> tuple[StoredData[Any], list[Partition[Any]]]:
    data = StoredData.of(job, job.settings.record_type)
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
