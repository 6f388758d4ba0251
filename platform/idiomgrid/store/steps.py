"""A step is a recipe for one artifact; a job is a step that is running."""

import pkgutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, Literal, TypeVar

from idiomgrid.plugins import PluginFiles
from idiomgrid.spec.base import Settings, digest, recipe
from idiomgrid.store.artifacts import Draft, Store
from idiomgrid.store.cost import ADDED_UP, measured
from idiomgrid.store.curves import clear_training
from idiomgrid.store.manifests import Kind
from idiomgrid.store.progress import in_parts
from idiomgrid.store.records import StoredData

S = TypeVar("S", bound=Settings)
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Step:
    """One piece of work, whose artifact lies in the store under the hash of its recipe."""

    # First, so that a worker has loaded the plug-ins before it unpickles what they define.
    plugins: PluginFiles = field(default=PluginFiles(), kw_only=True)
    kind: Kind
    name: str
    """What the step makes, in a few words: shown to users, and hashed."""
    work: str
    """`module:function`, which takes a Job. Imported only when it runs, so that planning needs no torch."""
    settings: Settings
    """All that the work reads besides its inputs. The planner pins every Checkpoint in here to a revision."""
    inputs: Mapping[str, "Step"] = field(default_factory=dict)
    reads: str | None = None
    """A digest of all that the work reads of its inputs, if that is only a part. It is hashed in their place."""
    version: int = 1
    """Raise this when the same recipe would now give another result."""
    runs_on: Literal["worker", "cpu", "trainers", "served", "driver"] = "worker"
    """`worker`: a process with one worker's resources. `cpu`: the same without a GPU. `trainers`: every rank of a Ray
    Train job, of which the first writes the artifact. `driver`: a thread of the driver, for light work and for calls
    to services. `served`: the driver, while its model is hosted on Ray Serve."""
    uses_torch: bool = True
    """Whether a worker loads and seeds torch for it, and checks that torch sees the GPU."""
    optional: frozenset[str] = frozenset()
    """The roles of the inputs that it can do without. Its artifact is then partial."""
    record_type: type[Any] | None = None
    """Of a data step: the class with which its records are read back."""

    @cached_property
    def required(self) -> set[str]:
        """The keys of the inputs that it cannot do without."""
        return {step.key for role, step in self.inputs.items() if role not in self.optional}

    @cached_property
    def recipe(self) -> dict[str, Any]:
        """All that decides the step's result."""
        return {
            "kind": self.kind,
            "name": self.name,
            "version": self.version,
            "settings": recipe(self.settings),
            "inputs": self.reads or {role: step.key for role, step in self.inputs.items()},
        }

    @cached_property
    def key(self) -> str:
        return f"{self.kind}-{digest(self.recipe)}"

    def chain(self) -> list["Step"]:
        """This step and all that it rests on, each once, inputs first."""
        found: dict[str, Step] = {}

        def visit(step: Step) -> Iterator[Step]:
            if step.key not in found:
                found[step.key] = step
                for source in step.inputs.values():
                    yield from visit(source)
                yield step

        return list(visit(self))


@dataclass(frozen=True)
class Job(Generic[S]):
    """What the function of `Features` or `Fitting`, and a back end's `open`, are handed.

    A plug-in reads `settings`, `data`, `input(name)` and `trainings`, writes its files into `folder`, and notes figures
    in `meta`. The other attributes are the engine's.
    """

    step: Step
    settings: S
    store: Store
    output: Draft
    service: Any = None
    """For judge steps and served ones: how to reach the hosted model."""
    started: float = field(default_factory=time.monotonic)

    @cached_property
    def data(self) -> StoredData[Any]:
        """The cell's data: `data.records`, `data.split(name)`, and `data.picture(name)` for a picture's file."""
        record_type = self.step.inputs["data"].record_type
        assert record_type, "a data step names the class of its records"
        columns = self.input("columns") if "columns" in self.step.inputs else None
        return StoredData(self.input("data"), record_type, columns)

    @property
    def trainings(self) -> list[Path]:
        """The folder of each training among its inputs. Several are an ensemble."""
        return [self.input(role) for role, step in self.step.inputs.items() if step.kind == "train"]

    @property
    def folder(self) -> Path:
        """Where the work writes its files. They are stored together once it has ended."""
        return self.output.folder

    @property
    def meta(self) -> dict[str, Any]:
        """Plain values that the work notes beside its files, such as `trainable_parameters`."""
        return self.output.meta

    def in_parts(
        self, items: Mapping[str, T], work: Callable[[list[T]], Sequence[Any] | None], unit: str, batch_size: int = 1
    ) -> dict[str, Any]:
        """Does long work in batches, shows its progress, and goes on where a killed run has stopped.

        Args:
            items: By names that are the same in every run.
            work: Gives a result for each item of a batch, or writes new files into `folder`, or both.
            unit: What the progress counts, such as `pictures`. Each call within one job needs its own.

        Returns:
            The results by the items' names, as JSON gives them back: tuples are lists.
        """
        return in_parts(self, items, work, unit, batch_size)

    def input(self, role: str) -> Path:
        """A local folder with the files of one of the step's inputs."""
        return self.store.open(self.step.inputs[role].key)

    def input_meta(self, role: str) -> dict[str, Any]:
        """What one of the step's inputs noted in its manifest."""
        return stored_meta(self.store, self.step.inputs[role].key)


def run_step(step: Step, store: Store, service: Any = None, *, publish: bool = True) -> None:
    """Does the step's work in this process. Of a training job's ranks, only the first publishes the artifact."""
    work = pkgutil.resolve_name(step.work)
    with store.create(step.key, step.recipe) if publish else _unpublished() as output:
        output.partial = _has_unfinished_input(step, store)
        with measured(on_worker=step.runs_on not in ("driver", "served")) as cost:
            work(Job(step, step.settings, store, output, service))
        if output.builds_on:
            cost |= {name: cost[name] + output.builds_on.meta.get(name, 0) for name in cost.keys() & ADDED_UP}
        output.meta = cost | {"settings": step.settings.model_dump(mode="json")} | output.meta
    if publish and step.runs_on == "trainers":
        clear_training(store, step.key)


def _has_unfinished_input(step: Step, store: Store) -> bool:
    """Whether an input is partial, outdated or done without. A later run must then make this step again."""
    for role, source in step.inputs.items():
        manifest = store.manifest(source.key)
        if manifest is None and role in step.optional:
            return True
        if manifest is not None and not store.is_final(manifest):
            return True
    return False


@contextmanager
def _unpublished() -> Iterator[Draft]:
    with TemporaryDirectory() as folder:
        yield Draft(Path(folder))


def stored_settings(store: Store, key: str, settings_type: type[S]) -> S:
    """The settings that an artifact was made with, its checkpoints pinned."""
    return settings_type.model_validate(stored_meta(store, key)["settings"])


def stored_meta(store: Store, key: str) -> dict[str, Any]:
    """What an artifact's step noted in its manifest."""
    return store.required(key).meta
