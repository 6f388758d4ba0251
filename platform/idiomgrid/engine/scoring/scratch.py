"""A store that lasts for one call, so that files can be scored by metrics that need verdicts or features."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.api.metrics.base import Needs, Unavailable
from idiomgrid.data import stored
from idiomgrid.data.records import Dataset
from idiomgrid.engine.scoring.judging import run_judge_steps, verdict_step
from idiomgrid.engine.work import work_step
from idiomgrid.errors import InputError
from idiomgrid.spec.base import Settings
from idiomgrid.spec.benchmark import Benchmark
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step, run_step

SPLIT = "test"
"""The split that the scored records are given, whichever they came from."""

Pin = Callable[[Any], Any]
"""Gives the same settings with their models pinned. Raises Unavailable for a model that cannot be had."""


class Scratch:
    """Runs the steps that metrics ask for, in this process, on one system's predictions."""

    def __init__(self, store: Store, pin: Pin, settings: Benchmark, dataset: Dataset[Any], texts: Sequence[Any]):
        """`dataset` has the scored records alone, and `texts` a prediction for each."""
        self.store = store
        self.records = [record.model_copy(update={"split": SPLIT}) for record in dataset.records]
        self._pin, self._settings, self._texts = pin, settings, texts
        self._dataset = replace(dataset, records=self.records)
        # The store holds one data set and one file of predictions, so their keys need not hash the content.
        self._data = Step("data", "data", "", Settings(), record_type=type(self.records[0]))
        self._predictions = Step("predict", "predictions", "", Settings())

    def verdicts(self, role: str) -> Step:
        judges = self._settings.judges
        if role not in judges.by_role:
            raise Unavailable(f"judges.{role} is not set")
        return verdict_step(judges, role, self._data, self._predictions, SPLIT, self._settings.task)

    def prepare(self, needs: Mapping[str, Needs]) -> tuple[dict[str, dict[str, str]], dict[str, str]]:
        """Runs the metrics' input steps. Gives each metric's keys of them by name, and why a metric cannot have any."""
        steps: dict[str, dict[str, Step]] = {}
        lacking = {}
        for metric, its in needs.items():
            try:
                steps[metric] = {name: self._pinned(self._step(needed)) for name, needed in its.inputs.items()}
            except Unavailable as why:
                lacking[metric] = str(why)
        wanted = {step.key: step for its in steps.values() for last in its.values() for step in last.chain()}
        if wanted:
            self._run(list(wanted.values()))
        return {metric: {name: step.key for name, step in its.items()} for metric, its in steps.items()}, lacking

    def _step(self, needed: Any) -> Step:
        return needed if isinstance(needed, Step) else work_step(needed, {"data": self._data})

    def _pinned(self, step: Step) -> Step:
        inputs = {role: self._pinned(source) for role, source in step.inputs.items()}
        return replace(step, settings=self._pin(step.settings), inputs=inputs)

    def _run(self, steps: Sequence[Step]) -> None:
        judging = [step for step in steps if step.kind == "judge"]
        others = [step for step in steps if step.work and step.kind != "judge"]
        for step in judging:
            _check_placement(step)
        with self.store.create(self._data.key, {}) as draft:
            # A judge sees no picture, and a corpus may have gigabytes of them.
            stored.save(self._dataset if others else replace(self._dataset, pictures={}), draft.folder)
        with self.store.create(self._predictions.key, {}) as draft:
            table = pa.table({"id": [record.id for record in self.records], "prediction": self._texts})
            pq.write_table(table, draft.folder / "predictions.parquet")
        for step in others:
            run_step(step, self.store)
        for _, error in run_judge_steps(judging, self.store):
            if error:
                raise error


def _check_placement(step: Any) -> None:
    role, judges = step.settings.which, step.settings.judges
    placed = [name for name in ("replicas", "max_replicas", "cpus") if getattr(judges.by_role[role], name, None)]
    if placed and not judges.url:
        raise InputError(f"judges.{role}.{placed[0]} needs Ray, which `score` starts only with --name")
