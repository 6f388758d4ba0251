"""What a metric's work is given: one system's answers, the records, and the metric's own settings and inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import pyarrow.parquet as pq

from idiomgrid.data import words
from idiomgrid.data.splits import Partition
from idiomgrid.data.text import CANONICAL, canonical
from idiomgrid.store.artifacts import Store

T = TypeVar("T")
Row = Mapping[str, Any]


@dataclass(frozen=True)
class Answers:
    """One system's answers, with all that a metric needs in order to score them."""

    spelling: ClassVar[str] = f"spelling:{CANONICAL}"
    """Names the rules of `text.canonical`, for the signature of a metric that uses it or reads `texts`."""
    word_boundaries: ClassVar[str] = words.SIGNATURE
    """Names the rules of `text.words` and `text.spaced`, likewise."""

    records: Sequence[Any]
    """All the evaluated ones. Every list here is in their order."""
    rows: Sequence[Row]
    """The rows of the predictions artifact: `prediction`, and whatever else the task wrote."""
    partitions: Sequence[Partition[Any]] = ()
    """What was trained on for which records: one, or one for each fold."""
    settings: Any = None
    store: Store | None = None
    inputs: Mapping[str, str] = field(default_factory=dict)
    """The keys of the metric's input steps, by name."""
    _made: dict[Any, Any] = field(default_factory=dict)

    @property
    def predictions(self) -> list[Any]:
        """As they were given."""
        return self.once(_predictions)

    @property
    def texts(self) -> list[str]:
        """The part of each prediction that text metrics compare, in canonical spelling."""
        return self.once(_texts)

    @property
    def references(self) -> list[list[str]]:
        """What they are compared with, likewise."""
        return self.once(_references)

    def saying(self, predictions: Sequence[Any]) -> "Answers":
        """Another system's answers to the same records."""
        return replace(self, rows=[{"prediction": prediction} for prediction in predictions], _made={})

    def once(self, work: Callable[["Answers"], T]) -> T:
        """For work that several metrics share: it is done once for these answers."""
        if work not in self._made:
            self._made[work] = work(self)
        return self._made[work]

    @staticmethod
    def once_for_each(systems: Sequence["Answers"], work: Callable[[Sequence["Answers"]], Sequence[T]]) -> list[T]:
        """As `once`, for work that is cheaper when done for several systems together. Returns each system's result."""
        lacking = [answers for answers in systems if work not in answers._made]
        if lacking:
            for answers, made in zip(lacking, work(lacking), strict=True):
                answers._made[work] = made
        return [answers._made[work] for answers in systems]

    def chosen_on_train(self, name: str, choose: Callable[[list[Any]], T]) -> list[T]:
        """For each record, a choice made on an attribute in its training set; failing that, in the test set."""

        def values(records: Sequence[Any]) -> list[Any]:
            return [getattr(record, name) for record in records if getattr(record, name) is not None]

        chosen: dict[str, T] = {}
        for partition in self.partitions or [Partition(None, [], [], list(self.records))]:
            choice = choose(values(partition.train) or values(self.records))
            chosen |= {record.id: choice for record in partition.evaluated}
        return [chosen[record.id] for record in self.records]

    def input(self, name: str) -> Path:
        """The folder of an input step's artifact."""
        assert self.store
        return self.store.open(self.inputs[name])

    def meta(self, name: str) -> dict[str, Any]:
        """What the work of an input has noted about its artifact."""
        manifest = self.store.manifest(self.inputs[name]) if self.store else None
        assert manifest
        return manifest.meta

    def results(self, name: str) -> list[dict[str, Any]]:
        """Each record's result of the inquiry that the metric's `Needs.asks` has under this name."""
        [file] = self.input(name).glob("*.parquet")
        return self.table(name, file.name)

    def table(self, name: str, file: str = "verdicts.parquet") -> list[dict[str, Any]]:
        """The rows of an input's file, matched to the records by `id`."""
        by_id = {row["id"]: row for row in pq.read_table(self.input(name) / file).to_pylist()}
        return [by_id[record.id] for record in self.records]


def _predictions(answers: Answers) -> list[Any]:
    return [row["prediction"] for row in answers.rows]


def _texts(answers: Answers) -> list[str]:
    return [canonical(one.scored_text(text)) for one, text in zip(answers.records, answers.predictions, strict=True)]


def _references(answers: Answers) -> list[list[str]]:
    return [list(map(canonical, record.gold_texts)) for record in answers.records]
