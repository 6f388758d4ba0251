"""A model behind an OpenAI-compatible API."""

from typing import Any

from idiomgrid.errors import InputError
from idiomgrid.models.endpoint.model import EndpointModel
from idiomgrid.models.interface import Model
from idiomgrid.spec.endpoint import Endpoint
from idiomgrid.spec.model import ModelEntry
from idiomgrid.store.steps import Job
from idiomgrid.tasks.backends import Abilities, Backend, backend
from idiomgrid.tasks.generative.planning import CellPlan


@backend("endpoint")
class EndpointBackend(Backend):
    runs_on = "driver"
    takes = ("base_url", "api_key_env", "requests", "temperature", "sees_pictures")

    def abilities(self, entry: ModelEntry) -> Abilities:
        return Abilities(likelihoods=False, pictures=entry.sees_pictures)

    def check(self, plan: CellPlan) -> None:
        if not plan.cell.settings.chat:
            raise InputError(f"{plan.cell.model.name} is behind a chat endpoint, so chat cannot be false for it")

    def settings(self, plan: CellPlan, *, generates: bool) -> dict[str, Any]:
        model, settings = plan.cell.model, plan.cell.settings
        endpoint = Endpoint(
            base_url=str(model.base_url),
            model=model.id,
            revision=model.revision,
            api_key_env=model.api_key_env,
            max_tokens=settings.generation.max_new_tokens,
            reasoning_tokens=settings.generation.reasoning_tokens,
            temperature=model.temperature,
            seed=plan.cell.seed if model.temperature else None,
            **dict(model.requests),
        )
        return {"endpoint": endpoint, "max_pixels": settings.pictures.max_pixels, "sees_pictures": model.sees_pictures}

    def open(self, job: Job[Any]) -> Model:
        settings = job.settings
        return EndpointModel(settings.endpoint, job.store, max_pixels=settings.max_pixels, step=job.step.key)
