"""How a task chooses a cell's rows, where they are not those of the data's splits or folds."""

from collections.abc import Sequence
from typing import Any

from idiomgrid.data.splits import Partition, grouped_folds
from idiomgrid.spec.base import Settings


class Rows(Settings):
    """Which records a cell learns from and is evaluated on. A task's `rows` gives a subclass of its own.

    Its fields are hashed into each step that predicts or scores, and `partitions` may read nothing else.
    """

    @property
    def name(self) -> str:
        """What reports call the evaluated rows, such as `test` or `5-fold`."""
        raise NotImplementedError(f"{type(self).__name__} has no `name`")

    @property
    def averages_languages(self) -> bool:
        """Whether a score is the mean of the languages' scores, and not of the items'."""
        return False

    def partitions(self, records: Sequence[Any]) -> list[Partition[Any]]:
        """A partition of the records for each fold that has a model of its own. A single one has the fold None."""
        raise NotImplementedError(f"{type(self).__name__} has no method `partitions`")

    def partitions_of_floors(self, records: Sequence[Any]) -> list[Partition[Any]]:
        """What the baselines learn from, for the same evaluated records. Default: what the model learns from."""
        return self.partitions(records)

    @staticmethod
    def grouped_folds(groups: Sequence[str], folds: int, seed: int) -> list[int]:
        """Each row's fold, from 0, given each row's group. A group lies in one fold, whatever the order of rows.

        Raises InputError if there are fewer groups than folds.
        """
        return grouped_folds(groups, folds, seed)
