"""A model behind an OpenAI-compatible API."""

import logging
from collections.abc import Callable, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from idiomgrid.api.backend import Abilities, Backend, Pin, backend
from idiomgrid.api.model import Model, Prompt
from idiomgrid.errors import InputError
from idiomgrid.models.endpoint.http import Connection, RequestError, api_key, wait_for
from idiomgrid.models.endpoint.likelihood import Likelihoods
from idiomgrid.models.endpoint.messages import PICTURES_NEED_CHAT, turns_of
from idiomgrid.models.endpoint.model import EndpointModel
from idiomgrid.spec.base import digest
from idiomgrid.spec.endpoint import Endpoint, Requests, is_greedy
from idiomgrid.spec.generative import PromptLayout
from idiomgrid.spec.model import ModelEntry
from idiomgrid.store.artifacts import Store
from idiomgrid.store.migrate import was_asked_for_letters
from idiomgrid.store.steps import Job

if TYPE_CHECKING:
    from idiomgrid.engine.plan import CellPlan
logger = logging.getLogger(__name__)


@backend("endpoint")
class EndpointBackend(Backend):
    runs_on = "driver"
    loads_weights = False
    takes = ("base_url", "api_key_env", "requests", "temperature", "sees_pictures", "likelihoods", "extra_body")

    def resolve(self, entry: ModelEntry, store: Store, pin: Pin, *, ask: bool) -> ModelEntry:
        """The store keeps whether the server gives likelihoods, so that a row's protocol never changes unasked."""
        if not entry.base_url:
            raise InputError(f"{entry.name}: the engine {self.name} needs a base_url")
        if entry.likelihoods is not None:
            return entry
        path = f"pins/{digest([entry.base_url, entry.id, entry.revision, 'likelihoods'])}"
        pinned = store.files.read(path)
        if pinned:
            return entry.model_copy(update={"likelihoods": pinned == b"True"})
        found = None
        if ask:
            is_lettered = was_asked_for_letters(store, entry.base_url, entry.id, entry.revision)
            found = False if is_lettered else wait_for(lambda: _probe(entry))
        if found is not None:
            found = store.files.write_once(path, str(found).encode()) == b"True"
        return entry.model_copy(update={"likelihoods": found})

    def abilities(self, entry: ModelEntry) -> Abilities:
        return Abilities(likelihoods=bool(entry.likelihoods), pictures=entry.sees_pictures)

    def has_chat_template(self, entry: ModelEntry) -> bool:
        return True

    def check(self, plan: "CellPlan") -> None:
        if plan.dataset.pictures and plan.cell.model.sees_pictures and not _layout(plan).chat:
            raise InputError(f"{plan.cell.model.name}: {PICTURES_NEED_CHAT}")

    def settings(self, plan: "CellPlan", *, generates: bool) -> dict[str, Any]:
        model, settings, layout = plan.cell.model, plan.cell.settings, _layout(plan)
        seed = None if is_greedy(model.temperature, model.extra_body) else plan.cell.seed
        sampling = {
            "max_tokens": settings.generation.max_new_tokens,
            "reasoning_tokens": settings.generation.reasoning_tokens,
            "temperature": model.temperature,
            # Without a temperature, seed 0 is not sent either, and has the answers that a store holds without a seed.
            "seed": seed if model.temperature else seed or None,
            "extra_body": model.extra_body or None,
        }
        only_chats = generates and layout.chat and not plan.method.overrides("answer")
        return {
            "endpoint": _endpoint(model, **(sampling if generates else {})),
            "max_pixels": settings.pictures.max_pixels,
            "sees_pictures": model.sees_pictures,
            "layout": None if only_chats else layout,
        }

    def open(self, job: Job[Any]) -> Model:
        shown = {name: getattr(job.settings, name) for name in ("max_pixels", "sees_pictures", "layout")}
        # A stored cell's settings come as JSON.
        endpoint = Endpoint.model_validate(job.settings.endpoint)
        model = EndpointModel(endpoint, job.store, step=job.step.key, **shown)
        job.output.meta["usage"] = model.usage
        return model

    def planned_usage(self, settings: Any, prompts: Callable[[], Sequence[Prompt]]) -> dict[str, int]:
        asked = prompts()
        parts = [part for prompt in asked for _, parts in turns_of(prompt) for part in parts]
        # About four bytes make a token in most scripts, and providers charge several hundred for a picture.
        size = sum(
            len(part.encode()) / 4 + 4 if isinstance(part, str) else 800 * settings.sees_pictures for part in parts
        )
        most = settings.endpoint.max_tokens if "max_tokens" in settings.endpoint.model_fields_set else 0
        return {"requests": len(asked), "prompt_tokens": round(size), "completion_tokens": len(asked) * most}


def _endpoint(entry: ModelEntry, **sampling: Any) -> Endpoint:
    address = entry.model_dump(include={"base_url", "revision", "api_key_env"})
    return Endpoint(model=entry.id, **address, **dict(entry.requests), **sampling)


def _layout(plan: "CellPlan") -> PromptLayout:
    """Where there are no likelihoods to continue a prompt with, the question is put in a chat."""
    asked_in_chat = plan.continues_prompt and not plan.cell.model.likelihoods
    return PromptLayout(chat=plan.cell.settings.chat or asked_in_chat, continues_prompt=plan.continues_prompt)


async def _probe(entry: ModelEntry) -> bool | None:
    """None if the server cannot tell now. A hosted API refuses the first request, which costs nothing."""
    patience = Requests(retries=0, timeout_seconds=min(60, entry.requests.timeout_seconds))
    async with aclosing(Connection(str(entry.base_url), api_key(_endpoint(entry)), patience)) as connection:
        try:
            await Likelihoods(connection, entry.id, PromptLayout(chat=False), None).of(Prompt(("A",)), "B")
        except RequestError as error:
            # vLLM also answers 404 for a model that it does not serve yet.
            no_such_route = error.status in (403, 404, 405, 501) and f"`{entry.id}`" not in error.raw
            if no_such_route or not (error.outage or error.status == 500):
                return False
            logger.warning("%s is taken to give no likelihoods, until it can be asked: %s", entry.name, error)
            return None
    return True
