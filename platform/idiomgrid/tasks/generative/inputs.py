"""A generative step's records, pictures and prompts. Nothing here needs torch."""

import random
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from idiomgrid.data.splits import Partition, partitions
from idiomgrid.data.stored import StoredData
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.prompts import Prompts


def stored_data(job: Job[Any]) -> StoredData[Any]:
    return StoredData.of(job, job.settings.record_type)


def picture_of(record: Any, data: StoredData[Any]) -> Path | None:
    name = getattr(record, "image", None)
    return data.picture(name) if name else None


def partition_of(records: Sequence[Any], split: str, fold: int | None) -> Partition[Any]:
    """Under cross-validation no fold stands for all rows, as a model that learns from none of them takes them."""
    found = {partition.fold: partition for partition in partitions(records, split)}
    return found[fold] if fold in found else Partition(None, [], [], list(records))


def swapped(pictures: Sequence[Path | None]) -> list[Path | None]:
    """Each picture replaced by a different one, in the same way for every cell."""
    ring = sorted({picture for picture in pictures if picture}, key=lambda picture: picture.name)
    random.Random(0).shuffle(ring)
    following = dict(zip(ring, ring[1:] + ring[:1], strict=True))
    return [following[picture] if picture else None for picture in pictures]


class EvaluatedItems:
    """What a step asks a model about: its fold's evaluated records, each with its prompt and picture."""

    def __init__(self, job: Job[Any]) -> None:
        settings, data = job.settings, stored_data(job)
        partition = partition_of(data.records, settings.evaluation.split, settings.fold)
        self.records, self.prompts = partition.evaluated, Prompts(settings, partition.train)
        # Shuffled over all folds, so that every variant sees the same pictures.
        every = data.split(settings.evaluation.split)
        pictures = [picture_of(record, data) for record in every]
        shown = swapped(pictures) if settings.evaluation.shuffle_pictures else pictures
        self.pictures = dict(zip((record.id for record in every), shown, strict=True))


def copy_columns(job: Job[Any]) -> None:
    shutil.copytree(job.input("columns"), job.output.folder, dirs_exist_ok=True)
