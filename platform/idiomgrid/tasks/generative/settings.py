"""What each generative step depends on."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, SerializeAsAny

from idiomgrid.spec.base import UNHASHED, Checkpoint, Settings
from idiomgrid.spec.benchmark import Evaluation
from idiomgrid.spec.generative import Architecture, Generation, Pictures, PromptLayout, SignalEncoders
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
    protocol: dict[str, Any] | None = None
    """The task's own settings of how it asks."""
    fold: int | None = None
    """Under cross-validation, whose training rows are used and whose test rows are evaluated. None: every row."""


class Tokenisation(Prompting):
    backbone: Checkpoint
    pictures: Pictures
    layout: PromptLayout | None = None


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


class Answering(Settings):
    """A method that answers in its own way."""

    method: str
    source: str | None
    options: SerializeAsAny[Settings]


class Inference(Prompting):
    """A step that runs a cell's model on the evaluated records. It also has what the back end's `settings` gave."""

    model_config = ConfigDict(extra="allow")

    evaluation: Evaluation
    engine: Annotated[str, UNHASHED]
    engine_source: str | None = None
    """A digest of the back end's code, if it is a user's."""
    answering: Answering | None = None
    method: Annotated[str, UNHASHED]
    limits: Annotated[Generation, UNHASHED]
    """The benchmark's `generation`. A back end that generates hashes it, in a form of its own."""


class Outside(TaskSettings):
    """Someone else's predictions."""

    predictions: str
    """Their digest."""
    file: Annotated[Path, UNHASHED]
    evaluation: Evaluation
