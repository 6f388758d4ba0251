"""The rows that a prompted model learns from and is evaluated on."""

from typing import Any

from idiomgrid.api.method import METHODS
from idiomgrid.data.records import Dataset
from idiomgrid.data.splits import Partition, partitions
from idiomgrid.errors import InputError, UnsuitedError
from idiomgrid.spec.benchmark import OUTSIDE, Cell


def is_trained(cell: Cell) -> bool:
    """Predictions from elsewhere have no method."""
    return getattr(METHODS.get(cell.method), "trains", False)


def cell_partitions(cell: Cell, dataset: Dataset[Any]) -> list[Partition[Any]]:
    """One for each fold. With `data.train`, the rows to learn from are the other set's."""
    own = partitions(dataset.records, cell.settings.evaluation.split)
    if not dataset.training:
        return own
    [other] = partitions(dataset.training.dataset.records, "test")
    return [Partition(None, other.train, other.validation, own[0].evaluated)]


def check_rows(cell: Cell, dataset: Dataset[Any]) -> None:
    """Refuses a cell that lacks the rows that its settings need."""
    settings, trains = cell.settings, is_trained(cell)
    shots = 0 if cell.variant == OUTSIDE else settings.shots
    for partition in cell_partitions(cell, dataset):
        needed: dict[str, list[Any]] = {settings.evaluation.split: partition.evaluated}
        if trains or shots:
            needed["train"] = partition.train
        if trains and settings.training.keep == "best":
            needed["validation"] = partition.validation
        for split, rows in needed.items():
            if not rows:
                where = settings.data.path or settings.name
                raise UnsuitedError(f"{where}: no row is in the {split} split; add rows, or change data.split")
        wanted = {"shots": shots, "training.examples": (trains and settings.training.examples) or 0}
        for name, count in wanted.items():
            if count > len(partition.train):
                raise InputError(f"{name} is {count}, but the train split has only {len(partition.train)} rows")
    evaluated = [record for record in dataset.records if record.split == settings.evaluation.split]
    if settings.evaluation.shuffle_pictures and len({name for row in evaluated for name in row.picture_names}) < 2:
        raise InputError(f"{settings.data.path}: evaluation.shuffle_pictures needs two evaluated rows with pictures")
