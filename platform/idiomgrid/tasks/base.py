"""What the pipeline needs of a task. Importing a task imports no torch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from idiomgrid.data.records import Dataset, Record
from idiomgrid.data.splits import Partition, partitions
from idiomgrid.models.methods import METHODS, Method, method
from idiomgrid.plugins import Registry
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.data import Data
from idiomgrid.spec.scoring import Scoring
from idiomgrid.store.steps import Step

__all__ = ["METHODS", "TASKS", "Method", "Task", "method", "task", "task_named"]


class Task(ABC):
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

    prefers_likelihoods: ClassVar[bool] = False
    """Its answers are read from likelihoods where a model gives them, so a run asks a server whether it does."""

    @property
    def methods(self) -> dict[str, Any]:
        return {name: found for name, found in METHODS.items() if isinstance(found, self.method_type)}

    @abstractmethod
    def read(self, path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Any]:
        """Checked and split records. Decoding finds broken pictures, and is skipped for data already stored."""

    @abstractmethod
    def steps(self, cell: Cell, data: Step, dataset: Dataset[Any]) -> Step:
        """The cell's score step, from which all its other steps hang. Raises InputError if the cell cannot run."""

    @abstractmethod
    def outside_steps(self, cell: Cell, data: Step, dataset: Dataset[Any], predictions: Path) -> Step:
        """The same for predictions that were made elsewhere."""

    @abstractmethod
    def score_files(
        self, gold: Path, predictions: Path, scoring: Scoring, data: Data, split: str | None = None
    ) -> dict[str, float]:
        """Scores anyone's predictions: all of them, or those of one split."""

    def partitions(self, cell: Cell, dataset: Dataset[Any]) -> Sequence[Partition[Any]]:
        """The rows that each of the cell's models is trained, validated and evaluated on."""
        return partitions(dataset.records, cell.settings.evaluation.split)

    def warnings(self, cell: Cell, dataset: Dataset[Any]) -> Sequence[str]:
        """What a user should know before trusting this cell's scores."""
        return []


TASKS = Registry[Task]("task")
task_named = TASKS.named
task = TASKS.instance_of
"""Registers the decorated subclass of Task."""
