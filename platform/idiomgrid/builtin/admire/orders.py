"""What the inquiries of all rankers share. A row's prediction is its pictures' names, best first."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from idiomgrid import Call, Inquiry, Items, StepError
from idiomgrid.builtin.admire.records import RankingItem


def order_by(row: RankingItem, scores: ArrayLike) -> list[str]:
    """The candidates' names, from the highest score down. Ties keep the candidates' canonical order."""
    values = np.asarray(scores)
    if not np.isfinite(values).all():
        raise StepError("the ranker gave a score that is not a number")
    return [row.candidates[place].name for place in np.argsort(-values, kind="stable")]


class Orders(Inquiry):
    """Puts each row's candidates in order."""

    title: ClassVar[str]
    generates: ClassVar[bool] = False
    method_source: str | None = None
    """A digest of the ranker's code, if it is a user's."""

    @property
    def name(self) -> str:
        return self.title

    def shows_pictures(self, ranker: Any) -> bool:
        """Whether the rows must come with their pictures."""
        return bool(ranker.pictures)

    def check_stored(self) -> None:
        """Raises InputError if this inquiry, which a stored cell has made, may not rank new rows."""


class ComputedOrders(Orders):
    """Orders that ask the cell's model nothing: `scores` computes them for all rows at once."""

    asks_model: ClassVar[bool] = False

    def scores(self, items: Items) -> NDArray[Any]:
        """[rows, candidates], for `items.records`."""
        raise NotImplementedError

    def read(self, record: RankingItem, calls: Sequence[Call], items: Items) -> Mapping[str, Any]:
        return {"prediction": order_by(record, items.once(self._scores_by_id)[record.id])}

    def _scores_by_id(self, items: Items) -> dict[str, NDArray[Any]]:
        return {row.id: scores for row, scores in zip(items.records, self.scores(items), strict=True)}
