"""Which of the wanted metrics the data, the judges and the models at hand can support."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from idiomgrid.api.metrics.base import Metric, MetricRequest, Needs, Unavailable
from idiomgrid.api.metrics.picks import PickingMetric
from idiomgrid.api.metrics.registry import METRICS, ItemMetric, key_of
from idiomgrid.engine.scoring.stored import headline_of
from idiomgrid.errors import InputError, suggest
from idiomgrid.spec.base import checkpoints_in
from idiomgrid.spec.scoring import Scoring

_installed = cache(version)


@dataclass(frozen=True)
class Selection:
    needs: dict[str, Needs]
    """By the metric's registered name, in the order of columns."""
    omitted: dict[str, str]
    """The same names, to the reason."""
    headlines: tuple[str, ...]
    """The first of these keys that gets a score orders the leaderboard."""
    picker: str | None = None
    """In a task with options: the metric whose picks are scored by those that have no rule of their own."""
    picker_needs: Needs | None = None
    """The picker's needs. It may be none of the scored metrics."""


def select(defaults: Sequence[str], request: MetricRequest) -> Selection:
    """`defaults` are the task's metrics. The request's key is filled in for each."""
    if not request.records:
        raise InputError("there is nothing to score: the evaluated split has no rows")
    scoring, needs, omitted = request.scoring, {}, {}
    names = _wanted(defaults, request)
    _check_settings(names, scoring)
    for name in names:
        metric = METRICS.named(name)
        try:
            _check_fields(metric, request.records)
            planned = metric.plan(replace(request, key=key_of(name)))
            if planned.asks:
                request.require_model()
            if metric.optional and not scoring.metrics and request.cell:
                _check_models(planned, request)
            needs[name] = planned
        except Unavailable as reason:
            omitted[name] = str(reason)
    if not needs:
        raise InputError(*(f"{key_of(name)} cannot be scored: {reason}" for name, reason in omitted.items()))
    leading = [scoring.headline, *map(key_of, defaults[:1]), *(key_of(name) for name in needs if METRICS[name].leads)]
    headlines = tuple(dict.fromkeys(filter(None, leading)))
    picker = _picker(defaults, list(needs), headlines)
    if picker is None:
        return Selection(needs, omitted, headlines)
    picker_needs = needs.get(picker) or METRICS[picker].plan(replace(request, key=key_of(picker)))
    return Selection(needs, omitted, headlines, picker, picker_needs)


def _picker(defaults: Sequence[str], scored: Sequence[str], headlines: Sequence[str]) -> str | None:
    """The headline if it has a rule for picking, and otherwise the task's first metric. None if nobody needs one."""
    if all(isinstance(METRICS[name], PickingMetric) for name in scored):
        return None
    by_key = {key_of(name): name for name in scored}
    headline = by_key[headline_of(list(by_key), headlines)]
    return next((name for name in (headline, *defaults[:1]) if isinstance(METRICS[name], PickingMetric)), None)


def _wanted(defaults: Sequence[str], request: MetricRequest) -> list[str]:
    scoring, record, own = request.scoring, request.records[0], {key_of(name): name for name in defaults}
    others = [name for name in METRICS if "/" not in name and all(hasattr(record, one) for one in METRICS[name].reads)]
    known = own | {name: name for name in others if name not in own}
    unknown = [key for key in scoring.metrics or () if key not in known]
    if unknown:
        raise InputError(*(f"this task has no metric {key!r}; {suggest(key, known)}" for key in unknown))
    wanted = list(scoring.metrics or own)
    if scoring.headline:
        if scoring.headline not in known:
            raise InputError(f"scoring.headline: no metric {scoring.headline!r}; {suggest(scoring.headline, known)}")
        # Without a cell there is no leaderboard to order.
        wanted += [scoring.headline] if request.cell else []
    return [known[key] for key in dict.fromkeys([*own, *wanted]) if key in wanted]


def _check_settings(names: Sequence[str], scoring: Scoring) -> None:
    """Refuses the settings that no metric would read. Naming fewer `metrics` for one run leaves the others' alone."""
    by_key, scored = {key_of(name): METRICS[name] for name in [*METRICS, *names]}, list(map(key_of, names))
    for key in [*scoring.options, *by_key.keys() & (scoring.model_extra or {})]:
        if key not in by_key:
            raise InputError(f"scoring.options.{key}: no such metric; {suggest(key, by_key)}")
        if key in scoring.options and not isinstance(by_key[key], ItemMetric):
            raise InputError(f"scoring.options.{key}: this metric has no settings")
        if key not in scored and not scoring.metrics:
            raise InputError(f"scoring has settings for {key}, which is not scored; name it in scoring.metrics")


def _check_fields(metric: Metric, records: Sequence[Any]) -> None:
    if not any(all(getattr(record, name, None) is not None for name in metric.reads) for record in records):
        lacking = [name for name in metric.reads if any(getattr(record, name, None) is None for record in records)]
        fields = getattr(type(records[0]), "model_fields", {})
        titles = {name: field.title for name, field in fields.items()} | {"image": "a picture"}
        raise Unavailable(f"no evaluated item has {' and '.join(titles.get(name) or name for name in lacking)}")


def _check_models(needs: Needs, request: MetricRequest) -> None:
    assert request.cell
    for checkpoint in checkpoints_in([needs.settings, [step.settings for step in needs.inputs.values()]]):
        if checkpoint.id in request.cell.unavailable:
            raise Unavailable(request.cell.unavailable[checkpoint.id])


def versions(name: str) -> str:
    """What decides a metric's value besides its settings: its version or a plug-in's code, and its libraries."""
    metric, origin = METRICS.named(name), METRICS.origin(name)
    parts = [f"v{metric.version}"] * (metric.version > 1) + ([f"code:{origin[:12]}"] if origin else [])
    try:
        return "|".join([*parts, *(f"{library}:{_installed(library)}" for library in metric.libraries)])
    except PackageNotFoundError as error:
        raise InputError(f"metric {key_of(name)!r} needs {error.name}, which is not installed") from None
