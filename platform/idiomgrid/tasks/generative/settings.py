"""What each generative step depends on."""

from pathlib import Path
from typing import Annotated, Any

from idiomgrid.spec.base import UNHASHED, Checkpoint, Settings
from idiomgrid.spec.benchmark import Evaluation
from idiomgrid.spec.endpoint import Endpoint
from idiomgrid.spec.generative import Architecture, Generation, Layout, Pictures, SignalEncoders
from idiomgrid.spec.training import Precision, Training
from idiomgrid.tasks.base import task_named


class TaskSettings(Settings):
    task: str
    task_source: str | None = None
    """A digest of the task's code, if it is a user's."""

    @property
    def record_type(self) -> type[Any]:
        return task_named(self.task).record_type


class Shots(Settings):
    count: int
    seed: int


class Prompting(TaskSettings):
    prompt: str
    system_prompt: str | None = None
    shots: Shots | None = None
    fold: int | None = None
    """Under cross-validation, whose training rows are used and whose test rows are evaluated. None: every row."""


class Tokenisation(Prompting):
    backbone: Checkpoint
    pictures: Pictures
    layout: Layout | None = None


class VisionFeatures(TaskSettings):
    backbone: Checkpoint
    pictures: Pictures
    precision: Precision


class SignalFeatures(TaskSettings):
    signal_encoders: SignalEncoders


class Finetuning(TaskSettings):
    architecture: Architecture
    training: Training
    seed: int
    fold: int | None = None


class Inference(Prompting):
    """A step that runs a cell's model on the evaluated records."""

    architecture: Architecture
    evaluation: Evaluation


class Prediction(Inference):
    generation: Generation
    bf16_batch_size: int | None = None
    """`generation.batch_size`, where it can change an answer and is not the default."""


class EndpointPrediction(Prompting):
    endpoint: Endpoint
    sees_pictures: bool
    max_pixels: int | None
    evaluation: Evaluation


class Outside(TaskSettings):
    """Someone else's predictions."""

    predictions: str
    """Their digest."""
    file: Annotated[Path, UNHASHED]
    evaluation: Evaluation
