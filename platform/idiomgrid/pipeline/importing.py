"""The first step of every cell: checked data, copied into the store."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.data import stored
from idiomgrid.data.audit import audit
from idiomgrid.data.records import Dataset
from idiomgrid.data.remote import as_remote, local_copy
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step
from idiomgrid.tasks.base import task_named


def read_data(task_name: str, settings: Data, *, decode_pictures: bool) -> Dataset[Any]:
    """The data that the settings name, in its files' order, with the warnings about it as a whole."""
    task = task_named(task_name)
    if settings.source and not getattr(task, "sources", ()):
        raise InputError(f"data.source: the task {task_name} has no public sets; name a file with --data")
    if settings.path is None:
        if not settings.source:
            raise InputError(f"this benchmark needs --data. {task.where_to_get_data}")
        dataset = task.read(cast(Path, None), settings, decode_pictures=decode_pictures)
    else:
        with local_copy(settings.path) as path:
            dataset = task.read(path, settings, decode_pictures=decode_pictures)
        dataset = replace(dataset, warnings=as_remote(dataset.warnings, settings.path))
    return replace(dataset, warnings=[*dataset.warnings, *audit(dataset.records)])


def _data_step(dataset: Dataset[Any]) -> Step:
    return Step("data", "data", "", stored.Content(digest=stored.content_digest(dataset)), runs_on="driver")


def _in_order(dataset: Dataset[Any], ids: Sequence[str]) -> Dataset[Any]:
    by_id = {record.id: record for record in dataset.records}
    return replace(dataset, records=[by_id[id_] for id_ in ids])


def _as_stored(dataset: Dataset[Any], store: Store) -> Dataset[Any]:
    """The records sorted by id, so that the order of a file's rows decides neither a key nor a score.

    The first release kept the file's order. Where the store holds the same records in such an order, that one stands:
    their key, their cached tokens and all that was trained on them depend on it.
    """
    ids = sorted(record.id for record in dataset.records)
    by_id, own = _in_order(dataset, ids), _data_step(dataset)
    keys = [name for name in store.files.names("artifacts") if name.startswith("data-")]
    if own.key in keys:
        return dataset
    if _data_step(by_id).key in keys:
        return by_id
    for key in keys:
        order = _stored_ids(store, key)
        if sorted(order) == ids and _data_step(found := _in_order(dataset, order)).key == key:
            return found
    # The data may have been deleted, and the cells kept.
    cells = (store.files.read(f"cells/{name}") or b"" for name in store.files.names("cells"))
    return dataset if any(own.key.encode() in cell for cell in cells) else by_id


def _stored_ids(store: Store, key: str) -> list[str]:
    """Read without opening the artifact, which would fetch and check all its pictures."""
    manifest = store.manifest(key)
    if manifest and stored.RECORDS_FILE in manifest.sizes:
        with suppress(pa.ArrowException, OSError):
            content = store.files.read(f"{manifest.folder}/{stored.RECORDS_FILE}") or b""
            return pq.read_table(pa.BufferReader(content), columns=["id"])["id"].to_pylist()
    return []


@dataclass(frozen=True)
class Source:
    """A user's data set. Only the driver sees the user's files, so it imports them itself."""

    task: str
    settings: Data
    store: Store | None = None
    """The store that is planned for. Without one, the records keep the file's order."""

    def _read(self) -> Dataset[Any]:
        with suppress(InputError):
            if not (dataset := read_data(self.task, self.settings, decode_pictures=False)).lacks_pictures:
                return dataset
        # Missing and broken pictures are then listed together with the other mistakes.
        return read_data(self.task, self.settings, decode_pictures=True)

    @cached_property
    def dataset(self) -> Dataset[Any]:
        dataset = self._read()
        return dataset if self.store is None or dataset.order_matters else _as_stored(dataset, self.store)

    @cached_property
    def step(self) -> Step:
        return _data_step(self.dataset)

    @property
    def content(self) -> stored.Content:
        return cast(stored.Content, self.step.settings)

    @cached_property
    def _columns_step(self) -> Step | None:
        return stored.with_columns(self.step, self.dataset).get("columns")

    def import_into(self, store: Store) -> None:
        if not store.has(self.step.key):
            if self.dataset.pictures:
                read_data(self.task, self.settings, decode_pictures=True)
            with store.create(self.step.key, self.step.recipe) as draft:
                stored.save(self.dataset, draft.folder)
        if (columns := self._columns_step) and not store.has(columns.key):
            with store.create(columns.key, columns.recipe) as draft:
                stored.save_columns(self.dataset, draft.folder)
