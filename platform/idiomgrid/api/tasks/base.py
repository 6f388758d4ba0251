"""What the pipeline needs of a task. Importing a task imports no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from idiomgrid.api.method import METHODS, Method, method
from idiomgrid.api.work import Prediction
from idiomgrid.data.records import Dataset, Record
from idiomgrid.data.splits import Partition, partitions
from idiomgrid.plugins import Registry
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.data import Data
from idiomgrid.spec.scoring import Scoring
from idiomgrid.store.steps import Job

__all__ = ["METHODS", "TASKS", "ComputedTask", "Evaluated", "Method", "Task", "method", "task", "task_named"]


class Task(ABC):
    """What all tasks have. Subclass GenerativeTask, or ComputedTask."""

    name: str
    record_type: ClassVar[type[Record]]
    method_type: ClassVar[type[Method]]
    """The registered methods of this class are the task's variants."""
    metrics: ClassVar[tuple[str, ...]]
    """The keys that are scored by default, the headline first."""
    where_to_get_data: ClassVar[str] = ""
    """Shown when neither the benchmark nor `--data` names any."""
    first_benchmark: ClassVar[str | None] = None
    """The shipped benchmark whose settings `data` and `score` borrow."""
    purpose: ClassVar[str] = ""
    """What its models are asked, for a report's first sentence: "to explain idioms"."""
    citation: ClassVar[str | None] = None
    """The work that defines the task, for `report --paper`: BibTeX, or a key of the shipped `references.bib`."""

    prefers_likelihoods: ClassVar[bool] = False
    """Its answers are read from likelihoods where a model gives them, so a run asks a server whether it does."""

    @property
    def methods(self) -> dict[str, Any]:
        return {name: found for name, found in METHODS.items() if isinstance(found, self.method_type)}

    @abstractmethod
    def read(self, path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Any]:
        """Checked and split records. Decoding finds broken pictures, and is skipped for data already stored."""

    def partitions(self, cell: Cell, dataset: Dataset[Any]) -> Sequence[Partition[Any]]:
        """The rows that each of the cell's models is trained, validated and evaluated on."""
        return partitions(dataset.records, cell.settings.evaluation.split)

    def warnings(self, cell: Cell, dataset: Dataset[Any]) -> Sequence[str]:
        """What a user should know before trusting this cell's scores."""
        return []


@dataclass(frozen=True)
class Evaluated:
    """The rows that a cell is scored on, for a task that chooses them itself."""

    records: Sequence[Any]
    split: str
    """What reports call them."""
    notes: Sequence[str]
    score: Callable[[Job[Any]], None]
    """The work of the score step. It says how reports show each item, and calls `engine.scoring.work.write`."""


class ComputedTask(Task):
    """A task whose methods compute their predictions themselves, as rankers do, and prompt no model of the cell's."""

    @abstractmethod
    def prediction(self, cell: Cell, dataset: Dataset[Any]) -> Prediction:
        """The work that makes the cell's predictions. Raises InputError if the cell cannot run."""

    @abstractmethod
    def outside_prediction(self, cell: Cell, dataset: Dataset[Any], file: Path) -> Prediction:
        """The work that stores predictions which were made elsewhere."""

    @abstractmethod
    def evaluated(self, cell: Cell, dataset: Dataset[Any]) -> Evaluated:
        """The rows that the cell is scored on."""

    @abstractmethod
    def score_files(
        self, gold: Path, predictions: Path, scoring: Scoring, data: Data, split: str | None = None
    ) -> dict[str, float]:
        """Scores anyone's predictions without a store: all of them, or those of one split."""


TASKS = Registry[Task]("task")
task_named = TASKS.named


def task(name: str) -> Any:
    """Gives a decorator that registers a subclass of GenerativeTask. A benchmark chooses it with `task: NAME`."""
    return TASKS.instance_of(name)
