"""The steps of some cells, and which of them the store lacks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from idiomgrid.errors import InputError
from idiomgrid.pipeline.importing import Source
from idiomgrid.pipeline.revisions import Revisions, checkpoints_in
from idiomgrid.spec.base import digest, recipe
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.judges import Judges
from idiomgrid.store.artifacts import DamagedArtifactError, Store
from idiomgrid.store.cells import CellRecord, read_cell, save_cell
from idiomgrid.store.steps import Step
from idiomgrid.tasks.base import task_named


@dataclass(frozen=True)
class PlannedCell:
    cell: Cell
    source: Source
    score: Step
    sweep: str | None = None

    @cached_property
    def steps(self) -> list[Step]:
        return self.score.chain()

    @cached_property
    def record(self) -> CellRecord:
        cell = self.cell
        names = {"benchmark": cell.settings.name, "model": cell.model.name, "variant": cell.variant, "seed": cell.seed}
        checkpoints = checkpoints_in([step.settings for step in self.steps])
        return CellRecord.model_validate(
            names
            | {
                "id": digest([names, self.score.key]),
                "task": cell.settings.task,
                "settings": _deciding_settings(self.steps),
                "revisions": {checkpoint.id: checkpoint.revision or "" for checkpoint in checkpoints},
                "data_hash": self.source.content.digest,
                "steps": {step.key: step.kind for step in self.steps},
                "sweep": self.sweep,
            }
        )


def _flatten(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, entry in value.items():
            yield from _flatten(entry, f"{name}.{key}" if name else key)
    else:
        yield name, value


def _deciding_settings(steps: Sequence[Step]) -> dict[str, Any]:
    """Every hashed setting of the steps but seeds, so that cells that agree here differ in their seed alone.

    Where steps give one name several values, as folds do, the values are listed.
    """
    values: dict[str, list[Any]] = {}
    for step in steps:
        for name, value in _flatten(recipe(step.settings)) if step.kind != "data" else ():
            name = name.removeprefix("architecture.")
            if name.rpartition(".")[2] != "seed" or name.startswith("judges."):
                seen = values.setdefault(name, [])
                seen += [] if value in seen else [value]
    return {name: seen[0] if len(seen) == 1 else seen for name, seen in sorted(values.items())}


class Planner:
    """Cells planned by one planner share their data and their models' revisions."""

    def __init__(self, store: Store, *, ask_hub: bool) -> None:
        self.store = store
        self._revisions = Revisions(store, ask_hub=ask_hub)
        self._sources: dict[str, Source] = {}

    def plan(
        self, cells: Sequence[Cell], *, sweep: str | None = None, outside: Path | None = None
    ) -> list[PlannedCell]:
        """With `outside`, the cells take their predictions from that file."""
        planned = [self._plan(cell, sweep, outside) for cell in cells]
        if self._revisions.problems:
            raise InputError(*self._revisions.problems)
        return planned

    def _plan(self, cell: Cell, sweep: str | None, outside: Path | None) -> PlannedCell:
        task, data = cell.settings.task, cell.settings.data
        source = self._sources.setdefault(task + data.model_dump_json(), Source(task, data))
        if outside:
            score = task_named(task).outside_steps(cell, source.step, source.dataset, outside)
        else:
            score = task_named(task).steps(cell, source.step, source.dataset)
        return PlannedCell(cell, source, self._pinned(score), sweep)

    def _pinned(self, last: Step) -> Step:
        done: dict[str, Step] = {}
        for step in last.chain():
            inputs = {role: done[source.key] for role, source in step.inputs.items()}
            done[step.key] = replace(step, settings=self._revisions.pin(step.settings), inputs=inputs)
        return done[last.key]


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
    for key in {step.key for planned in cells for step in planned.steps if step.kind in kinds}:
        with suppress(DamagedArtifactError):
            store.open(key)


def register(cells: Sequence[PlannedCell], store: Store) -> None:
    for planned in cells:
        if read_cell(store, planned.record.id) is None:
            save_cell(store, planned.record)


def warnings(cells: Sequence[PlannedCell]) -> list[str]:
    found = []
    for planned in cells:
        dataset = planned.source.dataset
        found += [*dataset.warnings, *task_named(planned.cell.settings.task).warnings(planned.cell, dataset)]
    return list(dict.fromkeys(found))
