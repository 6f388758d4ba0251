"""The score step of the explain and entail tasks."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow.parquet as pq

from idiomgrid.data.records import Claim, Idiom
from idiomgrid.data.splits import linked_groups
from idiomgrid.data.stored import StoredData
from idiomgrid.data.text import match_key
from idiomgrid.metrics.base import Statistics
from idiomgrid.metrics.labels import read_answer
from idiomgrid.metrics.registry import METRICS
from idiomgrid.metrics.stored import write_scores
from idiomgrid.metrics.tone import Calibration, calibrate
from idiomgrid.store.steps import Job
from idiomgrid.tasks.scoring import Scored, judged
from idiomgrid.tasks.scoring.texts import text_signatures, text_statistics


def score(job: Job[Scored]) -> None:
    settings, inputs = job.settings, job.step.inputs
    data: StoredData[Any] = StoredData(job.input("data"), Idiom if settings.task == "explain" else Claim)
    records = data.split(settings.split)
    texts = [row["prediction"] for row in _rows(job, "predictions", "predictions", records)]
    verdicts = {role: _rows(job, role, "verdicts", records) for role in ("tone", "iv") if role in inputs}
    visual = json.loads((job.input("visual") / judged.VISUAL_FILE).read_bytes()) if "visual" in inputs else {}

    statistics = text_statistics(records, texts, settings.metrics, settings.bertscore)
    statistics["iv_visual"] = judged.visual_statistics(records, visual)
    calibration, gold_scores = None, {}
    if "tone" in verdicts:
        statistics["idio_tone"] = judged.tone_statistics(records, texts, verdicts["tone"])
        calibration = _calibration(records, _rows(job, "gold tone", "verdicts", records))
    if "iv" in verdicts:
        statistics |= judged.iv_statistics(records, verdicts["iv"], visual, settings.bertscore)
        gold = judged.iv_statistics(records, _rows(job, "gold iv", "verdicts", records), visual, settings.bertscore)
        gold_scores = {key: METRICS[key].value(gold[key]) for key in settings.metrics if any(gold.get(key, ()))}
    statistics = {key: statistics[key] for key in settings.metrics}

    groups = linked_groups([_links(record) for record in records])
    items = [
        _item(record, data)
        | {"prediction": texts[index], "group": groups[index]}
        | {"verdict": _verdict({role: rows[index] for role, rows in verdicts.items()})}
        for index, record in enumerate(records)
    ]
    write_scores(
        job.output,
        items,
        statistics,
        _signatures(job),
        settings.omitted,
        split=settings.split,
        notes=[*settings.notes, *_notes(texts, statistics)],
        calibration=calibration,
        gold_scores=gold_scores,
    )


def _rows(job: Job[Scored], role: str, name: str, records: Sequence[Idiom | Claim]) -> list[dict[str, Any]]:
    """An input's rows, in the order of the records."""
    by_id = {row["id"]: row for row in pq.read_table(job.input(role) / f"{name}.parquet").to_pylist()}
    return [by_id[record.id] for record in records]


def _calibration(idioms: Sequence[Idiom], verdicts: Sequence[judged.Verdict]) -> Calibration:
    pairs = [
        (row["tones"], idiom.tones) for row, idiom in zip(verdicts, idioms, strict=True) if idiom.tones is not None
    ]
    return calibrate([read for read, _ in pairs], [gold for _, gold in pairs])


def _signatures(job: Job[Scored]) -> dict[str, str]:
    signatures = text_signatures(job.settings.bertscore)
    tone, reader, visual = (
        job.input_meta(role)["signature"] if role in job.step.inputs else "" for role in ("tone", "iv", "visual")
    )
    literal, meaning = signatures["bleu"].replace("corpus", "sentence BLEU"), signatures.get("bertscore")
    return signatures | {
        "idio_tone": f"set F1|{tone}",
        "iv": f"{reader}|λ:{literal}|δ:{visual}|ρ:{meaning}",
        "iv_literal": f"{reader}|{literal}",
        "iv_visual": visual,
        "iv_meaning": f"{reader}|{meaning}",
    }


def _links(record: Idiom | Claim) -> list[str]:
    """Items that share any of these are not independent."""
    if isinstance(record, Idiom):
        return [match_key(record.idiom)]
    return [match_key(text) for text in (record.claim, record.premise, record.idiom, record.image) if text]


def _item(record: Idiom | Claim, data: StoredData[Any]) -> dict[str, Any]:
    item = {
        "id": record.id,
        "language": record.language,
        "text": record.text,
        "gold": record.description,
        "pictures": [data.picture(record.image).name] if record.image else [],
    }
    if isinstance(record, Idiom):
        return item | {"tones": record.tones}
    return item | ({"text": f"Premise: {record.premise}\nClaim: {record.claim}"} if record.premise else {})


def _verdict(by_role: Mapping[str, judged.Verdict]) -> str | None:
    """What the judges read, for people."""
    lines = []
    for role, row in by_role.items():
        if row["error"]:
            lines.append(f"The {role} verdict failed: {row['error']}")
        elif role == "tone":
            lines.append(f"Tones: {', '.join(row['tones']) or 'none'}")
        else:
            lines += [f"Literal: {row['literal'] or 'none'}", f"Meaning: {row['meaning'] or 'none'}"]
    return "\n".join(lines) or None


def _notes(texts: Sequence[str], statistics: Mapping[str, list[Statistics]]) -> list[str]:
    notes = [
        f"{METRICS[key].label} is over the {len(column) - lacking} of {len(column)} items that have its inputs"
        for key, column in statistics.items()
        if (lacking := column.count([]))
    ]
    if {"accuracy", "macro_f1"} & statistics.keys() and (
        unread := [read_answer(text)[0] for text in texts].count(None)
    ):
        notes.append(f"{unread} of {len(texts)} answers open with no label, and count as wrong")
    return notes
