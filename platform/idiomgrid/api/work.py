"""Work that is no request to a cell's model: frozen features, or a training of one's own.

A plug-in describes such work, and the engine makes the steps. Each result is stored under the hash of its name, its
settings and its inputs, so it is computed once for all cells that describe the same.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from idiomgrid.spec.base import Settings
from idiomgrid.store.steps import Job


@dataclass(frozen=True)
class Work:
    """What `Features` and `Fitting` have in common."""

    name: str
    """What it makes, in a few words. It is shown while it runs."""
    function: Callable[[Job[Any]], None]
    """It reads `job.settings`, `job.data` and `job.input(name)`, and writes into `job.folder`. It stands at the top
    level of its module, since a worker finds it by name."""
    settings: Settings
    """All that decides the result besides the inputs. Each Checkpoint in here is pinned to a revision."""
    inputs: Mapping[str, "Work"] = field(default_factory=dict)
    """What must be done first, by the names that `job.input` takes. The data is always an input."""
    light: bool = False
    """It loads no network, so it needs no worker and no GPU."""


class Features(Work):
    """A cache of what a frozen model makes of the data. It may be deleted, and is then made again when needed."""


@dataclass(frozen=True)
class Fitting(Work):
    """A training. It is kept for good, and the steps that rest on it find its folder in `job.trainings`."""

    distributed: bool = True
    """Unless it is light, it runs on every rank of a Ray Train job. Off, it runs on one worker."""
