"""Puts a finished cell's inquiry to its model again, about records that are in no store, in this process."""

import pkgutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, TypeVar

from tqdm import tqdm

from idiomgrid.api.inquiry import Inquiry, Row
from idiomgrid.api.method import METHODS, Method
from idiomgrid.api.rows import Rows
from idiomgrid.api.tasks.base import task_named
from idiomgrid.api.tasks.settings import Inference
from idiomgrid.data import stored
from idiomgrid.data.records import Dataset
from idiomgrid.data.splits import Partition
from idiomgrid.engine.asking import ask
from idiomgrid.engine.data_steps import data_step
from idiomgrid.engine.results import read_results
from idiomgrid.engine.work import work_step
from idiomgrid.spec.base import Settings
from idiomgrid.store import migrate
from idiomgrid.store.artifacts import Draft, Store, progress_folder
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.records import StoredData
from idiomgrid.store.steps import Job, Step, stored_settings

S = TypeVar("S", bound=Settings)
T = TypeVar("T")


class StoredCell:
    """What a task's `rank_files` is handed. Asking adds nothing to the store but an endpoint's answers."""

    def __init__(self, store: Store, record: CellRecord) -> None:
        self._store, self._record = store, record
        self.name = f"{record.model} {record.variant}"
        self.method: Method = METHODS.named(record.method or record.variant)

    @cached_property
    def data(self) -> StoredData[Any]:
        """The data that the cell ran on."""
        folder = self._store.open(self._record.artifacts("data")[0])
        return StoredData(folder, task_named(self._record.task).record_type)

    def trainings(self, settings_type: type[S]) -> list[S]:
        """The settings of each of its trainings, of all folds."""
        return [stored_settings(self._store, key, settings_type) for key in self._record.artifacts("train")]

    def inquiry(self, inquiry_type: type[S]) -> S:
        """The inquiry that made its predictions."""
        fields = self._settings.keys() & inquiry_type.model_fields.keys()
        return inquiry_type.model_validate({name: self._settings[name] for name in fields})

    def ask(self, inquiry: Inquiry, dataset: Dataset[Any], voters: Mapping[str, Sequence[int]]) -> dict[str, Row]:
        """Each record's result, by its id.

        Args:
            voters: For each record's id, the places in `trainings` of those that answer it together.
        """
        ids_by_voters = defaultdict(list)
        for record in dataset.records:
            ids_by_voters[tuple(voters[record.id])].append(record.id)
        training_keys = self._record.artifacts("train")

        results: dict[str, Row] = {}
        with TemporaryDirectory() as scratch:
            data = data_step(dataset)
            folders = {data.key: Path(mkdtemp(dir=scratch))}
            stored.save(dataset, folders[data.key])

            def run(step: Step, trainings: Sequence[Path] = ()) -> Path:
                output = Draft(Path(mkdtemp(dir=scratch)))
                job = _UnstoredJob(step, step.settings, self._store, output, folders=folders, weights=trainings)
                pkgutil.resolve_name(step.work)(job)
                return output.folder

            features = {name: work_step(work, {"data": data}) for name, work in inquiry.features().items()}
            for step in (step for last in features.values() for step in last.chain()):
                if step.key not in folders:
                    folders[step.key] = run(step)

            for places, ids in ids_by_voters.items():
                step = self._asking_step(inquiry, ids, {"data": data} | features)
                trainings = [self._store.open(training_keys[place]) for place in places]
                try:
                    results |= read_results(run(step, trainings))
                finally:
                    # An endpoint shows its progress through the store.
                    self._store.files.remove(progress_folder(step.key))
        return results

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """Of its first step that predicts, as JSON. The other folds' differ in their rows alone."""
        return migrate.asking_settings(self._store, self._record)

    def _asking_step(self, inquiry: Inquiry, ids: Sequence[str], inputs: Mapping[str, Step]) -> Step:
        changes = {"inquiry": inquiry, "evaluated": _Listed(ids=tuple(ids)), "fold": None}
        settings = Inference.model_validate(self._settings | changes)
        return Step("predict", inquiry.name, f"{ask.__module__}:{ask.__name__}", settings, inputs)


class _Listed(Rows):
    ids: tuple[str, ...]

    def partitions(self, records: Sequence[Any]) -> list[Partition[Any]]:
        listed = set(self.ids)
        return [Partition(None, [], [], [record for record in records if record.id in listed])]


@dataclass(frozen=True)
class _UnstoredJob(Job[Any]):
    """Its inputs lie in temporary folders, and it saves no parts."""

    folders: Mapping[str, Path] = field(default_factory=dict)
    """By the key of the step that filled each."""
    weights: Sequence[Path] = ()

    def input(self, role: str) -> Path:
        return self.folders[self.step.inputs[role].key]

    @property
    def trainings(self) -> list[Path]:
        return list(self.weights)

    def in_parts(
        self, items: Mapping[str, T], work: Callable[[list[T]], Sequence[Any] | None], unit: str, batch_size: int = 1
    ) -> dict[str, Any]:
        waiting, results = list(items.values()), list[Any]()
        for start in tqdm(range(0, len(waiting), batch_size), unit, delay=2):
            batch = waiting[start : start + batch_size]
            results += work(batch) or [None] * len(batch)
        return dict(zip(items, results, strict=True))
