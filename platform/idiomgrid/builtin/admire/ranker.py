"""What every ranker is, and how one that gives only `scores` and `fit` is run."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, SerializeAsAny

from idiomgrid import (
    UNHASHED,
    Cell,
    Checkpoint,
    CrossEncoderSettings,
    Fitting,
    GenerativeMethod,
    InputError,
    Items,
    Job,
    Settings,
    StepError,
)
from idiomgrid.builtin.admire.orders import ComputedOrders, Orders, order_by
from idiomgrid.builtin.admire.records import CANDIDATES, RankingItem
from idiomgrid.builtin.admire.rows import TrainingRows
from idiomgrid.builtin.admire.settings import Part

PictureFile = Callable[[str], Path]
"""From a candidate's `picture` to its file."""


class RankerTraining(Settings, extra="ignore", frozen=True):
    """What the settings of every ranker's trainings begin with."""

    rows: TrainingRows
    round: int
    """The fold of the cross-validation, or 0 without one."""
    method_source: str | None = None
    """A digest of the ranker's code, if it is a user's."""

    def select(self, records: Sequence[RankingItem]) -> list[RankingItem]:
        """Those of the data's rows that this training learns from."""
        return self.rows.select(records, self.round)


class OwnTraining(RankerTraining, frozen=True):
    """What `Ranker.fit` finds as `job.settings`."""

    method: str
    model: Checkpoint
    options: SerializeAsAny[Settings]
    seed: int
    ranker: Annotated[Any, UNHASHED, Field(exclude=True)]


class OrdersByScores(ComputedOrders):
    """By `Ranker.scores`, a row at a time. Where several trainings vote, a candidate gets the mean of their scores."""

    title: ClassVar[str] = "orders by scores"
    ranker: str
    model: Checkpoint
    options: dict[str, Any]

    def scores(self, items: Items) -> NDArray[Any]:
        ranker: Ranker = items.method
        options = ranker.Options.model_validate(self.options)
        if not ranker.trains:
            return self._scores_by(self.model, options, items, "rows")
        votes = []
        for number, folder in enumerate(items.job.trainings, start=1):
            try:
                trained = ranker.load(folder, self.model, options)
            except Exception as error:
                raise StepError(f"{ranker.name} failed to load what it has trained: {_cause(error)}") from error
            votes.append(self._scores_by(trained, options, items, f"rows by model {number}"))
        return np.mean(votes, axis=0)

    def _scores_by(self, model: Any, options: Any, items: Items, unit: str) -> NDArray[Any]:
        def score(row: RankingItem) -> list[float]:
            blind = row.model_copy(update={"sense": None, "order": None})
            try:
                scores = np.asarray(items.method.scores(blind, items.job.data.picture, model, options), dtype=float)
                if scores.shape != (CANDIDATES,):
                    raise ValueError(f"it must give {CANDIDATES} numbers, not an array of shape {scores.shape}")
                order_by(row, scores)  # Refuses a score that is no number here, where the row can be named.
            except Exception as error:
                raise StepError(f"{self.ranker} failed on {row.id} ({row.compound}): {_cause(error)}") from error
            return list(scores.tolist())

        rows = {row.id: row for row in items.records}
        found = items.job.in_parts(rows, lambda batch: list(map(score, batch)), unit)
        return np.array(list(found.values()))


class Ranker(GenerativeMethod):
    """A method of the task `admire`, which orders a row's five pictures.

    It needs only `scores`. One that trains also sets `train_on`, and writes `fit` and `load`.
    """

    train_on: ClassVar[tuple[Part, ...]] = ()
    """The default of `admire.train_on`. Empty if it does not train."""
    train_languages: ClassVar[tuple[str, ...]] = ("en",)
    """The default of `admire.train_languages`."""
    pictures: ClassVar[bool] = False
    """It looks at the pictures, and not only at their captions."""
    remote: ClassVar[bool] = False
    """Its model is behind an endpoint."""
    inquiry_type: ClassVar[type[Orders]] = OrdersByScores
    """The class of what `inquiry` gives, as which `idiomgrid rank` reads a stored cell's."""
    lora = False

    @property
    def trains(self) -> bool:  # type: ignore[override]
        """Whether it has rows to train on."""
        return bool(self.train_on)

    def scores(self, row: RankingItem, picture_file: PictureFile, model: Any, options: Any) -> ArrayLike:
        """A number for each of `row.candidates`, highest for the best. The row comes without its labels.

        Args:
            picture_file: Gives the path of a candidate's `picture`.
            model: The Checkpoint of the cell's model or, for a ranker that trains, what `load` has given.
            options: Its own settings, as an instance of `Options`.
        """
        raise NotImplementedError

    def fit(self, rows: Sequence[RankingItem], job: Job[Any]) -> None:
        """Learns from one fold's training rows, on one worker, and writes what it has learnt into `job.folder`.

        A row's `gold` lists its candidates' indices, best first. `job.settings` has the cell's `model`, `options` and
        `seed`, and `job.data.picture` gives the path of a candidate's `picture`.
        """
        raise NotImplementedError

    def load(self, folder: Path, model: Checkpoint, options: Any) -> Any:
        """What `scores` gets as its `model`, from the folder that `fit` has written. Default: that folder."""
        return folder

    def inquiry(self, cell: Cell) -> Orders:
        """How the cell's rows are put in order. Default: by `scores`."""
        options = cell.settings.options_of(self.name, self.Options).model_dump(mode="json")
        model = cell.model.checkpoint
        return OrdersByScores(ranker=self.name, model=model, options=options, method_source=self.source)

    def cross_encoder(self, cell: Cell) -> CrossEncoderSettings | None:
        """The cross-encoder that answers its inquiry's `PairScore` requests, if it makes any."""
        return None

    def trainings(self, cell: Cell, training: RankerTraining, rows: Sequence[RankingItem]) -> list[Fitting]:
        """The trainings of one fold, which then vote. Default: one, by `fit`.

        Args:
            training: What the settings of each must begin with.
            rows: Those that it selects, so that a fold which cannot be trained is refused when it is planned.
        """
        if type(self).fit is Ranker.fit:
            raise InputError(f"the ranker {self.name} sets `train_on`, so it needs a method `fit`")
        settings = OwnTraining(
            **dict(training),
            method=self.name,
            model=cell.model.checkpoint,
            options=cell.settings.options_of(self.name, self.Options),
            seed=cell.seed,
            ranker=self,
        )
        return [Fitting("training", fit_ranker, settings, distributed=False)]


def fit_ranker(job: Job[OwnTraining]) -> None:
    """The work of a training by `Ranker.fit`."""
    rows = job.settings.select(job.data.records)
    try:
        job.settings.ranker.fit(rows, job)
    except Exception as error:
        raise StepError(f"{job.settings.method} failed to train: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
