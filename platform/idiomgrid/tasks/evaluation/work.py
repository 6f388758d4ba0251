"""A cell's score step."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow.parquet as pq

from idiomgrid.data.records import Record
from idiomgrid.data.splits import Partition, record_groups
from idiomgrid.data.stored import StoredData
from idiomgrid.errors import StepError
from idiomgrid.scoring import degenerate
from idiomgrid.scoring.answers import Answers
from idiomgrid.scoring.base import Baseline, Unavailable
from idiomgrid.scoring.baselines import evaluated
from idiomgrid.scoring.picks import PickingMetric
from idiomgrid.scoring.registry import METRICS, key_of
from idiomgrid.scoring.stored import (
    CALLS_COLUMN,
    COLUMN_PREFIX,
    GOLD_PREFIX,
    PICKS_PREFIX,
    PREDICTION_PREFIX,
    headline_of,
    write_scores,
)
from idiomgrid.store.progress import track
from idiomgrid.store.steps import Job
from idiomgrid.tasks.evaluation import OWN, Scored, has_text
from idiomgrid.tasks.evaluation.earlier import earlier_statistics
from idiomgrid.tasks.evaluation.measuring import Picker, Scores, as_seen_by, blamed, stored_partitions
from idiomgrid.tasks.evaluation.shared import SharedScores, SharedSummary

FAILED_INPUT = "a step that it needs, such as its verdicts, is not done; `idiomgrid run` does it"


def score(job: Job[Scored]) -> None:
    data, parts = stored_partitions(job)
    records = evaluated(parts)
    write(job, parts, [_item(*pair, data) for pair in zip(records, record_groups(records), strict=True)])


def write(
    job: Job[Scored],
    parts: Sequence[Partition[Any]],
    items: Sequence[Mapping[str, Any]],
    *,
    average_languages: bool = False,
    parts_shown: Mapping[str, tuple[str, ...]] | None = None,
) -> None:
    """Scores the partitions' evaluated records. `items` are how reports show them, in any order: see `write_scores`."""
    settings, records, shared = job.settings, evaluated(parts), _shared(job)
    rows = {row["id"]: row for row in pq.read_table(job.input("predictions") / "predictions.parquet").to_pylist()}
    answers = Answers(records, [rows[record.id] for record in records], parts)
    omitted, scores = dict(settings.omitted), Scores()
    earlier = earlier_statistics(job, [record.id for record in records])
    statistics, descriptions, picks, warnings = {}, {}, {}, {}
    own_baselines: dict[str, dict[str, Baseline]] = {}
    verdicts: dict[tuple[str | None, ...], None] = {}

    further_columns: dict[str, Sequence[Any]] = {}
    picker_answers = as_seen_by(settings.picker, OWN, answers, job) if settings.picker else None
    picker = Picker(settings.picker, picker_answers) if settings.picker and picker_answers else None
    unread = None

    for name in track(job, settings.metrics, "metrics"):
        key, metric, seen = key_of(name), METRICS.named(name), as_seen_by(name, OWN, answers, job)
        follows_picker = settings.picker and not isinstance(metric, PickingMetric)
        if seen is None or (follows_picker and not picker):
            omitted[name] = FAILED_INPUT
            continue
        followed = picker if follows_picker else None
        try:
            statistics[key] = scores.add(name, seen, earlier.get(name), followed)
        except Unavailable as reason:
            omitted[name] = str(reason)
            continue
        descriptions[key] = metric.description
        reader, read = (METRICS[followed.name], followed.answers) if followed else (metric, seen)
        with blamed(name):
            picks[key], warnings[key] = reader.predictions(read), reader.warnings(read)
            unread = unread or reader.unread(read)
            further_columns |= reader.columns(read)
            if isinstance(reader, PickingMetric):
                further_columns[PICKS_PREFIX + key] = reader.picks(read)
            verdicts[tuple(metric.shown(seen))] = None
            own_baselines[key] = {}
            if settings.with_baselines and (followed or not metric.textual):
                own_baselines[key] = dict(metric.baselines(seen))
        if settings.with_baselines and followed:
            own_baselines[key] |= followed.baselines(name, seen)
    if not statistics:
        raise StepError("no metric can be scored, since a step that each needs has failed")

    headline = headline_of(list(scores or statistics), settings.headlines)
    columns = {"prediction": picks[headline] or answers.predictions}
    if any(picks.values()):
        columns |= {PREDICTION_PREFIX + key: own or answers.predictions for key, own in picks.items()}
    columns["verdict"] = ["\n".join(dict.fromkeys(filter(None, read))) or None for read in zip(*verdicts, strict=True)]
    columns |= further_columns
    calls = [row.get(CALLS_COLUMN) or [] for row in answers.rows]
    if any(calls):
        columns[CALLS_COLUMN] = calls
    if unread:
        columns["unread"] = [sum(own) for own in unread]
    refusals = [row.get("refusal") or None for row in answers.rows]
    columns |= {"refusal": refusals} if any(refusals) else {}
    by_id = {item["id"]: item for item in items}
    written = [
        {name: column[place] for name, column in columns.items()} | dict(by_id[record.id]) | _fields(record)
        for place, record in enumerate(records)
    ]
    as_text = has_text(records) and not picker and any(METRICS[name].textual for name in settings.metrics)
    write_scores(
        job.output,
        written,
        statistics,
        scores.signatures,
        {key_of(name): reason for name, reason in omitted.items()},
        split=settings.split,
        descriptions=descriptions,
        baselines=own_baselines,
        shared_baselines=shared.baselines,
        average_languages=average_languages,
        omitted_labels={key_of(name): METRICS.named(name).label for name in omitted},
        headline=headline,
        parts=parts_shown or {},
        refused=sum(map(bool, refusals)),
        replies=sum(map(len, unread or ())),
        unread=sum(map(sum, unread or ())),
        example=job.input_meta("predictions").get("example", []),
        notes=[*settings.notes, *scores.notes, *shared.summary.notes],
        warnings=[*warnings[headline], *(degenerate.warnings(answers) if as_text else [])],
        cautions=scores.cautions,
        **shared.summary.model_dump(include={"calibration", "gold_scores", "unreliable"}),
    )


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
