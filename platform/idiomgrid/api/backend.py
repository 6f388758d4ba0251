"""A back end plans a cell's model, and opens it as a Model. Importing one imports no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from idiomgrid.api.model import Model, Prompt
from idiomgrid.api.requests import Abilities, PairScorer
from idiomgrid.api.work import Fitting
from idiomgrid.errors import InputError
from idiomgrid.plugins import Registry
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Architecture
from idiomgrid.spec.model import ModelEntry
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Job, Step

if TYPE_CHECKING:
    from idiomgrid.engine.plan import CellPlan

Pin = Callable[[Checkpoint], Checkpoint]
"""Pins a checkpoint to its revision, and fetches its configuration."""
ENCODER_BACKEND = "encoder"


class Backend(ABC):
    """Says what a kind of model can do, and opens it. A subclass needs only `open`."""

    name: str
    runs_on: ClassVar[Any] = "worker"
    """As in Step. `driver` suits a model that is only called."""
    uses_torch: ClassVar[bool] = True
    """Without it a worker neither loads torch nor asks that it sees the GPU."""
    takes: ClassVar[tuple[str, ...]] = ()
    """The settings of a model's entry that it obeys, besides those that every model has. Any other is refused."""
    loads_weights: ClassVar[bool] = True
    """Opening a model is dear, so one answers all the steps that wait for it. Otherwise each step opens its own."""

    def resolve(self, entry: ModelEntry, store: Store, pin: Pin, *, ask: bool) -> ModelEntry:
        """Before planning: the entry with whatever has to be looked up. A server may be contacted only with `ask`."""
        return entry

    def abilities(self, entry: ModelEntry) -> Abilities:
        """What the model can do here. By default it generates and gives likelihoods, of text alone."""
        return Abilities()

    def has_chat_template(self, entry: ModelEntry) -> bool:
        """Whether a prompt is put to the model as a chat. By default the checkpoint's files tell, if they are here."""
        return bool(entry.base_url) or BACKENDS["transformers"].has_chat_template(entry)

    def takes_over(self, entry: ModelEntry) -> bool:
        """For the back end of encoders: whether the model is one."""
        return False

    def suited(self, architecture: Architecture, plan: "CellPlan") -> Architecture:
        """The architecture with what only the model's own files can tell, such as whether it reasons."""
        return architecture

    def check(self, plan: "CellPlan") -> None:  # noqa: B027
        """Raises InputError for a cell that it cannot run, for a cause that `abilities` does not cover."""

    def settings(self, plan: "CellPlan", *, generates: bool) -> dict[str, Any]:
        """All that decides the model's answers. Each is hashed, and `open` finds it as `job.settings.NAME`."""
        entry, generation = plan.cell.model, plan.cell.settings.generation
        sampling = {"temperature": entry.temperature, "seed": plan.cell.seed} if entry.temperature else {}
        return {
            "model": entry.id,
            "revision": entry.revision,
            "generation": generation if generates else None,
            **sampling,
        }

    def inputs(self, plan: "CellPlan", fold: int | None) -> dict[str, Step]:
        """The steps that a fold's model is made of, such as its training."""
        return {}

    def fitting(self, plan: "CellPlan", fold: int | None) -> Fitting | None:
        """The training behind `plan.weights`, for a model that is not tuned as a language model is."""
        return None

    def planned_usage(self, settings: Any, prompts: Callable[[], Sequence[Prompt]]) -> dict[str, int]:
        """For a paid model: the `requests`, and about how many `prompt_tokens` and at most `completion_tokens`.

        Args:
            settings: What `open` would find as `job.settings`.
            prompts: Gives the prompt of each request. That takes time, so a free model does not call it.
        """
        return {}

    @abstractmethod
    def open(self, job: Job[Any]) -> Model | PairScorer:
        """The model that `settings` and `inputs` describe."""

    def prepare(self, model: Any, job: Job[Any]) -> None:  # noqa: B027
        """Before a model that is open answers another step, which may be about another data set."""


BACKENDS = Registry[Backend]("engine")


def backend(name: str) -> Any:
    """Gives a decorator that registers a subclass of Backend. A model chooses it with `engine: NAME`."""
    return BACKENDS.instance_of(name)


def backend_of(entry: ModelEntry) -> Backend:
    """Refuses a setting of the entry that its back end would ignore."""
    found = BACKENDS.named(entry.backend)
    given = entry.model_dump(exclude_defaults=True, exclude={"id", "name", "variants", "set", "engine", "revision"})
    foreign = [name for name in given if name not in found.takes]
    if foreign:
        raise InputError(*(f"{entry.name}: the engine {found.name} has no setting {name}" for name in foreign))
    return found


def backend_for(entry: ModelEntry, *, takes_encoders: bool) -> Backend:
    """The back end that runs a model: the entry's own or, where the task takes them, that of encoders."""
    own, encoders = backend_of(entry), BACKENDS[ENCODER_BACKEND]
    return encoders if takes_encoders and encoders.takes_over(entry) else own


class PinnedEntry(ModelEntry):
    """What `pinned` gives."""

    pinned: Checkpoint = Field(exclude=True)


def pinned(entry: ModelEntry, pin: Pin) -> ModelEntry:
    """For the `resolve` of a back end that loads a checkpoint: has `files_of` find the revision that will run."""
    return PinnedEntry.model_validate(entry.model_dump(exclude_unset=True) | {"pinned": pin(entry.checkpoint)})


def files_of(entry: ModelEntry) -> Checkpoint:
    """The checkpoint whose configuration planning may read, with `models.folders`."""
    return entry.pinned if isinstance(entry, PinnedEntry) else entry.checkpoint
