"""What each generative step depends on."""

from pathlib import Path
from typing import Annotated, Literal

from idiomgrid.data.records import Claim, Idiom
from idiomgrid.spec.base import UNHASHED, Checkpoint, Settings
from idiomgrid.spec.benchmark import Evaluation
from idiomgrid.spec.generative import Architecture, Generation, Pictures, SignalEncoders
from idiomgrid.spec.training import Precision, Training

Item = Idiom | Claim
TaskName = Literal["explain", "entail"]


class OfTask(Settings):
    task: TaskName

    @property
    def record_type(self) -> type[Item]:
        return Idiom if self.task == "explain" else Claim


class Tokenising(OfTask):
    backbone: Checkpoint
    pictures: Pictures
    prompt: str


class Seeing(OfTask):
    backbone: Checkpoint
    pictures: Pictures
    precision: Precision


class Signalling(OfTask):
    signal_encoders: SignalEncoders


class Tuning(OfTask):
    architecture: Architecture
    training: Training
    seed: int


class Predicting(OfTask):
    architecture: Architecture
    prompt: str
    generation: Generation
    evaluation: Evaluation


class Outside(OfTask):
    """Someone else's predictions."""

    predictions: str
    """Their digest."""
    file: Annotated[Path, UNHASHED]
    evaluation: Evaluation
