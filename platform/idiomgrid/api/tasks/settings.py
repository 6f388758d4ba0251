"""What each generative step depends on."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field, SerializeAsAny

from idiomgrid.api.inquiry import Inquiry
from idiomgrid.api.rows import Rows
from idiomgrid.api.tasks.base import METHODS, task_named
from idiomgrid.spec.base import UNHASHED, Checkpoint, Settings
from idiomgrid.spec.benchmark import Evaluation
from idiomgrid.spec.generative import Architecture, Generation, Pictures, PromptLayout, SignalEncoders
from idiomgrid.spec.training import Precision, Training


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
    """A step that puts an inquiry to a cell's model. It also has the inquiry's fields and the back end's settings."""

    model_config = ConfigDict(extra="allow")

    evaluation: Evaluation
    evaluated: SerializeAsAny[Rows] | None = None
    """For a task that chooses the rows itself."""
    engine: Annotated[str, UNHASHED]
    engine_source: str | None = None
    """A digest of the back end's code, if it is a user's."""
    answering: Answering | None = None
    method: Annotated[str, UNHASHED]
    limits: Annotated[Generation, UNHASHED]
    """The benchmark's `generation`. A back end that generates hashes it, in a form of its own."""
    inquiry: Annotated[Inquiry, UNHASHED, Field(exclude=True)]
    metric: Annotated[str | None, UNHASHED] = None
    """The key of the metric that asks. None for the task's predictions."""
    metric_source: str | None = None
    """A digest of that metric's code, if it is a user's."""
    samples: Annotated[bool, UNHASHED] = False
    """The model's temperature is above 0, so each repeat of a prompt is another sample."""
    model_key: Annotated[str | None, UNHASHED] = None
    """Steps with the same key can be answered by one open model. None: the step opens its own."""

    @property
    def predicts(self) -> bool:
        return self.metric is None

    @property
    def generates(self) -> bool:
        return self.inquiry.generates or self.answering is not None

    @property
    def asker(self) -> str:
        """The plug-in that the inquiry comes from, for messages."""
        return f"the task {self.task}" if self.predicts else f"the metric {self.metric}"

    @property
    def method_source(self) -> str | None:
        return METHODS.origin(self.method)


class Joining(TaskSettings):
    """A step that joins an inquiry's results under several wordings."""

    inquiry: Annotated[Inquiry, UNHASHED, Field(exclude=True)]


class Outside(TaskSettings):
    """Someone else's predictions."""

    predictions: str
    """Their digest."""
    file: Annotated[Path, UNHASHED]
    evaluation: Evaluation
    evaluated: Annotated[SerializeAsAny[Rows] | None, UNHASHED] = None
    """For a task that chooses the rows itself. Their ids are in the digest of the predictions."""
