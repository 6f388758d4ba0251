"""Every metric by its name, and the decorator that adds one."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from types import SimpleNamespace
from typing import Any, TypeVar

from idiomgrid.api.metrics.answers import Answers
from idiomgrid.api.metrics.base import Metric, MetricRequest, Needs, Statistics
from idiomgrid.errors import InputError, StepError, suggest
from idiomgrid.plugins import Registry
from idiomgrid.spec.base import digest
from idiomgrid.spec.sections import section

F = TypeVar("F", bound=Callable[..., Any])

METRICS = Registry[Metric]("metric")
"""A name such as `choice/accuracy` is one task's own version of the key after the slash."""


@dataclass(frozen=True, kw_only=True)
class ItemMetric(Metric):
    """The mean of a function of one prediction and its record."""

    function: Callable[..., Any]
    judge: str | None = None
    """The function's third argument is then this judge's verdict. An item whose verdict failed is missing."""
    range: tuple[float | None, float | None] = (None, None)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "judged", self.judged or self.judge is not None)

    def plan(self, request: MetricRequest) -> Needs:
        options, given = dict(request.options or {}), ["a prediction", "an item", *["a verdict"] * bool(self.judge)]
        try:
            inspect.signature(self.function).bind(*given, **options)
        except TypeError as error:
            raise InputError(
                f"metric {request.key!r} cannot be called with {', '.join(given)} and the settings under "
                f"scoring.options.{request.key}: {error}"
            ) from None
        return Needs(options, {"verdicts": request.verdicts(self.judge)} if self.judge else {})

    def statistics(self, answers: Answers) -> list[Statistics]:
        verdicts = answers.table("verdicts") if self.judge else [{}] * len(answers.records)
        items = zip(answers.predictions, answers.records, verdicts, strict=True)
        return [self._score(*item, answers.settings) for item in items]

    def signature(self, answers: Answers) -> str:
        options = [f"options:{digest(answers.settings)[:8]}"] if answers.settings else []
        return "|".join(["mean", *options, *([answers.meta("verdicts")["signature"]] if self.judge else [])])

    def _score(self, prediction: Any, record: Any, verdict: dict[str, Any], options: dict[str, Any]) -> Statistics:
        if any(getattr(record, name) is None for name in self.reads):
            return []
        if prediction is None or verdict.get("error"):
            return None
        try:
            value = self.function(prediction, record, *[SimpleNamespace(**verdict)] * bool(self.judge), **options)
        except (Exception, SystemExit) as error:
            raise StepError(f"raised {type(error).__name__}: {error}, on item {record.id!r}") from error
        try:
            number = math.nan if isinstance(value, str | bytes) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise StepError(f"returned {value!r:.60}, which is no finite number, for item {record.id!r}")
        return [number]


def key_of(name: str) -> str:
    return name.rpartition("/")[2]


def metric(name: str, **attributes: Any) -> Callable[[F], F]:
    """Registers a subclass of Metric, or `function(prediction, item, **options) -> float`, whose mean is the score.

    The keywords are attributes of Metric, such as `label`, `range`, `higher_is_better` and `reads`, and win over the
    class's own. The docstring's first paragraph is the default `meaning`. Stacked decorators register several metrics.
    """
    if not isinstance(name, str) or not all(part.isidentifier() for part in name.split("/")):
        raise InputError('a metric needs a name of letters, digits and underscores: @idiomgrid.metric("my_score")')

    def register(given: F) -> F:
        is_class = isinstance(given, type) and issubclass(given, Metric)
        metric_type: Any = given if is_class else ItemMetric
        known = [field.name for field in fields(metric_type)]
        unknown = [one for one in attributes if one not in known]
        if unknown:
            raise InputError(f"metric {name!r} has no attribute {unknown[0]!r}; {suggest(unknown[0], known)}")
        # A subclass may set attributes in its body without being a dataclass itself.
        own = {one: getattr(metric_type, one) for one in known if hasattr(metric_type, one)}
        own["meaning"] = own["meaning"] or " ".join(inspect.cleandoc(given.__doc__ or "").split("\n\n")[0].split())
        own |= {} if is_class else {"function": given}
        made = METRICS.add(name, metric_type(**{"label": key_of(name)} | own | attributes))
        if made.Options:
            section(f"scoring.{key_of(name)}")(made.Options)
        return given

    return register
