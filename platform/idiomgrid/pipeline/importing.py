"""The first step of every cell: checked data, copied into the store."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from idiomgrid.data import stored
from idiomgrid.data.records import Dataset
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step
from idiomgrid.tasks.base import task_named


@dataclass(frozen=True)
class Source:
    """A user's data set. Only the driver sees the user's files, so it imports them itself."""

    task: str
    settings: Data

    def _read(self, *, decode_pictures: bool) -> Dataset[Any]:
        task = task_named(self.task)
        if self.settings.path is None:
            raise InputError(f"this benchmark needs --data. {task.WHERE_TO_GET_DATA}")
        return task.read(self.settings.path, self.settings, decode_pictures=decode_pictures)

    @cached_property
    def dataset(self) -> Dataset[Any]:
        with suppress(InputError):
            if not (dataset := self._read(decode_pictures=False)).lacks_pictures:
                return dataset
        # Missing and broken pictures are then listed together with the other mistakes.
        return self._read(decode_pictures=True)

    @cached_property
    def content(self) -> stored.Content:
        return stored.Content(digest=stored.content_digest(self.dataset))

    @cached_property
    def step(self) -> Step:
        return Step("data", "data", "", self.content, runs_on="driver")

    @cached_property
    def _columns_step(self) -> Step | None:
        return stored.with_columns(self.step, self.dataset).get("columns")

    def import_into(self, store: Store) -> None:
        if not store.has(self.step.key):
            self._read(decode_pictures=True)
            with store.create(self.step.key, self.step.recipe) as draft:
                stored.save(self.dataset, draft.folder)
        if (columns := self._columns_step) and not store.has(columns.key):
            with store.create(columns.key, columns.recipe) as draft:
                stored.save_columns(self.dataset, draft.folder)
