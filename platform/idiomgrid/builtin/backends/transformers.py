"""A model that transformers runs in the worker's own process."""

from typing import Any

from idiomgrid.models.interface import Model
from idiomgrid.store.steps import Job
from idiomgrid.tasks.backends import Backend, backend


@backend("transformers")
class Transformers(Backend):
    def open(self, job: Job[Any]) -> Model:
        raise NotImplementedError
