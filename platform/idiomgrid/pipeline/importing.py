"""The first step of every cell: checked data, copied into the store."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from idiomgrid.data import stored
from idiomgrid.data.records import Dataset
from idiomgrid.errors import InputError
from idiomgrid.spec.base import Settings
from idiomgrid.spec.data import Data
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step
from idiomgrid.tasks.base import task_named


class Content(Settings):
    digest: str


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
        try:
            return self._read(decode_pictures=False)
        except InputError:
            # Broken pictures are then listed together with the other mistakes.
            return self._read(decode_pictures=True)

    @cached_property
    def content(self) -> Content:
        return Content(digest=stored.content_digest(self.dataset))

    @cached_property
    def step(self) -> Step:
        return Step("data", "data", "", self.content, runs_on="driver")

    def import_into(self, store: Store) -> None:
        if store.has(self.step.key):
            return
        self._read(decode_pictures=True)
        with store.create(self.step.key, self.step.recipe) as draft:
            stored.save(self.dataset, draft.folder)
