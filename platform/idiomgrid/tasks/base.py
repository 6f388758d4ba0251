"""What the pipeline needs of a task. A task is a module with these names, and importing it imports no torch."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

from idiomgrid.data.records import Dataset
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.data import Data
from idiomgrid.spec.scoring import Scoring
from idiomgrid.store.steps import Step


class Task(Protocol):
    VARIANTS: tuple[str, ...]
    WHERE_TO_GET_DATA: str
    """Shown when neither the benchmark nor `--data` names any."""

    def read(self, path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Any]:
        """Checked and split records. Decoding finds broken pictures, and is skipped for data already stored."""

    def steps(self, cell: Cell, data: Step, dataset: Dataset[Any]) -> Step:
        """The cell's score step, from which all its other steps hang. Raises InputError if the cell cannot run."""

    def outside_steps(self, cell: Cell, data: Step, dataset: Dataset[Any], predictions: Path) -> Step:
        """The same for predictions that were made elsewhere."""

    def warnings(self, cell: Cell, dataset: Dataset[Any]) -> Sequence[str]:
        """What a user should know before trusting this cell's scores."""

    def score_files(self, gold: Path, predictions: Path, scoring: Scoring, data: Data) -> dict[str, float]:
        """Scores anyone's predictions."""


TASKS = ("explain", "entail", "admire")


def task_named(name: str) -> Task:
    return cast(Task, import_module(f"idiomgrid.tasks.{name}"))
