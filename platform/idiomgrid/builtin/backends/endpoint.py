"""A model behind an OpenAI-compatible API."""

from typing import Any

from idiomgrid.models.interface import Model
from idiomgrid.store.steps import Job
from idiomgrid.tasks.backends import Backend, backend


@backend("endpoint")
class EndpointBackend(Backend):
    def open(self, job: Job[Any]) -> Model:
        raise NotImplementedError
