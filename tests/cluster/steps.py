"""Work for the runner's tests."""

import os
import signal
import time
from pathlib import Path

from idiomgrid.errors import StepError
from idiomgrid.spec.base import Checkpoint, Settings
from idiomgrid.store.steps import Step


class Errand(Settings):
    name: str
    marker: str = ""
    model: Checkpoint | None = None


def step(name, work="note_process", kind="predict", runs_on="worker", marker="", optional=(), **inputs):
    settings = Errand(name=name, marker=marker)
    return Step(kind, name, f"{__name__}:{work}", settings, inputs, runs_on=runs_on, optional=frozenset(optional))


def note_process(job):
    job.output.meta |= {"pid": os.getpid(), "gpus": os.environ.get("CUDA_VISIBLE_DEVICES")}


def die_once(job):
    if not Path(job.settings.marker).exists():
        Path(job.settings.marker).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    note_process(job)


def refuse(job):
    raise StepError("foreseen")


def crash(job):
    raise KeyError("unforeseen")


def exhaust(job):
    import torch

    torch.empty(2**60, dtype=torch.uint8)


def interrupt(job):
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(60)


def list_weights(job):
    job.output.meta["weights"] = sorted(file.name for file in Path(os.environ["HF_HUB_CACHE"]).glob("*/snapshots/*/*"))
