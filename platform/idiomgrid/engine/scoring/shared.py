"""The scores that all cells of a data set share: the baselines', and the gold answers' under a judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, Field

from idiomgrid.api.metrics.answers import Answers
from idiomgrid.api.metrics.base import Baseline, Calibration, Statistics
from idiomgrid.api.metrics.baselines import evaluated
from idiomgrid.api.metrics.registry import METRICS, key_of
from idiomgrid.api.tasks.base import task_named
from idiomgrid.data.splits import Partition
from idiomgrid.engine.scoring.measuring import as_seen_by, blamed, measure, stored_partitions
from idiomgrid.engine.scoring.steps import GOLD, BaselineAnswers, Shared
from idiomgrid.engine.scoring.stored import STATISTICS_TYPE, statistics_column
from idiomgrid.errors import StepError
from idiomgrid.store.progress import track
from idiomgrid.store.steps import Job

BASELINES_FILE = "baselines.parquet"


class SharedSummary(BaseModel):
    baselines: dict[str, dict[str, tuple[str, bool]]] = Field(default_factory=dict)
    """By metric's key and baseline's name: what it is, and whether it ignores the input."""
    gold_scores: dict[str, float] = Field(default_factory=dict)
    calibration: Calibration | None = None
    unreliable: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)


@dataclass(frozen=True)
class SharedScores:
    """Reads the statistics a metric at a time, which bounds memory."""

    summary: SharedSummary
    folder: Path = Path()

    def baselines(self, key: str) -> dict[str, Baseline]:
        found = {}
        for name, (meaning, ignores_input) in self.summary.baselines.get(key, {}).items():
            table = pq.ParquetFile(self.folder / BASELINES_FILE).read([statistics_column(key, name)])
            found[name] = Baseline(meaning, ignores_input, table[0].to_pylist())
        return found


def _said(task: str, system: str, parts: Sequence[Partition[Any]]) -> list[str | None]:
    records = evaluated(parts)
    if system == GOLD:
        return [record.description for record in records]
    said = task_named(task).text_baselines[system].answers(parts)
    return [said.get(record.id) for record in records]


def write_answers(job: Job[BaselineAnswers]) -> None:
    """Stores a text baseline's answers as predictions, so that a judge can read them."""
    _, parts = stored_partitions(job)
    texts = [text or "" for text in _said(job.settings.task, job.settings.baseline, parts)]
    table = pa.table({"id": [record.id for record in evaluated(parts)], "prediction": texts})
    pq.write_table(table, job.output.folder / "predictions.parquet")


def score_baselines(job: Job[Shared]) -> None:
    """Scores each text baseline, and the gold, with each metric that can score any text."""
    settings, (_, parts), summary = job.settings, stored_partitions(job), SharedSummary()
    records, text_baselines = evaluated(parts), task_named(settings.task).text_baselines
    wanted = dict.fromkeys([GOLD, *(system for systems in settings.systems.values() for system in systems)])
    said = {system: _said(settings.task, system, parts) for system in wanted}
    said = {system: texts for system, texts in said.items() if any(texts)}
    unanswered = Answers(records, [], parts)
    answers = {system: unanswered.saying([text or "" for text in texts]) for system, texts in said.items()}
    columns = {"id": pa.array([record.id for record in records])}
    columns |= {f"answer.{system}": pa.array(texts) for system, texts in said.items()}

    for name, systems in track(job, settings.systems.items(), "metrics"):
        key, metric = key_of(name), METRICS.named(name)
        seen = {system: as_seen_by(name, system, answers[system], job) for system in systems if system in said}
        found = _measure_each(name, {system: one for system, one in seen.items() if one}, summary.notes)
        gold = as_seen_by(name, GOLD, answers[GOLD], job)
        statistics = found.pop(GOLD, None)
        if gold and statistics is not None:
            calibration = metric.calibration(gold)
            if calibration:
                summary.calibration = calibration
                summary.unreliable += [] if calibration.reliable else [key]
            elif any(statistics):
                summary.gold_scores[key] = metric.value(statistics)
        baselines = {
            system: Baseline(
                text_baselines[system].meaning,
                text_baselines[system].ignores_input,
                [[] if text is None else numbers for text, numbers in zip(said[system], statistics, strict=True)],
            )
            for system, statistics in found.items()
        }
        if gold and settings.with_baselines:
            with blamed(name):
                baselines |= metric.baselines(gold)
        summary.baselines[key] = {system: (one.meaning, one.ignores_input) for system, one in baselines.items()}
        for system, baseline in baselines.items():
            columns[statistics_column(key, system)] = pa.array(baseline.statistics, STATISTICS_TYPE)
    pq.write_table(pa.table(columns), job.output.folder / BASELINES_FILE)
    job.output.meta["shared"] = summary.model_dump(mode="json")


def _measure_each(name: str, systems: dict[str, Answers], notes: list[str]) -> dict[str, Sequence[Statistics]]:
    """A user's metric may refuse answers that no model would give. That costs it those baselines, and nothing else."""
    try:
        return dict(zip(systems, measure(name, list(systems.values())), strict=True)) if systems else {}
    except StepError as error:
        if len(systems) == 1:
            notes.append(f"the {next(iter(systems))} baseline lacks a score: {error}")
            return {}
    found: dict[str, Sequence[Statistics]] = {}
    for system, answers in systems.items():
        found |= _measure_each(name, {system: answers}, notes)
    return found
