"""Work for the runner's tests."""

import os
import signal
from pathlib import Path

from idiomgrid.errors import StepError
from idiomgrid.spec.base import Settings


class Errand(Settings):
    name: str
    marker: str = ""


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
