"""A cell's score step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from idiomgrid.api.metrics.answers import Answers
from idiomgrid.api.metrics.base import Baseline, Description, Statistics, Unavailable
from idiomgrid.api.metrics.baselines import evaluated
from idiomgrid.api.metrics.picks import PickingMetric
from idiomgrid.api.metrics.registry import METRICS, key_of
from idiomgrid.api.panels import Panel
from idiomgrid.api.tasks.base import task_named
from idiomgrid.data.records import Record
from idiomgrid.data.splits import partitions
from idiomgrid.engine.results import read_results
from idiomgrid.engine.scoring import degenerate
from idiomgrid.engine.scoring.earlier import earlier_statistics
from idiomgrid.engine.scoring.measuring import Picker, Scores, as_seen_by, blamed
from idiomgrid.engine.scoring.shared import SharedScores, SharedSummary
from idiomgrid.engine.scoring.steps import OWN, Scored, has_text
from idiomgrid.engine.scoring.stored import (
    CALLS_COLUMN,
    COLUMN_PREFIX,
    GOLD_PREFIX,
    PICKS_PREFIX,
    PREDICTION_PREFIX,
    headline_of,
    write_scores,
)
from idiomgrid.errors import StepError
from idiomgrid.store.progress import track
from idiomgrid.store.records import StoredData
from idiomgrid.store.steps import Job

FAILED_INPUT = "a step that it needs, such as its verdicts, is not done; `idiomgrid run` does it"


@dataclass(frozen=True)
class Measurement:
    """All that one metric says of a cell's answers."""

    statistics: Sequence[Statistics]
    baselines: Mapping[str, Baseline]
    predictions: Sequence[Any] | None
    """What it takes each answer to be, if that is not the stored prediction."""
    verdicts: Sequence[str | None]
    unread: Sequence[Sequence[bool]] | None
    columns: Mapping[str, Sequence[Any]]
    warnings: Sequence[str]
    panels: Sequence[Panel]


def score(job: Job[Scored]) -> None:
    """Scores the evaluated records, and writes the artifact."""
    settings, data, shared = job.settings, job.data, _shared(job)
    task, chosen = task_named(settings.task), settings.evaluated
    parts = chosen.partitions_of_floors(data.records) if chosen else partitions(data.records, settings.split)
    records = evaluated(parts)
    results = read_results(job.input("predictions"))
    answers = Answers(records, [results[record.id] for record in records], parts)
    scores = Scores()
    measured, omitted = _measure_all(job, answers, scores)
    headline = headline_of(list(scores or measured), settings.headlines)
    unread = next(filter(None, (one.unread for one in measured.values())), [])
    columns = _columns(answers, measured, headline, unread)

    task_fields = task.report_items(data, chosen, {item: result["prediction"] for item, result in results.items()})
    rows = []
    for place, (record, group) in enumerate(zip(records, Record.groups(records), strict=True)):
        values = {name: column[place] for name, column in columns.items()}
        rows.append(values | _item(record, group, data) | dict(task_fields.get(record.id, {})) | _fields(record))

    notes = [*settings.notes, *scores.notes, *shared.summary.notes]
    average_languages = bool(chosen and chosen.averages_languages)
    for field, values_by_suspicion in task.report_parts.items():
        if any(row[field] in values_by_suspicion[:-1] for row in rows):
            metric = METRICS.named(next(name for name in settings.metrics if key_of(name) == headline))
            notes.append(_by_part(field, rows, metric.description, measured[headline].statistics, average_languages))

    warnings = list(measured[headline].warnings)
    if has_text(records) and not settings.picker and any(METRICS[name].textual for name in settings.metrics):
        warnings += degenerate.warnings(answers)
    metrics = {key_of(name): METRICS.named(name) for name in settings.metrics if key_of(name) in measured}
    predicted = job.input_meta("predictions")
    write_scores(
        job.output,
        rows,
        {key: one.statistics for key, one in measured.items()},
        scores.signatures,
        {key_of(name): reason for name, reason in omitted.items()},
        split=settings.split,
        descriptions={key: metric.description for key, metric in metrics.items()},
        baselines={key: one.baselines for key, one in measured.items()},
        shared_baselines=shared.baselines,
        average_languages=average_languages,
        omitted_labels={key_of(name): METRICS.named(name).label for name in omitted},
        headline=headline,
        parts=dict(task.report_parts),
        refused=sum(map(bool, columns.get("refusal", ()))),
        replies=sum(map(len, unread)),
        unread=sum(map(sum, unread)),
        example=predicted.get("example", []),
        panels=[*predicted.get("panels", []), *(panel for one in measured.values() for panel in one.panels)],
        terms={term: meaning for metric in metrics.values() for term, meaning in metric.glossary.items()},
        notes=notes,
        warnings=warnings,
        cautions=scores.cautions,
        **shared.summary.model_dump(include={"calibration", "gold_scores", "unreliable"}),
    )


def _by_part(
    field: str,
    items: Sequence[Mapping[str, Any]],
    metric: Description,
    statistics: Sequence[Statistics],
    average_languages: bool,
) -> str:
    """A note with a metric's score on the items of each value of a field."""
    scores = []
    for value in sorted({item[field] for item in items}):
        places = [place for place, item in enumerate(items) if item[field] == value]
        languages = [items[place]["language"] for place in places] if average_languages else None
        score = metric.value([statistics[place] for place in places], languages)
        scores.append(f"{score:.{metric.decimals}f} on {len(places)} ({value})")
    return f"{metric.label} is {', '.join(scores)}; see `report --by {field}`"


def _measure_all(job: Job[Scored], answers: Answers, scores: Scores) -> tuple[dict[str, Measurement], dict[str, str]]:
    """Each metric's measurement by its key, and the reason for each that is left out by its registered name."""
    settings, picker = job.settings, _picker(job, answers)
    earlier = earlier_statistics(job, [record.id for record in answers.records])
    measured, omitted = {}, dict(settings.omitted)
    for name in track(job, settings.metrics, "metrics"):
        seen = as_seen_by(name, OWN, answers, job)
        needs_picker = settings.picker is not None and not isinstance(METRICS.named(name), PickingMetric)
        if seen is None or (needs_picker and picker is None):
            omitted[name] = FAILED_INPUT
            continue
        followed = picker if needs_picker else None
        try:
            statistics = scores.add(name, seen, earlier.get(name), followed)
        except Unavailable as reason:
            omitted[name] = str(reason)
            continue
        baselines = _own_baselines(name, seen, followed) if settings.with_baselines else {}
        measured[key_of(name)] = _measurement(name, seen, followed, statistics, baselines)
    if not measured:
        reasons = [f"{key_of(name)}: {omitted[name]}" for name in settings.metrics]
        raise StepError(f"no metric can be scored. {'; '.join(reasons)}")
    return measured, omitted


def _picker(job: Job[Scored], answers: Answers) -> Picker | None:
    """None where no metric needs one, or a step that it needs has failed."""
    name = job.settings.picker
    seen = as_seen_by(name, OWN, answers, job) if name else None
    return Picker(name, seen) if name and seen else None


def _own_baselines(name: str, answers: Answers, picker: Picker | None) -> dict[str, Baseline]:
    """The baselines of a metric that scores any text are the same for all cells, so they are in the shared step."""
    metric = METRICS[name]
    with blamed(name):
        baselines = dict(metric.baselines(answers)) if picker or not metric.textual else {}
    return baselines | picker.baselines(name, answers) if picker else baselines


def _measurement(
    name: str,
    answers: Answers,
    picker: Picker | None,
    statistics: Sequence[Statistics],
    baselines: Mapping[str, Baseline],
) -> Measurement:
    metric = METRICS[name]
    # What the answers are taken to be is for the picker to say, where there is one.
    reader, read = (METRICS[picker.name], picker.answers) if picker else (metric, answers)
    with blamed(name):
        columns = {**reader.columns(read), **(metric.columns(answers) if picker else {})}
        if isinstance(reader, PickingMetric):
            columns[PICKS_PREFIX + key_of(name)] = reader.picks(read)
        return Measurement(
            statistics=statistics,
            baselines=baselines,
            predictions=reader.predictions(read),
            verdicts=metric.shown(answers),
            unread=reader.unread(read),
            columns=columns,
            warnings=reader.warnings(read),
            panels=list(map(Panel.model_validate, metric.panels(answers))),
        )


def _columns(
    answers: Answers, measured: Mapping[str, Measurement], headline: str, unread: Sequence[Sequence[bool]]
) -> dict[str, Sequence[Any]]:
    """What the items hold of the answers, in the order of the records."""
    columns: dict[str, Sequence[Any]] = {"prediction": measured[headline].predictions or answers.predictions}
    if any(one.predictions for one in measured.values()):
        for key, one in measured.items():
            columns[PREDICTION_PREFIX + key] = one.predictions or answers.predictions
    verdicts_by_item = zip(*(one.verdicts for one in measured.values()), strict=True)
    columns["verdict"] = ["\n".join(dict.fromkeys(filter(None, verdicts))) or None for verdicts in verdicts_by_item]
    for one in measured.values():
        columns |= one.columns
    if unread:
        columns["unread"] = list(map(sum, unread))
    for name in (CALLS_COLUMN, "refusal"):
        values = [row.get(name) or None for row in answers.rows]
        if any(values):
            columns[name] = values
    return columns


def _shared(job: Job[Scored]) -> SharedScores:
    if "baselines" not in job.step.inputs:
        return SharedScores(SharedSummary())
    if job.store.manifest(job.step.inputs["baselines"].key) is None:
        job.output.partial = True
        return SharedScores(SharedSummary(notes=["the baselines could not be scored; the next run tries again"]))
    return SharedScores(SharedSummary.model_validate(job.input_meta("baselines")["shared"]), job.input("baselines"))


def _item(record: Any, group: str, data: StoredData[Any]) -> dict[str, Any]:
    references = getattr(record, "references", ())
    item = {
        "id": record.id,
        "language": record.language,
        "group": group,
        "text": getattr(record, "text", None) or record.id,
        "gold": getattr(record, "description", ""),
        "references": list(references) if len(references) > 1 else None,
        "pictures": record.picture_names,
    } | record.report_fields
    # A field whose name ends in "pictures" lists the record's, and reports need their stored files.
    pictures = {field: names for field, names in item.items() if field.endswith("pictures") and names is not None}
    return item | {field: [data.picture(name).name for name in names] for field, names in pictures.items()}


def _fields(record: Record) -> dict[str, Any]:
    fields = record.model_dump(mode="json", exclude=set(Record.model_fields) - {"fold"}, exclude_none=True)
    named = {GOLD_PREFIX + name: value for name, value in fields.items()}
    return named | {COLUMN_PREFIX + name: value for name, value in record.columns.items()}
