"""What every ranker is: a method of the AdMIRe task, which plans a predict step and ranks new rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray

from idiomgrid.builtin.admire.records import CANDIDATES, Question
from idiomgrid.builtin.admire.rows import CellRows, Prediction
from idiomgrid.builtin.admire.settings import Part
from idiomgrid.data.stored import StoredData
from idiomgrid.errors import StepError
from idiomgrid.models.methods import METHODS, Method
from idiomgrid.spec.base import Checkpoint, Settings
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.progress import in_parts
from idiomgrid.store.steps import Job, Step, stored_settings

S = TypeVar("S", bound=Settings)
Orders = dict[str, list[str]]
"""A row's id to its pictures' names, best first."""
PictureFile = Callable[[str], Path]
"""From a candidate's `picture` to its file."""

ORDERS_FILE = "predictions.parquet"


@dataclass(frozen=True)
class RankRequest:
    """New rows, and the stored cell that is to rank them."""

    store: Store
    record: CellRecord
    questions: Sequence[Question]
    picture_file: PictureFile
    voters: NDArray[np.bool_]
    """[the cell's trained models, rows]: which of them may rank each row."""

    @property
    def models(self) -> list[Path]:
        return [self.store.open(key) for key in self.record.artifacts("train")]

    def fitting(self, settings_type: type[S]) -> S:
        return stored_settings(self.store, self.record.artifacts("train")[0], settings_type)

    def prediction(self, settings_type: type[S]) -> S:
        return stored_settings(self.store, self.record.artifacts("predict")[0], settings_type)


class ScoredPrediction(Prediction):
    method: str
    model: Checkpoint
    options: dict[str, Any]


class Ranker(Method):
    """A ranker that does not train needs only `scores`. One that does overrides `predictions` and `rank`."""

    train_on: ClassVar[tuple[Part, ...]] = ()
    """The default of `admire.train_on`. Empty if it does not train."""
    train_languages: ClassVar[tuple[str, ...]] = ("en",)
    pictures: ClassVar[bool] = False
    """It looks at the pictures, and not only at their captions."""
    remote: ClassVar[bool] = False
    """Its model is behind an endpoint."""

    def scores(self, row: Question, picture_file: PictureFile, model: Checkpoint, options: Any) -> ArrayLike:
        """A number for each of `row.candidates`, highest for the best. The row comes without its labels."""
        raise NotImplementedError

    def predictions(self, rows: CellRows, data: Step) -> Step:
        """The cell's predict step, whose work ends in `write_orders`."""
        settings = ScoredPrediction(
            method=self.name,
            model=rows.cell.model.checkpoint,
            options=rows.cell.settings.options_of(self.name, self.Options).model_dump(mode="json"),
            **dict(rows.prediction),
        )
        return Step("predict", "orders by scores", f"{__name__}:predict", settings, {"data": data})

    def rank(self, request: RankRequest) -> Orders:
        settings = request.prediction(ScoredPrediction)
        if settings.method_source != METHODS.origin(self.name):
            raise StepError(f"the code of {self.name} has changed since this cell ran; run it again")
        return _by_scores(settings, request.questions, request.picture_file)

    def needs_pictures(self, settings: Mapping[str, Any]) -> bool:
        """For a stored cell with these settings."""
        return self.pictures


def predict(job: Job[ScoredPrediction]) -> None:
    data = stored_data(job)
    (questions,) = job.settings.rounds(data.records)

    def work(rows: list[Question]) -> list[list[str]]:
        return list(_by_scores(job.settings, rows, data.picture).values())

    write_orders(job.output.folder, in_parts(job, {row.id: row for row in questions}, work, "rows"))


def _by_scores(settings: ScoredPrediction, questions: Sequence[Question], picture_file: PictureFile) -> Orders:
    ranker = METHODS.named(settings.method)
    assert isinstance(ranker, Ranker)
    options = ranker.Options.model_validate(settings.options)
    orders: Orders = {}
    for row in questions:
        blind = row.model_copy(update={"sense": None, "order": None})
        try:
            scores = np.asarray(ranker.scores(blind, picture_file, settings.model, options), dtype=float)
            if scores.shape != (CANDIDATES,):
                raise ValueError(f"it must give {CANDIDATES} numbers, not an array of shape {scores.shape}")
            orders |= orders_by([row], scores[None])
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise StepError(f"{settings.method} failed on {row.id} ({row.compound}): {cause}") from error
    return orders


def soft_vote(outputs: Sequence[ArrayLike], voters: NDArray[np.bool_] | None = None) -> NDArray[Any]:
    """The mean of the models' outputs, whose first axis is the rows. Each row counts only its voters."""
    stacked = np.stack([np.asarray(one) for one in outputs])
    return stacked.mean(0, where=True if voters is None else np.expand_dims(voters, tuple(range(2, stacked.ndim))))


def orders_by(questions: Sequence[Question], scores: NDArray[Any]) -> Orders:
    """From scores, rows by candidates. Ties keep the candidates' canonical order."""
    if not np.isfinite(scores).all():
        raise StepError("the ranker gave a score that is not a number")
    places = np.argsort(-scores, axis=1, kind="stable")
    return {row.id: [row.candidates[i].name for i in best] for row, best in zip(questions, places, strict=True)}


def stored_data(job: Job[Any]) -> StoredData[Question]:
    return StoredData(job.input("data"), Question)


def model_role(round: int, member: int) -> str:
    """The name of a trained model among a predict step's inputs."""
    return f"model {round}.{member}"


def round_models(job: Job[Any], round: int) -> list[Path]:
    return [job.input(role) for role in job.step.inputs if role.startswith(f"model {round}.")]


def write_orders(folder: Path, orders: Mapping[str, Sequence[str] | None]) -> None:
    """None where the ranker gave no usable answer."""
    predictions = pa.array(list(orders.values()), pa.list_(pa.string()))
    pq.write_table(pa.table({"id": list(orders), "prediction": predictions}), folder / ORDERS_FILE)


def read_orders(folder: Path) -> dict[str, list[str] | None]:
    return {row["id"]: row["prediction"] for row in pq.read_table(folder / ORDERS_FILE).to_pylist()}
