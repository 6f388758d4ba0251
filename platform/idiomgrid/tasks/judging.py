"""The step that has predictions, or gold descriptions, judged."""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Mapping
from contextlib import aclosing
from typing import cast

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.data.stored import StoredData
from idiomgrid.errors import StepError
from idiomgrid.judges.client import ask_engine, ask_service
from idiomgrid.judges.contract import MAX_CHARACTERS
from idiomgrid.judges.engines import load_engine
from idiomgrid.judges.prompts import prompt_digest, signature
from idiomgrid.judges.verdicts import OF_NOTHING, VERDICTS, Case, Engine, Verdict, best
from idiomgrid.models.endpoint.http import wait_for
from idiomgrid.spec.base import Settings, digest
from idiomgrid.spec.judges import EndpointJudge, Judges, Role
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cache import Cache
from idiomgrid.store.progress import Progress
from idiomgrid.store.steps import Job, Step

logger = logging.getLogger(__name__)

VERDICT_COLUMNS = {
    "tone": {"tones": pa.list_(pa.string())},
    "iv": {"literal": pa.string(), "meaning": pa.string()},
    "meaning": {"same": pa.bool_(), "score": pa.float64()},
}


class Judging(Settings):
    judges: Judges
    which: Role
    prompt: str
    split: str


def verdict_step(judges: Judges, which: Role, data: Step, predictions: Step | None, split: str) -> Step:
    """Without predictions, the split's gold descriptions are judged, for calibration."""
    prompt = prompt_digest(which, judges.by_role[which])
    return Step(
        kind="judge",
        name=f"{which} verdicts" if predictions else f"{which} calibration",
        work=f"{__name__}:judge",
        settings=Judging(judges=judges.only(which), which=which, prompt=prompt, split=split),
        inputs={"data": data, "predictions": predictions} if predictions else {"data": data},
        runs_on="driver",
    )


class Pool:
    """All that some steps want of one judge. The cache is read once, and a text that they share is judged once."""

    def __init__(self, judges: Judges, store: Store) -> None:
        [(self.role, self.judge)] = judges.by_role.items()
        self.judges, self.signature = judges, signature(self.role, self.judge)
        self.steps: list[Step] = []
        self.unjudged: list[Case] = []
        self.cost: dict[str, float] = {}
        """Of judging `unjudged`, by the keys of a manifest."""
        self._store = store
        self._cache = Cache(store.files, f"verdicts/{self.role}-{digest(self.signature)}", VERDICTS[self.role])
        self._rows: dict[str, list[tuple[str, list[Case]]]] = {}
        self._users: Counter[Case] = Counter()
        self._verdicts: dict[Case, Verdict] = {}

    def add(self, step: Step) -> None:
        self._rows[step.key] = _rows(step, self._store)
        self._users.update(self._cases(step).keys())
        self.steps.append(step)

    def look_up(self) -> None:
        """Once all steps are added."""
        keys = {case: _key(case) for case in self._users}
        stored = self._cache.find(keys.values())
        for case, key in keys.items():
            if not case[0]:
                self._verdicts[case] = OF_NOTHING[self.role]
            elif key in stored:
                self._verdicts[case] = stored[key]
            elif max(map(len, case)) > MAX_CHARACTERS:
                self._verdicts[case] = VERDICTS[self.role](error=f"the text is longer than {MAX_CHARACTERS} characters")
            else:
                self.unjudged.append(case)

    def progress(self) -> Progress:
        return Progress(self._store, self.steps[0].key, len(self.unjudged), f"{self.role} verdicts")

    def ask(self, engine: Engine | None = None, at_once: int = 1) -> None:
        """Without an engine, asks the service at `judges.url`, or else the judge's endpoint."""
        judges, judge, role, progress = self.judges, self.judge, self.role, self.progress()

        async def keep(verdicts: Mapping[Case, Verdict]) -> None:
            self._verdicts |= verdicts
            # Failures are left out, so that the next run asks again.
            await self._cache.add({_key(case): verdict for case, verdict in verdicts.items() if not verdict.error})
            progress.advance(len(verdicts))

        async def ask() -> str:
            if engine:
                return await ask_engine(engine, at_once, judges, role, self.unjudged, keep)
            if judges.url:
                return await ask_service(judges.url, judges, role, self.unjudged, keep)
            if not isinstance(judge, EndpointJudge):
                raise StepError("there is no judge service to ask; set judges.url")
            async with aclosing(load_engine(role, judge)) as endpoint:  # type: ignore[type-var]
                return await ask_engine(endpoint, judge.concurrency, judges, role, self.unjudged, keep)

        if self.unjudged:
            self.give_up(wait_for(ask))

    def give_up(self, why: str) -> None:
        """Whatever has no verdict yet fails, for this reason."""
        self._verdicts = dict.fromkeys(self.unjudged, VERDICTS[self.role](error=why)) | self._verdicts

    def verdicts(self, step: Step) -> list[tuple[str, Verdict]]:
        return [(id_, best([self._verdicts[case] for case in cases])) for id_, cases in self._rows[step.key]]

    def cost_of(self, step: Step) -> dict[str, float]:
        """The steps that share a text share its cost, so that their costs add up to the whole."""
        asked = self._cases(step).keys() & self.unjudged
        share = sum(1 / self._users[case] for case in asked) / (len(self.unjudged) or 1)
        return {name: share * whole for name, whole in self.cost.items()}

    def _cases(self, step: Step) -> dict[Case, None]:
        return {case: None for _, cases in self._rows[step.key] for case in cases}


def judge(job: Job[Judging]) -> None:
    pool, which = job.judge_service, job.settings.which
    if pool is None:
        pool = Pool(job.settings.judges, job.store)
        pool.add(job.step)
        pool.look_up()
        pool.ask()

    rows = [{"id": id_, **verdict.model_dump()} for id_, verdict in pool.verdicts(job.step)]
    schema = pa.schema({"id": pa.string(), **VERDICT_COLUMNS[which], "raw": pa.string(), "error": pa.string()})
    pq.write_table(pa.Table.from_pylist(rows, schema), job.output.folder / "verdicts.parquet")
    # A partial artifact that this one replaces has paid for some of its verdicts.
    earlier = job.store.manifest(job.step.key)
    cost = {
        name: share + (earlier.meta.get(name, 0) if earlier else 0) for name, share in pool.cost_of(job.step).items()
    }
    job.output.meta |= {"signature": pool.signature, **cost}
    if errors := [row["error"] for row in rows if row["error"]]:
        job.output.partial = True
        logger.warning("%d of %d %s verdicts failed; the first: %s", len(errors), len(rows), which, errors[0])


def _rows(step: Step, store: Store) -> list[tuple[str, list[Case]]]:
    """Each row's id and cases: one for each gold meaning if the judge is shown them, or else one."""
    settings = cast(Judging, step.settings)

    def idioms() -> list[Idiom]:
        return StoredData(store.open(step.inputs["data"].key), Idiom).split(settings.split)

    if "predictions" in step.inputs:
        rows = pq.read_table(store.open(step.inputs["predictions"].key) / "predictions.parquet").to_pylist()
        texts = [(row["id"], (row["prediction"] or "").strip()) for row in rows]
    else:
        texts = [(idiom.id, idiom.description) for idiom in idioms()]
    if settings.which != "meaning":
        return [(id_, [(text,)]) for id_, text in texts]
    golds = {idiom.id: idiom.meanings for idiom in idioms()}
    return [(id_, [(text, gold) for gold in golds[id_]]) for id_, text in texts]


def _key(case: Case) -> str:
    return hashlib.sha256((case[0] if len(case) == 1 else json.dumps(case)).encode()).hexdigest()
