"""A metric is one object: its description, what it needs, and its work.

The work gives each item numbers that add up, and an aggregator turns their totals into the score. So one bootstrap and
one paired test serve every metric, corpus BLEU too.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from idiomgrid.api.inquiry import Inquiry
from idiomgrid.api.metrics.aggregators import AGGREGATORS, Array, ratio
from idiomgrid.api.metrics.answers import Answers
from idiomgrid.api.panels import Panel
from idiomgrid.api.requests import Abilities
from idiomgrid.api.work import Features
from idiomgrid.errors import suggest
from idiomgrid.spec.base import Settings
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.data import Data
from idiomgrid.spec.scoring import Scoring
from idiomgrid.store.steps import Step

Statistics = list[float] | None
"""One item's numbers. None: missing, as when a verdict failed. Empty: the item lacks the metric's inputs."""


@dataclass(frozen=True)
class Description:
    """All that a reader of a score needs. The store keeps it, so reading runs no plug-in."""

    label: str
    _: KW_ONLY
    meaning: str = ""
    """One sentence."""
    range: tuple[float | None, float | None] = (0.0, 1.0)
    higher_is_better: bool = True
    aggregator: str = "mean"
    decimals: int = 3
    judged: bool = False
    """Rests on verdicts, which are dear and can fail."""
    smooth: bool = False
    """Items' scores lie close together, far from the range's ends, so its interval is Student's."""
    strict_floor: bool = False
    """Every baseline that needs no model counts towards its floor, and not only those that ignore the input."""
    citation: str | None = None
    version: int = 1
    """Raise this when the same answers would now get another score."""

    def __post_init__(self) -> None:
        if self.aggregator not in AGGREGATORS:
            raise ValueError(
                f"{self.label}: no aggregator {self.aggregator!r}; {suggest(self.aggregator, AGGREGATORS)}"
            )

    def score(self, totals: Array) -> Array:
        """From totals of shape [..., strata, numbers], the mean over the strata that have items; NaN if none has."""
        present = totals[..., -1] > 0
        return ratio((AGGREGATORS[self.aggregator](totals) * present).sum(-1), present.sum(-1), np.nan)

    def value(self, statistics: Sequence[Statistics], strata: Sequence[str] | None = None) -> float:
        return float(self.score(as_array(statistics, strata).sum(0))) if any(statistics) else float("nan")


class Unavailable(Exception):
    """Raised by a metric's `plan` or `statistics`: it is left out, and the message is the reason."""


@dataclass(frozen=True)
class ModelFacts:
    """What a metric may know of the cell's model, to decide what it can ask of it."""

    abilities: Abilities
    inquiry: Inquiry
    """How the task asks it for the predictions."""
    protocol: dict[str, Any] | None
    """What the task's `protocol` gave."""
    needs_pictures: bool
    """The items cannot be answered without their pictures."""
    is_trained: bool
    method_answers: bool
    """The cell's method does the asking for the predictions, in its own `answer`."""


@dataclass(frozen=True)
class MetricRequest:
    """What a metric is told when a score is planned."""

    key: str
    """The name that the metric's score goes by."""
    records: Sequence[Any]
    """The evaluated ones."""
    scoring: Scoring
    verdicts: Callable[[str], Step]
    """The step in which the judge of this role reads the predictions. Raises Unavailable if there is no such judge."""
    cell: Cell | None = None
    """This and the data set are None when files are scored without a store."""
    dataset: Any = None
    data_settings: Data = field(default_factory=Data)
    """How the gold was read, with or without a cell."""
    model: ModelFacts | None = None
    """None where no model can be asked: for predictions from elsewhere, and in a task that prompts none."""

    @property
    def options(self) -> Any:
        """The metric's `Options`, as written or else its defaults. For a plain function, its keywords."""
        return self.scoring.options_of(self.key)

    def require_model(self) -> ModelFacts:
        """Returns `model`, or raises Unavailable where there is none to ask."""
        if self.model is None:
            raise Unavailable("it needs the model, and only its answers are given")
        return self.model


@dataclass(frozen=True)
class Needs:
    """What a metric's `plan` returns: all that must be at hand when it scores."""

    settings: Any = None
    """Hashed, with every Checkpoint in them pinned, and given back as `answers.settings`."""
    inputs: Mapping[str, Step | Features] = field(default_factory=dict)
    """What `request.verdicts` gave, and features of the data, each under a name for `answers.input(name)`."""
    worker: bool = False
    """The work loads a model, so it runs on a worker."""
    asks: Mapping[str, Inquiry] = field(default_factory=dict)
    """Further passes of the cell's model over the items, by names of the metric's choice, for `answers.results`."""


@dataclass(frozen=True)
class Baseline:
    """What a system without a model gets."""

    meaning: str
    """How it answers, in a few words."""
    ignores_input: bool
    """The best of these is a metric's floor. With `strict_floor`, the others count too."""
    statistics: Sequence[Statistics]
    """As `Metric.statistics` would give for that system."""

    @classmethod
    def chance(cls, statistics: Sequence[Statistics]) -> Self:
        """The floor of a random guess, from each item's expected statistics."""
        return cls("the expected score of a random guess", True, statistics)

    @classmethod
    def majority(cls, statistics: Sequence[Statistics]) -> Self:
        """The floor of always giving the labels that do best on train, from each item's statistics for those."""
        return cls("the same labels for every item, those that score best on train", True, statistics)


class Calibration(BaseModel):
    """A judge on gold explanations, against the best answer that ignores the text."""

    judge: str = ""
    """Its name, as in a benchmark's `judges`."""
    items: int
    coverage: float
    floor: float
    constant: list[str]
    ceiling: float | None
    kappa: float | None
    reliable: bool


@dataclass(frozen=True, kw_only=True)
class Metric(Description):
    """Subclass it under `@idiomgrid.metric(name)`. Its module must import no torch: import that in the work."""

    Options: type[Settings] | None = None
    """Its settings, which a benchmark writes under `scoring.NAME`. Without this it takes none."""
    reads: tuple[str, ...] = ()
    """The attributes of a record that it needs. It is left out where no evaluated record has them all."""
    textual: bool = True
    """It can score any text in a prediction's place, so the text baselines apply, once for all cells."""
    libraries: tuple[str, ...] = ()
    """The distributions that decide its value. Their versions end its signature."""
    leads: bool = False
    """It orders the leaderboard when the task's first metric is not scored."""
    optional: bool = False
    """Unless a benchmark names it, it is left out when its model cannot be had."""
    on_gold: bool = False
    """The gold answers are scored too, which shows what its judge can reach."""
    glossary: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Terms that its label, notes or panels use, each with a sentence by which a report explains it."""

    @property
    def description(self) -> Description:
        """The part of it that the store keeps, so that a report runs none of its code."""
        return Description(**{one.name: getattr(self, one.name) for one in fields(Description)})

    def plan(self, request: MetricRequest) -> Needs:
        """What it needs in order to score. Raises Unavailable to be left out."""
        return Needs(request.options)

    def statistics(self, answers: Answers) -> Sequence[Statistics]:
        """An entry for each of `answers.records`. Write this or `statistics_of_each`."""
        if type(self).statistics_of_each is Metric.statistics_of_each:
            raise NotImplementedError(f"{type(self).__name__} has no method `statistics`")
        return self.statistics_of_each([answers])[0]

    def statistics_of_each(self, systems: Sequence[Answers]) -> Sequence[Sequence[Statistics]]:
        """For several systems' answers to the same records. Override it to encode the gold only once."""
        return [self.statistics(answers) for answers in systems]

    def signature(self, answers: Answers) -> str:
        """All that must agree for two of its scores to be compared, besides version and libraries."""
        return self.label

    def baselines(self, answers: Answers) -> Mapping[str, Baseline]:
        """Its own, such as chance. A textual metric is given the gold answers, and any other the cell's."""
        return {}

    def notes(self, answers: Answers) -> Sequence[str]:
        """Sentences that a reader of this score should know."""
        return ()

    def predictions(self, answers: Answers) -> Sequence[Any] | None:
        """What it takes each answer to be, where that is not the row's own `prediction`."""
        return None

    def unread(self, answers: Answers) -> Sequence[Sequence[bool]] | None:
        """For each item, whether each of its replies could not be read. None if it reads no replies."""
        return None

    def columns(self, answers: Answers) -> Mapping[str, Sequence[Any]]:
        """Further columns of the stored items, each with a value for every record."""
        return {}

    def panels(self, answers: Answers) -> Sequence[Panel]:
        """Tables about these answers, which the page shows with their row."""
        return ()

    def warnings(self, answers: Answers) -> Sequence[str]:
        """About the answers as a whole. Only the headline metric is asked."""
        return ()

    def caution(self, answers: Answers) -> str | None:
        """Why this score should not be believed on this data. It is marked, and this is a warning."""
        return None

    def shown(self, answers: Answers) -> Sequence[str | None]:
        """What a judge read in each answer, for people."""
        return [None] * len(answers.records)

    def calibration(self, gold: Answers) -> Calibration | None:
        """With `on_gold`: in place of the gold's score."""
        return None


def as_array(statistics: Sequence[Statistics], strata: Sequence[str] | None = None) -> Array:
    """Shape [items, strata, numbers + 1]. An item fills only its own stratum, and an unscored one none."""
    places = np.unique(strata, return_inverse=True)[1] if strata else np.zeros(len(statistics), dtype=int)
    width = max(len(numbers or ()) for numbers in statistics)
    array = np.zeros((len(statistics), places.max() + 1, width + 1))
    scored = [index for index, numbers in enumerate(statistics) if numbers]
    if scored:
        array[scored, places[scored]] = [[*numbers, 1.0] for numbers in statistics if numbers]
    return array


def coverage(statistics: Sequence[Statistics]) -> float:
    """The share that was scored, of the items that have the metric's inputs."""
    applicable = [numbers for numbers in statistics if numbers != []]
    return sum(numbers is not None for numbers in applicable) / max(len(applicable), 1)
