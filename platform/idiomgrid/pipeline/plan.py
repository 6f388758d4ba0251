"""The steps of some cells, and which of them the store lacks."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from idiomgrid.api.backend import backend_of
from idiomgrid.api.tasks.base import METHODS, task_named
from idiomgrid.data.downloads import MissingDataError, NotDownloadedError
from idiomgrid.data.duplicates import leak_warnings, leaks
from idiomgrid.data.records import Record
from idiomgrid.data.splits import Partition, partitions
from idiomgrid.engine.cells import cell_steps, outside_steps
from idiomgrid.errors import InputError, UnsuitedError
from idiomgrid.pipeline.grid import GridCell
from idiomgrid.pipeline.hardware import Gpu, Hardware, local_gpu
from idiomgrid.pipeline.importing import Source, training_data
from idiomgrid.pipeline.origins import origin_of
from idiomgrid.pipeline.revisions import Revisions
from idiomgrid.plugins import PluginFiles
from idiomgrid.spec.base import checkpoints_in, digest, recipe
from idiomgrid.spec.benchmark import OUTSIDE, Cell
from idiomgrid.spec.data import Data
from idiomgrid.spec.dotted import flatten, is_seed, joined
from idiomgrid.spec.judges import Judges
from idiomgrid.store.artifacts import DamagedArtifactError, Store
from idiomgrid.store.cells import CellRecord, DataDescription, Presentation, read_cells, save_cell
from idiomgrid.store.steps import Step


@dataclass(frozen=True)
class PlannedCell:
    cell: Cell
    source: Source
    score: Step
    sweep: str | None = None
    warnings: tuple[str, ...] = ()
    """About what was chosen for it in planning."""

    @cached_property
    def steps(self) -> list[Step]:
        return self.score.chain()

    @cached_property
    def learns(self) -> bool:
        """Whether the model is trained on rows, or is shown some as shots."""
        return self.cell.variant != OUTSIDE and (
            self.cell.settings.shots > 0 or any(step.kind == "train" for step in self.steps)
        )

    @cached_property
    def _partitions(self) -> Sequence[Partition[Any]]:
        return task_named(self.cell.settings.task).partitions(self.cell, self.source.dataset)

    @cached_property
    def leaks(self) -> list[tuple[Record, Record]]:
        parts = self._partitions if self.learns else []
        other = self.source.training
        if other:
            parts = [replace(part, train=partitions(other.dataset.records, "test")[0].train) for part in parts]
        return leaks(parts)

    def _description(self) -> DataDescription:
        source, data, split = self.source, self.cell.settings.data, self.cell.settings.evaluation.split
        evaluated = [record for part in self._partitions for record in part.evaluated]
        whole = task_named(source.task).partitions(self.cell, source.unsampled)
        total = sum(len(part.evaluated) for part in whole)
        return DataDescription(
            **data.about.model_dump(exclude={"scored_split", "citation"}),
            languages=sorted({record.language for record in evaluated}),
            split=(split == "test" and data.about.scored_split) or split,
            split_is_ours=split in source.unsampled.seeded_splits,
            items=len(evaluated),
            sampled_from=total if total > len(evaluated) else None,
            folds=data.cross_validation,
            trained_on=source.training.title if source.training and self.learns else None,
            near_duplicates=len(self.leaks),
            location=str(source.pinned_path or data.url),
        )

    def _presentation(self) -> Presentation:
        task = task_named(self.cell.settings.task)
        method = METHODS.get(self.cell.method)
        citations = [task.citation, self.cell.settings.data.about.citation]
        return Presentation(
            purpose=task.purpose,
            set_citations=[citation for citation in citations if citation],
            method_citation=method.citation if method else None,
            labels=dict(task.record_type.labels),
        )

    @cached_property
    def record(self) -> CellRecord:
        cell = self.cell
        names = {"benchmark": cell.settings.name, "model": cell.model.name, "variant": cell.variant, "seed": cell.seed}
        checkpoints = list(checkpoints_in([step.settings for step in self.steps]))
        method = METHODS.get(cell.method)
        predicting = [step for role, step in self.score.inputs.items() if role.startswith("predictions")]
        return CellRecord.model_validate(
            names
            | {
                "id": digest([names, self.score.key]),
                "task": cell.settings.task,
                "settings": _deciding_settings(self.steps),
                "revisions": {checkpoint.id: checkpoint.revision or "" for checkpoint in checkpoints},
                "data_hash": self.source.content.digest,
                "data": self._description(),
                "presentation": self._presentation(),
                "origin": origin_of(cell, self.source, {checkpoint.id for checkpoint in checkpoints}),
                "steps": {step.key: step.kind for step in [self.source.step, *self.steps]},
                "recipes": {
                    step.key: step.recipe for last in predicting for step in last.chain() if step.kind != "data"
                },
                "method": cell.method,
                "method_meaning": method and method.meaning,
                "sweep": self.sweep,
            }
        )


def _deciding_settings(steps: Sequence[Step]) -> dict[str, Any]:
    """Every hashed setting of the steps but seeds, so that cells that agree here differ in their seed alone."""
    pairs: list[tuple[str, Any]] = []
    for step in steps:
        if step.kind != "data":
            pairs += flatten(recipe(step.settings))
    settings = joined(pairs)
    # A judge's seed is not the cell's.
    return {name: settings[name] for name in sorted(settings) if not is_seed(name) or name.startswith("judges.")}


class Planner:
    """Cells planned by one planner share their data and their models' revisions."""

    def __init__(self, store: Store, *, ask_hub: bool, gpu: Callable[[], Gpu | None] = local_gpu) -> None:
        self.store, self._hardware = store, Hardware(store, gpu)
        self._revisions = Revisions(store, ask_hub=ask_hub)
        self._sources: dict[str, Source] = {}

    def plan(
        self, cells: Sequence[Cell], *, sweep: str | None = None, outside: Path | None = None
    ) -> list[PlannedCell]:
        """With `outside`, the cells take their predictions from that file."""
        cells, planned = self._plan_or_leave_out(cells, sweep, outside)
        unavailable = self._revisions.unavailable
        if unavailable:
            # Metrics that nobody named can do without; what is still needed then is an error.
            planned = [self._plan(replace(cell, unavailable=unavailable), sweep, outside) for cell in cells]
            needed = {checkpoint.id for checkpoint in checkpoints_in([step.settings for step in steps_of(planned)])}
            problems = [problem for name, problem in unavailable.items() if name in needed]
            if problems:
                raise InputError(*problems)
        for one in planned:
            self._hardware.check_judges(one)
        return planned

    def _plan_or_leave_out(
        self, cells: Sequence[Cell], sweep: str | None, outside: Path | None
    ) -> tuple[list[Cell], list[PlannedCell]]:
        """A suite goes on without the sets that cannot be run. Only planning needs no downloads, and makes none."""
        kept, planned, left_out = [], [], dict[str, list[str]]()
        for cell in cells:
            try:
                planned.append(self._plan(cell, sweep, outside))
                kept.append(cell)
            except (MissingDataError, UnsuitedError) as error:
                awaited = isinstance(error, NotDownloadedError)
                if not (awaited or (isinstance(cell, GridCell) and cell.included)):
                    raise
                left_out.setdefault(error.problems[0], []).append(cell.settings.name)
        lines = [f"{', '.join(dict.fromkeys(names))} left out: {cause}" for cause, names in left_out.items()]
        if lines and not planned and self._revisions.ask_hub:
            raise InputError(*lines)
        for line in lines:
            print(line, file=sys.stderr, flush=True)
        return kept, planned

    def _source(self, task: str, data: Data) -> Source:
        key = task + data.model_dump_json()
        if key not in self._sources:
            train = training_data(data)
            training = self._source(task, train) if train else None
            self._sources[key] = Source(task, data, self.store, training, download=self._revisions.ask_hub)
        return self._sources[key]

    def _plan(self, cell: Cell, sweep: str | None, outside: Path | None) -> PlannedCell:
        task = cell.settings.task
        source = self._source(task, cell.settings.data)

        def plan(cell: Cell) -> PlannedCell:
            if outside:
                score = outside_steps(cell, source.step, source.dataset, outside)
            else:
                score = cell_steps(cell, source.step, source.dataset)
            return PlannedCell(cell, source, self._pinned(score, cell.plugins), sweep)

        if outside:
            return plan(cell)
        ask = self._revisions.ask_hub and task_named(task).prefers_likelihoods
        model = backend_of(cell.model).resolve(cell.model, self.store, self._revisions.pin, ask=ask)
        planned = self._hardware.suited(replace(cell, model=model), bool(source.dataset.pictures), plan)
        if source.training and planned.learns and all(step.key != source.training.step.key for step in planned.steps):
            raise InputError(f"data.train: {cell.label} cannot learn from another set")
        return planned

    def _pinned(self, last: Step, plugins: PluginFiles) -> Step:
        done: dict[str, Step] = {}
        for step in last.chain():
            inputs = {role: done[source.key] for role, source in step.inputs.items()}
            settings = self._revisions.pin(step.settings)
            done[step.key] = replace(step, settings=settings, inputs=inputs, plugins=plugins)
        return done[last.key]


def steps_of(cells: Sequence[PlannedCell]) -> Iterator[Step]:
    """The steps of each cell in turn. One that several cells share comes with each."""
    for planned in cells:
        yield from planned.steps


def missing_steps(planned: PlannedCell, store: Store) -> list[Step]:
    """Inputs come first. Frozen features are only a cache, so they are missing only if a missing step reads them."""
    missing: list[Step] = []
    read: set[str] = set()
    for step in reversed(planned.steps):
        if (step.kind != "encode" or step.key in read) and not store.has(step.key):
            missing.append(step)
            read |= {source.key for source in step.inputs.values()}
    return missing[::-1]


def judges_of(step: Step) -> Judges | None:
    """The judges that must be up for this step."""
    return cast(Any, step.settings).judges if step.kind == "judge" else None


def discard_damaged(cells: Sequence[PlannedCell], store: Store) -> None:
    """Checks the content of results, which no later step might open. Weights in a bucket are too costly to fetch."""
    kinds = {"predict", "judge", "score"} | ({"data", "train"} if store.files.is_local else set())
    for key in {step.key for step in steps_of(cells) if step.kind in kinds}:
        with suppress(DamagedArtifactError):
            store.open(key)


def register(cells: Sequence[PlannedCell], store: Store) -> None:
    """Predictions that are stored already keep the versions that made them."""
    earlier = {record.id: record for record in read_cells(store)}
    made_by = {
        tuple(record.artifacts("predict")): record.origin.versions for record in earlier.values() if record.origin
    }
    for record in (planned.record for planned in cells):
        changes: dict[str, Any] = {"created": earlier.get(record.id, record).created, "last_run": time.time()}
        predictions = tuple(record.artifacts("predict"))
        if record.origin and all(map(store.has, predictions)):
            changes["origin"] = record.origin.model_copy(update={"versions": made_by.get(predictions, {})})
        save_cell(store, record.model_copy(update=changes))


def warnings(cells: Sequence[PlannedCell]) -> list[str]:
    found = []
    for planned in cells:
        dataset = planned.source.dataset
        found += [
            *dataset.warnings,
            *planned.warnings,
            *leak_warnings(planned.leaks),
            *task_named(planned.cell.settings.task).warnings(planned.cell, dataset),
        ]
    return list(dict.fromkeys(found))
