"""A generative step's records, pictures and prompts. Nothing here needs torch."""

import random
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, cast

from idiomgrid.api.model import Prompt
from idiomgrid.api.rows import Rows
from idiomgrid.api.tasks.base import task_named
from idiomgrid.api.tasks.prompts import Prompts
from idiomgrid.data.splits import Partition, partitions
from idiomgrid.store.records import StoredData
from idiomgrid.store.steps import Job


def stored_data(job: Job[Any]) -> StoredData[Any]:
    return job.data


def pictures_of(record: Any, data: StoredData[Any]) -> list[Path]:
    return list(map(data.picture, record.picture_names))


def partitions_of(records: Sequence[Any], split: str, rows: Rows | None) -> list[Partition[Any]]:
    """Those that the task has chosen or, without `rows`, those of the data's splits or folds."""
    return rows.partitions(records) if rows else partitions(records, split)


def partition_of(records: Sequence[Any], split: str, fold: int | None, rows: Rows | None = None) -> Partition[Any]:
    """Under cross-validation no fold stands for all rows, as a model that learns from none of them takes them."""
    found = {partition.fold: partition for partition in partitions_of(records, split, rows)}
    if fold in found:
        return found[fold]
    evaluated = {record.id for partition in found.values() for record in partition.evaluated}
    return Partition(None, [], [], [record for record in records if record.id in evaluated])


def swapped(pictures: Iterable[Path]) -> dict[Path, Path]:
    """For each picture a different one, the same in every cell."""
    ring = sorted(set(pictures), key=lambda picture: picture.name)
    random.Random(0).shuffle(ring)
    return dict(zip(ring, ring[1:] + ring[:1], strict=True))


class Item:
    """A record as a method sees it: without its gold, and with the benchmark's prompt."""

    def __init__(self, record: Any, prompt: Prompt, gold: Sequence[str]) -> None:
        self._record, self._gold, self.prompt = record, gold, prompt

    def __getattr__(self, name: str) -> Any:
        if any(gold in name for gold in self._gold):
            raise AttributeError(f"{name} gives the answer away, so a method cannot read it")
        return getattr(self._record, name)


class EvaluatedItems:
    """What a step asks a model about: its fold's evaluated records, and their prompts."""

    def __init__(self, job: Job[Any]) -> None:
        settings, data = job.settings, job.data
        partition = partition_of(data.records, settings.evaluation.split, settings.fold, settings.evaluated)
        # Shuffled over all folds, so that every variant sees the same pictures.
        every = data.split(settings.evaluation.split) if settings.evaluation.shuffle_pictures else ()
        other = swapped(picture for record in every for picture in pictures_of(record, data))

        def picture_file(name: str) -> Path:
            return other.get(data.picture(name), data.picture(name))

        train = partition.train
        if "train data" in job.step.inputs:
            columns = job.input("train columns") if "train columns" in job.step.inputs else None
            train = StoredData(job.input("train data"), settings.record_type, columns).split("train")
        self.records, self.train = partition.evaluated, partition.train
        self.prompts = Prompts(settings, train, picture_file)
        self._gold = ("description", "references", *cast(Any, task_named(settings.task)).answer_fields)

    def blinded(self, records: Sequence[Any]) -> list[Item]:
        return [Item(record, self.prompts.of(record), self._gold) for record in records]


def copy_columns(job: Job[Any]) -> None:
    shutil.copytree(job.input("columns"), job.output.folder, dirs_exist_ok=True)
