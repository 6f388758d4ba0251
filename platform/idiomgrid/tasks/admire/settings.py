"""The settings of the task's steps: all that decides each result, and nothing else."""

from collections.abc import Sequence
from typing import Annotated, Literal

from idiomgrid.data.admire import Question
from idiomgrid.spec.admire import Negative, Part
from idiomgrid.spec.base import UNHASHED, Checkpoint, Settings
from idiomgrid.spec.judges import Endpoint
from idiomgrid.spec.training import Lora, Precision, Training
from idiomgrid.tasks.admire.rows import CrossValidation, TrainingRows, in_parts


class Fitting(Settings):
    rows: TrainingRows
    round: int


class Prediction(Settings):
    parts: tuple[Part, ...]
    cross_validation: CrossValidation | None = None

    def rounds(self, questions: Sequence[Question]) -> list[list[Question]]:
        """The rows that each round's models rank."""
        if self.cross_validation is None:
            return [in_parts(questions, self.parts)]
        return [self.cross_validation.held_out(questions, fold) for fold in range(self.cross_validation.folds)]


class Architecture(Settings):
    backbone: Checkpoint
    lora: Lora | None
    max_tokens: int


class IdiomRankerFitting(Fitting):
    architecture: Architecture
    negative: Negative
    margin: float
    folds: int
    fold: int
    training: Training
    precision: Precision
    seed: int


class IdiomRankerPrediction(Prediction):
    architecture: Architecture


class Encoding(Settings):
    features: Literal["text", "usage", "picture"]
    encoder: Checkpoint


class SenseFirstFitting(Fitting):
    encodings: tuple[Encoding, ...]
    """Kept with the model, which can then rank new rows."""


class SimilarityPrediction(Prediction):
    encoding: Encoding


class LlmPrediction(Prediction):
    endpoint: Endpoint
    pictures: bool


class Submitted(Settings):
    orders: Annotated[dict[str, tuple[str, ...]], UNHASHED]
    digest: str
    """Of the orders, which are too many to show among a cell's settings."""


class RankingScore(Settings):
    metrics: tuple[str, ...]
    split: str
    notes: tuple[str, ...]
