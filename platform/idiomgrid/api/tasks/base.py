"""What the pipeline needs of a task. Importing a task imports no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from idiomgrid.api.inquiry import Row
from idiomgrid.api.method import METHODS, Method, method
from idiomgrid.api.metrics.baselines import TEXT_BASELINES, TextBaseline
from idiomgrid.api.rows import Rows
from idiomgrid.data.predictions import read_predictions
from idiomgrid.data.records import Dataset, Record
from idiomgrid.data.splits import Partition, partitions
from idiomgrid.plugins import Registry
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.data import Data
from idiomgrid.store.records import StoredData

__all__ = ["METHODS", "TASKS", "Method", "Task", "method", "task", "task_named"]


class Task(ABC):
    """What all tasks have. A plug-in subclasses GenerativeTask, which adds how a model is asked."""

    name: str
    record_type: ClassVar[type[Record]]
    method_type: ClassVar[type[Method]]
    """The registered methods of this class are the task's variants."""
    metrics: ClassVar[tuple[str, ...]]
    """The keys that are scored by default, the headline first."""
    text_baselines: ClassVar[Mapping[str, TextBaseline]] = TEXT_BASELINES
    """By name, the answers that need no model. Where answers are texts, they are scored beside every row."""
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

    has_prompt: ClassVar[bool] = True
    """Its models are prompted with a template. Without one, its inquiries write their requests themselves."""
    report_parts: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The fields of its items by which every report splits the scores. Values that are listed go from the most to the
    least suspect: where rows disagree about an item, it counts under the first."""

    @property
    def methods(self) -> dict[str, Any]:
        """Its variants, by name. Those of a narrower class, which another task has for its own, are not among them."""
        others = {other.method_type for other in TASKS.values()} - {self.method_type}
        narrower = tuple(other for other in others if issubclass(other, self.method_type))
        own = {name: found for name, found in METHODS.items() if isinstance(found, self.method_type)}
        return {name: found for name, found in own.items() if not isinstance(found, narrower)}

    @abstractmethod
    def read(self, path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Any]:
        """Checked and split records. Decoding finds broken pictures, and is skipped for data already stored."""

    def rows(self, cell: Cell, dataset: Dataset[Any]) -> Rows | None:
        """The cell's rows, where they are not those of `evaluation.split`. Raises InputError if it lacks any."""
        return None

    def partitions(self, cell: Cell, dataset: Dataset[Any]) -> Sequence[Partition[Any]]:
        """The rows that each of the cell's models is trained, validated and evaluated on."""
        rows = self.rows(cell, dataset)
        return rows.partitions(dataset.records) if rows else partitions(dataset.records, cell.settings.evaluation.split)

    def read_predictions(self, file: Path, records: Sequence[Any], evaluated: Sequence[Any]) -> Mapping[str, Any]:
        """The predictions in anyone's file, by id. It is matched with all the `records`, and needs the `evaluated`."""
        return read_predictions(file, records)

    def score_files(
        self,
        gold: Path,
        predictions: Path,
        data: Data,
        split: str | None,
        score: Callable[[Sequence[Any], Sequence[Any]], Any],
    ) -> dict[str, float] | None:
        """Takes over `idiomgrid score`, for gold files that are no data set. None leaves it to the engine.

        Args:
            score: Takes records and their predictions. Gives each metric's score, in a dict that has `warnings` too.
        """
        return None

    def report_items(self, data: StoredData[Any], rows: Any, predictions: Mapping[str, Any]) -> Mapping[str, Row]:
        """By id, what reports show of each item besides its `report_fields`. `rows` is what the method `rows` gave."""
        return {}

    def notes(self, cell: Cell, dataset: Dataset[Any]) -> Sequence[str]:
        """What every report says beside this cell's scores."""
        return []

    def warnings(self, cell: Cell, dataset: Dataset[Any]) -> Sequence[str]:
        """What a user should know before trusting this cell's scores."""
        return []


TASKS = Registry[Task]("task")
task_named = TASKS.named


def task(name: str) -> Any:
    """Gives a decorator that registers a subclass of GenerativeTask. A benchmark chooses it with `task: NAME`."""
    return TASKS.instance_of(name)
