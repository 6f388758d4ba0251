"""Every metric by its name, and the decorator that adds a user's."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from idiomgrid.errors import InputError, StepError
from idiomgrid.plugins import Registry
from idiomgrid.scoring.answers import Answers
from idiomgrid.scoring.base import Metric, Needs, Request, Statistics
from idiomgrid.spec.base import digest

F = TypeVar("F", bound=Callable[..., Any])

METRICS = Registry[Metric]("metric")
"""A name such as `choice/accuracy` is one task's own sense of the key after the slash."""

TEXT_KEYS = ("rouge1", "rouge2", "rougeL", "rougeLsum", "bleu1", "bleu2", "bleu3", "bleu", "chrf", "bertscore")
JUDGED_KEYS = ("iv", "iv_literal", "iv_visual", "iv_meaning", "idio_tone")
"""Both in the order of the papers' columns."""
HYBRID_MOE_PAPER = "Das et al., When Meaning Travels: A Granular Lens on Hybrid-MoE's Role in Idiomatic Understanding"


@dataclass(frozen=True, kw_only=True)
class ItemMetric(Metric):
    """The mean of a function of one prediction and its record."""

    function: Callable[..., Any]

    def plan(self, request: Request) -> Needs:
        options = request.scoring.options.get(request.key, {})
        try:
            inspect.signature(self.function).bind("prediction", "item", **options)
        except TypeError as error:
            raise InputError(
                f"metric {request.key!r} cannot be called with a prediction, an item and the settings under "
                f"scoring.options.{request.key}: {error}"
            ) from None
        return Needs(options)

    def statistics(self, answers: Answers) -> list[Statistics]:
        return [self._score(*pair, answers.settings) for pair in zip(answers.predictions, answers.records, strict=True)]

    def signature(self, answers: Answers) -> str:
        return f"mean|options:{digest(answers.settings)[:8]}" if answers.settings else "mean"

    def _score(self, prediction: Any, record: Any, options: dict[str, Any]) -> Statistics:
        if any(getattr(record, name) is None for name in self.reads):
            return []
        if prediction is None:
            return None
        try:
            value = self.function(prediction, record, **options)
        except (Exception, SystemExit) as error:
            raise StepError(f"raised {type(error).__name__}: {error}, on item {record.id!r}") from error
        try:
            number = math.nan if isinstance(value, str | bytes) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise StepError(f"returned {value!r:.60}, which is no finite number, for item {record.id!r}")
        return [number]


def metric(
    name: str,
    *,
    higher_is_better: bool = True,
    label: str | None = None,
    range: tuple[float | None, float | None] = (None, None),
    decimals: int = 3,
    reads: tuple[str, ...] = (),
    libraries: tuple[str, ...] = (),
    citation: str | None = None,
) -> Callable[[F], F]:
    """Registers `function(prediction, item, **options) -> float` as a metric whose score is its mean over the items.

    The docstring's first paragraph says what it means. An item whose attributes in `reads` are None is skipped.
    `libraries` are the distributions whose versions decide its value.
    """
    if not isinstance(name, str) or not name.isidentifier():
        raise InputError('a metric needs a name of letters, digits and underscores: @idiomgrid.metric("my_score")')

    def register(function: F) -> F:
        made = ItemMetric(
            label or name,
            function=function,
            meaning=" ".join((inspect.getdoc(function) or "").split("\n\n")[0].split()),
            higher_is_better=higher_is_better,
            range=range,
            decimals=decimals,
            reads=reads,
            libraries=libraries,
            citation=citation,
        )
        METRICS.add(name, made)
        return function

    return register
