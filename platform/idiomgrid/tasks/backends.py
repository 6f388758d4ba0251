"""A back end plans a cell's model, and opens it as a Model. Importing one imports no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from idiomgrid.models.interface import Model
from idiomgrid.plugins import Registry
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.model import ModelEntry
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Job, Step

if TYPE_CHECKING:
    from idiomgrid.tasks.generative.planning import CellPlan


@dataclass(frozen=True)
class Abilities:
    """A cell that needs what its model cannot do is refused when it is planned."""

    trains: bool = False
    likelihoods: bool = True
    pictures: bool = False


class Backend(ABC):
    name: str
    runs_on: ClassVar[Any] = "worker"
    """As in Step. `driver` suits a model that is only called."""
    takes: ClassVar[tuple[str, ...]] = ()
    """The settings of a model's entry that it obeys, besides those that every model has. Any other is refused."""

    def resolve(self, entry: ModelEntry, store: Store, pin: Callable[[Checkpoint], Checkpoint]) -> ModelEntry:
        """Before planning: the entry with whatever has to be looked up. `pin` fetches a checkpoint's configuration."""
        return entry

    def abilities(self, entry: ModelEntry) -> Abilities:
        return Abilities()

    def check(self, cell: Cell) -> None:  # noqa: B027
        """Raises InputError for a cell that it cannot run, for a cause that `abilities` does not cover."""

    def settings(self, plan: "CellPlan", *, generates: bool) -> dict[str, Any]:
        """All that decides the model's answers. Each is hashed, and `open` finds it as `job.settings.NAME`."""
        entry = plan.cell.model
        return {"model": entry.id, "revision": entry.revision}

    def inputs(self, plan: "CellPlan", fold: int | None) -> dict[str, Step]:
        """The steps that a fold's model is made of, such as its training."""
        return {}

    @abstractmethod
    def open(self, job: Job[Any]) -> Model: ...


BACKENDS = Registry[Backend]("engine")
backend = BACKENDS.instance_of
"""Registers the decorated subclass of Backend. A model chooses it with `engine: NAME`."""


def backend_of(entry: ModelEntry) -> Backend:
    return BACKENDS.named(entry.backend)
