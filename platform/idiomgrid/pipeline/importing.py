"""The first step of every cell: checked data, copied into the store."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, cast

from idiomgrid.api.tasks.base import task_named
from idiomgrid.data import hub, stored
from idiomgrid.data.downloads import MissingDataError, fetch, find
from idiomgrid.data.records import Dataset, TrainingSet
from idiomgrid.data.sources import read_data
from idiomgrid.engine.data_steps import data_step, with_columns
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data
from idiomgrid.store import migrate
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step

_SPLIT_VERSION = 3


def _in_order(dataset: Dataset[Any], ids: Sequence[str]) -> Dataset[Any]:
    by_id = {record.id: record for record in dataset.records}
    return replace(dataset, records=[by_id[id_] for id_ in ids])


def _as_stored(dataset: Dataset[Any], store: Store) -> Dataset[Any] | None:
    """The records in the order in which the store has them, since all that was trained on them depends on it."""
    orders = migrate.possible_orders(store, [record.id for record in dataset.records])
    for order in islice(orders, 1 if dataset.order_matters else None):
        found = _in_order(dataset, order)
        if migrate.has_used(store, data_step(found).key):
            return found
    return None


def training_data(settings: Data) -> Data | None:
    """A published set is taken from the folder that holds the evaluated one, if it is there too."""
    train, path = settings.train, settings.path
    if train and train.files and train.path is None and isinstance(path, Path) and path.is_dir():
        with suppress(MissingDataError):
            find(path, train, [])
            return train.model_copy(update={"path": path})
    return train


@dataclass(frozen=True)
class Source:
    """A user's data set. Only the driver sees the user's files, so it imports them itself."""

    task: str
    settings: Data
    store: Store | None = None
    """The store that is planned for. Without one, the records keep the file's order."""
    training: "Source | None" = None
    """The set that `data.train` names."""
    download: bool = True

    @cached_property
    def _found(self) -> Path | str | InputError:
        """A published set is downloaded, unless the settings name a copy. One that fails is not tried again.

        A set on the Hub is given by its address at the commit that the store keeps.
        """
        if self.settings.path is None and not self.settings.files:
            return InputError(f"this benchmark needs --data. {task_named(self.task).where_to_get_data}")
        try:
            if hub.is_on_hub(self.settings.path):
                return hub.pinned(str(self.settings.path), self.settings, self.store, download=self.download)
            return self.settings.path or fetch(self.settings, download=self.download)
        except MissingDataError as error:
            return error

    def read(self, *, decode_pictures: bool, **changes: Any) -> Dataset[Any]:
        """In the files' order."""
        if isinstance(self._found, InputError):
            raise self._found
        settings = self.settings.model_copy(update={"path": self._found, **changes})
        read = task_named(self.task).read
        return read_data(read, settings, decode_pictures=decode_pictures, download=self.download)

    @property
    def pinned_path(self) -> Path | str | None:
        """`data.path`, with its commit if it is on the Hub."""
        return self._found if isinstance(self._found, str) else self.settings.path

    def _checked(self) -> Dataset[Any]:
        with suppress(InputError):
            dataset = self.read(decode_pictures=False)
            if not dataset.lacks_pictures:
                return dataset
        # Missing and broken pictures are then listed together with the other mistakes.
        return self.read(decode_pictures=True)

    @cached_property
    def _versioned(self) -> tuple[Dataset[Any], int]:
        """New data is sorted by id, so that the order of a file's rows decides neither a key nor a score."""
        dataset, asked = self._checked(), self.settings.split_version
        version = asked or _SPLIT_VERSION
        if self.store is None:
            return dataset, version
        found = _as_stored(dataset, self.store)
        if found:
            return found, version
        seeded = bool(dataset.seeded_splits or self.settings.cross_validation or self.settings.limit)
        could_differ = {2: dataset.differs_from_version_2, 1: seeded}
        if asked is None and (self.store.files.names("artifacts") or self.store.files.names("cells")):
            for older in (number for number, differs in could_differ.items() if differs):
                found = _as_stored(self.read(decode_pictures=False, split_version=older), self.store)
                if found:
                    notes = [migrate.KEPT_SPLITS[older]] if seeded else []
                    return replace(found, warnings=[*found.warnings, *notes]), older
        ids = sorted(record.id for record in dataset.records)
        return dataset if dataset.order_matters else _in_order(dataset, ids), version

    @cached_property
    def dataset(self) -> Dataset[Any]:
        dataset, other = self._versioned[0], self.training
        if other is None:
            return dataset
        if not any(record.split == "train" for record in other.dataset.records):
            raise InputError(f"data.train: {other.title} has no train rows")
        warnings = [*dataset.warnings, *other.dataset.warnings]
        return replace(dataset, warnings=warnings, training=TrainingSet(other.step, other.dataset))

    @cached_property
    def unsampled(self) -> Dataset[Any]:
        if self.settings.limit is None:
            return self.dataset
        return self.read(decode_pictures=False, limit=sys.maxsize, split_version=self.split_version)

    @property
    def split_version(self) -> int:
        return self._versioned[1]

    @property
    def title(self) -> str:
        return self.settings.about.title or self.settings.name or Path(str(self.settings.path)).name

    @cached_property
    def step(self) -> Step:
        return data_step(self.dataset)

    @property
    def content(self) -> stored.Content:
        return cast(stored.Content, self.step.settings)

    @cached_property
    def _inputs(self) -> dict[str, Step]:
        return with_columns(self.step, self.dataset)

    def import_into(self, store: Store) -> None:
        if self.training:
            self.training.import_into(store)
        if not store.has(self.step.key):
            if self.dataset.pictures:
                self.read(decode_pictures=True)
            with store.create(self.step.key, self.step.recipe) as draft:
                stored.save(self.dataset, draft.folder)
        columns = self._inputs.get("columns")
        if columns and not store.has(columns.key):
            with store.create(columns.key, columns.recipe) as draft:
                stored.save_columns(self.dataset, draft.folder)
