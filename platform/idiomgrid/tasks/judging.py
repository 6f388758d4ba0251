"""The step that has predictions, or gold descriptions, judged."""

import logging

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.data.records import Idiom
from idiomgrid.data.stored import StoredData
from idiomgrid.errors import StepError
from idiomgrid.judges.cache import VerdictCache
from idiomgrid.judges.prompts import prompt_digest, signature
from idiomgrid.judges.verdicts import OF_NOTHING, Verdict
from idiomgrid.spec.base import Settings
from idiomgrid.spec.judges import Judges, Role
from idiomgrid.store.steps import Job, Step

logger = logging.getLogger(__name__)

VERDICT_COLUMNS = {
    "tone": {"tones": pa.list_(pa.string())},
    "iv": {"literal": pa.string(), "meaning": pa.string()},
}


class Judging(Settings):
    judges: Judges
    which: Role
    prompt: str
    split: str


def verdict_step(judges: Judges, which: Role, data: Step, predictions: Step | None, split: str) -> Step:
    """Without predictions, the split's gold descriptions are judged, for calibration."""
    settings = Judging(
        judges=judges.model_copy(update={"iv" if which == "tone" else "tone": None}),
        which=which,
        prompt=prompt_digest(which, judges.by_role[which]),
        split=split,
    )
    return Step(
        kind="judge",
        name=f"{which} verdicts" if predictions else f"{which} calibration",
        work=f"{__name__}:judge",
        settings=settings,
        inputs={"data": data, "predictions": predictions} if predictions else {"data": data},
        runs_on="driver",
    )


def judge(job: Job[Judging]) -> None:
    which = job.settings.which
    signed = signature(which, job.settings.judges.by_role[which])
    texts = _texts(job)
    cache = VerdictCache(job.store.files, which, signed)
    verdicts = cache.find(list(texts.values())) | {text: OF_NOTHING[which] for text in texts.values() if not text}
    if unjudged := [text for text in dict.fromkeys(texts.values()) if text not in verdicts]:
        verdicts |= _ask(job, unjudged, cache)

    rows = [{"id": name, **verdicts[text].model_dump()} for name, text in texts.items()]
    schema = pa.schema({"id": pa.string(), **VERDICT_COLUMNS[which], "raw": pa.string(), "error": pa.string()})
    pq.write_table(pa.Table.from_pylist(rows, schema), job.output.folder / "verdicts.parquet")
    job.output.meta["signature"] = signed
    if errors := [row["error"] for row in rows if row["error"]]:
        job.output.partial = True
        logger.warning("%d of %d %s verdicts failed; the first: %s", len(errors), len(rows), which, errors[0])


def _texts(job: Job[Judging]) -> dict[str, str]:
    if "predictions" in job.step.inputs:
        rows = pq.read_table(job.input("predictions") / "predictions.parquet").to_pylist()
        return {row["id"]: row["prediction"].strip() for row in rows}
    return {idiom.id: idiom.description for idiom in StoredData(job.input("data"), Idiom).split(job.settings.split)}


def _ask(job: Job[Judging], texts: list[str], cache: VerdictCache) -> dict[str, Verdict]:
    # Imported here so that planning does not wait for an HTTP client.
    from idiomgrid.judges.client import ask_service, check_service

    judges = job.settings.judges
    url = judges.url or (job.judge_service and job.judge_service())
    if not url:
        raise StepError("there is no judge service to ask; set judges.url")
    check_service(url, judges)
    return ask_service(url, judges, job.settings.which, texts, cache.add)
