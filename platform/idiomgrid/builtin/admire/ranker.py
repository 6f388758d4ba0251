"""What every ranker is: a method that describes its work, and orders stored or new rows with the same code."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray
from tqdm import tqdm

from idiomgrid.api.method import METHODS, Method
from idiomgrid.api.work import Prediction
from idiomgrid.builtin.admire.records import CANDIDATES, RankingItem
from idiomgrid.builtin.admire.rows import CellRows, Items, RankerPrediction
from idiomgrid.builtin.admire.settings import Part
from idiomgrid.errors import StepError
from idiomgrid.spec.base import Checkpoint
from idiomgrid.store.artifacts import Store
from idiomgrid.store.progress import in_parts
from idiomgrid.store.records import StoredData
from idiomgrid.store.steps import Job

Orders = dict[str, list[str]]
"""A row's id to its pictures' names, best first."""
PictureFile = Callable[[str], Path]
"""From a candidate's `picture` to its file."""

ORDERS_FILE = "predictions.parquet"


@dataclass(frozen=True)
class RankRequest:
    store: Store
    settings: Any
    """Of the cell's predict step."""
    items: Items
    picture_file: PictureFile
    models: Sequence[str] = ()
    """The keys of the train steps."""
    voters: NDArray[np.bool_] | None = None
    """[models, items]: which models may rank each row. Default: all."""
    job: Job[Any] | None = None
    """None for new rows, which are in no store."""

    def run(
        self, items: Mapping[str, Any], work: Callable[[list[Any]], Sequence[Any]], unit: str, batch_size: int = 1
    ) -> dict[str, Any]:
        """As `in_parts`, also outside a step."""
        if self.job:
            return in_parts(self.job, items, work, unit, batch_size)
        waiting, starts = list(items.values()), tqdm(range(0, len(items), batch_size), unit, delay=2)
        return dict(zip(items, [one for at in starts for one in work(waiting[at : at + batch_size])], strict=True))


class ScoredPrediction(RankerPrediction):
    method: str
    model: Checkpoint
    options: dict[str, Any]


class Ranker(Method):
    """A method of the task `admire`, which orders a row's five pictures.

    A ranker that does not train needs only `scores`. One that does overrides `prediction` and `rank`.
    """

    train_on: ClassVar[tuple[Part, ...]] = ()
    """The default of `admire.train_on`. Empty if it does not train."""
    train_languages: ClassVar[tuple[str, ...]] = ("en",)
    pictures: ClassVar[bool] = False
    """It looks at the pictures, and not only at their captions."""
    remote: ClassVar[bool] = False
    """Its model is behind an endpoint."""
    prediction_type: ClassVar[type[RankerPrediction]] = ScoredPrediction

    def scores(self, row: RankingItem, picture_file: PictureFile, model: Checkpoint, options: Any) -> ArrayLike:
        """A number for each of `row.candidates`, highest for the best. The row comes without its labels."""
        raise NotImplementedError

    def prediction(self, rows: CellRows) -> Prediction:
        """The work that orders the rows, by `predict`. Its trained models are the inputs `model ROUND.MEMBER`."""
        model, options = rows.cell.model.checkpoint, rows.cell.settings.options_of(self.name, self.Options)
        own = {"method": self.name, "model": model, "options": options.model_dump(mode="json")}
        return Prediction("orders by scores", predict, ScoredPrediction(**own, **dict(rows.prediction)))

    def rank(self, request: RankRequest) -> Orders:
        """A row that it leaves out stays unscored, and is tried again by the next run."""
        model, options = request.settings.model, self.Options.model_validate(request.settings.options)

        def order(row: RankingItem) -> list[str]:
            blind = row.model_copy(update={"sense": None, "order": None})
            try:
                scores = np.asarray(self.scores(blind, request.picture_file, model, options), dtype=float)
                if scores.shape != (CANDIDATES,):
                    raise ValueError(f"it must give {CANDIDATES} numbers, not an array of shape {scores.shape}")
                return orders_by([row], scores[None])[row.id]
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                raise StepError(f"{self.name} failed on {row.id} ({row.compound}): {cause}") from error

        return request.run({row.id: row for row in request.items}, lambda rows: list(map(order, rows)), "rows")


def predict(job: Job[RankerPrediction]) -> None:
    data, orders = stored_data(job), dict[str, list[str] | None]()
    ranker: Any = METHODS.named(job.settings.ranker)
    for round, items in enumerate(job.settings.rounds(data.records)):
        models = [step.key for role, step in job.step.inputs.items() if role.startswith(f"model {round}.")]
        request = RankRequest(job.store, job.settings, items, data.picture, models, job=job)
        orders |= dict.fromkeys(row.id for row in items) | ranker.rank(request)
    job.output.partial |= None in orders.values()
    write_orders(job.output.folder, orders)


def soft_vote(outputs: Sequence[ArrayLike], voters: NDArray[np.bool_] | None = None) -> NDArray[Any]:
    """The mean of the models' outputs, whose first axis is the rows. Each row counts only its voters."""
    stacked = np.stack([np.asarray(one) for one in outputs])
    return stacked.mean(0, where=True if voters is None else np.expand_dims(voters, tuple(range(2, stacked.ndim))))


def orders_by(items: Items, scores: NDArray[Any]) -> Orders:
    """From scores, rows by candidates. Ties keep the candidates' canonical order."""
    if not np.isfinite(scores).all():
        raise StepError("the ranker gave a score that is not a number")
    places = np.argsort(-scores, axis=1, kind="stable")
    return {row.id: [row.candidates[i].name for i in best] for row, best in zip(items, places, strict=True)}


def stored_data(job: Job[Any]) -> StoredData[RankingItem]:
    return job.data


def write_orders(folder: Path, orders: Mapping[str, Sequence[str] | None]) -> None:
    predictions = pa.array(list(orders.values()), pa.list_(pa.string()))
    pq.write_table(pa.table({"id": list(orders), "prediction": predictions}), folder / ORDERS_FILE)


def read_orders(folder: Path) -> dict[str, list[str] | None]:
    return {row["id"]: row["prediction"] for row in pq.read_table(folder / ORDERS_FILE).to_pylist()}
