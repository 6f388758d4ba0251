"""Work that is no request to a cell's model: frozen features, a training of one's own, or a ranker's predictions.

A plug-in describes such work, and the engine makes the steps. Each result is stored under the hash of its name, its
settings and its inputs, so it is computed once for all cells that describe the same. Its function takes a `Job`, reads
`job.settings`, `job.data` and the inputs by their names here, and writes into `job.folder`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from idiomgrid.spec.base import Settings
from idiomgrid.store.steps import Job


@dataclass(frozen=True)
class Work:
    name: str
    """What it makes, in a few words. It is shown while it runs."""
    function: Callable[[Job[Any]], None]
    """A function at the top level of its module, since a worker finds it by name."""
    settings: Settings
    """All that decides the result besides the inputs. Each Checkpoint in here is pinned to a revision."""
    inputs: Mapping[str, "Work"] = field(default_factory=dict)
    """What must be done first. The data is always an input."""
    light: bool = False
    """It loads no network, so it needs no worker and no GPU."""


class Features(Work):
    """A cache of what a frozen model makes of the data. It may be deleted, and is then made again when needed."""


class Fitting(Work):
    """A training. Unless it is light, it runs on every rank of a Ray Train job."""


class Prediction(Work):
    """It writes `predictions.parquet`, with an `id` and a `prediction` for each evaluated record."""
