"""The step that has predictions, or gold descriptions, judged."""

import hashlib
import json
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from typing import Annotated, Any, cast

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.api.judge import MAX_CHARACTERS, Case, Verdict, signature
from idiomgrid.api.tasks.base import TASKS, task_named
from idiomgrid.errors import StepError
from idiomgrid.judges.client import ask_engine, ask_service
from idiomgrid.judges.engines import JudgeEngine, SharedModel, same_model
from idiomgrid.models.endpoint.http import wait_for
from idiomgrid.spec.base import UNHASHED, Settings, digest
from idiomgrid.spec.judges import JUDGES, EndpointJudge, Judges, LocalJudge, Replicas
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cache import Cache
from idiomgrid.store.progress import Progress
from idiomgrid.store.records import StoredData
from idiomgrid.store.steps import Job, Step, run_step

logger = logging.getLogger(__name__)

Host = Callable[[Sequence["Pool"], dict[str, float]], None]
"""Starts the model that some pools share, has each of them ask it, and notes its `gpu_hours` even if it fails."""


class Judging(Settings):
    judges: Judges
    which: str
    prompt: str
    split: str
    task: Annotated[str, UNHASHED]
    task_source: str | None
    """Of a user's task, whose code decides the gold that a judge is shown."""


def verdict_step(judges: Judges, which: str, data: Step, predictions: Step | None, split: str, task: str) -> Step:
    """Without predictions, the split's gold descriptions are judged, for calibration."""
    prompt = JUDGES[which].prompt_digest(judges.by_role[which])
    of_task: dict[str, Any] = {"task": task, "task_source": TASKS.origin(task)}
    return Step(
        kind="judge",
        name=f"{which} verdicts" if predictions else f"{which} calibration",
        work=f"{__name__}:judge",
        settings=Judging(judges=judges.only(which), which=which, prompt=prompt, split=split, **of_task),
        inputs={"data": data, "predictions": predictions} if predictions else {"data": data},
        runs_on="driver",
    )


class Pool:
    """All that some steps want of one judge. The cache is read once, and a text that they share is judged once."""

    def __init__(self, judges: Judges, store: Store) -> None:
        [(self.role, self.settings)] = judges.by_role.items()
        self.judges, self.signature = judges, signature(self.role, self.settings)
        self.steps: list[Step] = []
        self.unjudged: list[Case] = []
        self.cost: dict[str, float] = {}
        """Of judging `unjudged`, by the keys of a manifest."""
        self._store, self._judge = store, JUDGES[self.role]
        self._folder = f"verdicts/{self.role}-{digest(self.signature)}"
        self._cache = Cache(store.files, self._folder, self._judge.verdict_type)
        self._rows: dict[str, list[tuple[str, list[Case]]]] = {}
        self._users: Counter[Case] = Counter()
        self._verdicts: dict[Case, Verdict] = {}

    def add(self, step: Step) -> None:
        self._rows[step.key] = _rows(step, self._store)
        self._users.update(self._cases(step).keys())
        self.steps.append(step)

    def turn(self) -> AbstractContextManager[None]:
        """Jobs on one store take turns at an endpoint, so that the second finds what the first has paid for."""
        return self._store.files.lock(self._folder) if isinstance(self.settings, EndpointJudge) else nullcontext()

    def look_up(self) -> None:
        """Once all steps are added."""
        keys = {case: _key(case) for case in self._users}
        stored = self._cache.find(keys.values())
        for case, key in keys.items():
            known = self._judge.unasked(case) or stored.get(key)
            if known:
                self._verdicts[case] = known
            elif max(map(len, case)) > MAX_CHARACTERS:
                self._verdicts[case] = self._judge.verdict_type(error=f"the text has over {MAX_CHARACTERS} characters")
            else:
                self.unjudged.append(case)
        # Texts of like length then share a batch, and no long one is left to run alone at the end.
        self.unjudged.sort(key=lambda case: -sum(map(len, case)))

    @property
    def requests(self) -> int:
        return len(self.unjudged) * getattr(self.settings, "samples", 1)

    def progress(self) -> Progress:
        return Progress(self._store, self.steps[0].key, len(self.unjudged), f"{self.role} verdicts")

    def ask(self, engine: JudgeEngine | None = None, replicas: int = 1) -> None:
        """Without an engine, asks the service at `judges.url`."""
        progress = self.progress()

        async def keep(verdicts: Mapping[Case, Verdict]) -> str | None:
            self._verdicts |= verdicts
            # Failures are left out, so that the next run asks again.
            await self._cache.add({_key(case): verdict for case, verdict in verdicts.items() if not verdict.error})
            progress.advance(len(verdicts))
            return next((verdict.error for verdict in verdicts.values() if verdict.fault == "outage"), None)

        work = (self.judges, self._judge, self.unjudged, keep)
        url = str(self.judges.url)
        self.give_up(wait_for(lambda: ask_engine(engine, replicas, *work) if engine else ask_service(url, *work)))

    def give_up(self, why: str) -> None:
        """Whatever has no verdict yet fails, for this reason."""
        failure = self._judge.verdict_type(error=why, fault="outage")
        self._verdicts = dict.fromkeys(self._users, failure) | self._verdicts

    def verdicts(self, step: Step) -> list[tuple[str, Verdict]]:
        rows = self._rows[step.key]
        return [(id_, self._judge.best([self._verdicts[case] for case in cases])) for id_, cases in rows]

    def failure(self, step: Step) -> StepError | None:
        """A judge may refuse some texts. One that breaks down, or has never given a verdict, fails its step."""
        verdicts = [self._verdicts[case] for case in self._cases(step) if not self._judge.unasked(case)]
        refused_all = all(verdict.error for verdict in verdicts) and not self._store.files.names(self._folder)
        errors = [verdict.error for verdict in verdicts if verdict.fault or refused_all]
        if not errors:
            return None
        return StepError(
            f"the {self.role} judge gave no verdict on {len(errors)} of {len(verdicts)} texts: {errors[0]}. "
            "The verdicts so far are kept, and the next run asks only for the rest"
        )

    def cost_of(self, step: Step) -> dict[str, float]:
        """The steps that share a text share its cost, so that their costs add up to the whole."""
        asked = self._cases(step).keys() & self.unjudged
        share = sum(1 / self._users[case] for case in asked) / (len(self.unjudged) or 1)
        return {name: share * whole for name, whole in self.cost.items()}

    def _cases(self, step: Step) -> dict[Case, None]:
        return {case: None for _, cases in self._rows[step.key] for case in cases}


def needs_cluster(judges: Judges) -> bool:
    """Whether a judge or its settings ask for replicas, which `in_process` does not have."""
    hosted = [each for each in judges.by_role.values() if isinstance(each, Replicas) and not judges.url]
    timed = judges.start_seconds != Judges.model_fields["start_seconds"].default
    light = (isinstance(e, LocalJudge) and not (e.replicas or e.max_replicas or e.cpus or e.gpus) for e in hosted)
    return any(timed or not each for each in light)


def in_process(pools: Sequence[Pool], cost: dict[str, float]) -> None:
    """The Host that loads the judges' model in this process."""
    with closing(SharedModel({pool.role: pool.settings for pool in pools})) as model:
        for pool in pools:
            pool.ask(model.engines[pool.role])


def run_judge_steps(
    steps: Sequence[Step], store: Store, host: Host = in_process
) -> Iterator[tuple[Step, Exception | None]]:
    """Gives each step's outcome. One model at a time takes all its work, over all cells, so one GPU is enough.

    The steps of a judge that fails are published as partial, so that the scores which need no judge are written.
    """
    pools: dict[Judges, Pool] = {}
    for step in steps:
        judges = cast(Judging, step.settings).judges
        try:
            # Another job on this store may have made it meanwhile.
            if not store.has(step.key):
                pools.setdefault(judges, Pool(judges, store)).add(step)
                continue
        except Exception as error:
            yield step, error
        else:
            yield step, None
    for group in _on_one_model([pool for pool in pools.values() if pool.steps]):
        failure = None
        try:
            _ask(group, host)
        except Exception as error:
            failure = error
            for pool in group:
                pool.give_up((str(error) or repr(error)).partition("\n")[0])
        for step, pool in {step: each for each in group for step in each.steps}.items():
            try:
                run_step(step, store, pool)
            except Exception as error:
                yield step, failure or error
            else:
                lack = pool.failure(step)
                yield step, lack and (failure or lack)


def _on_one_model(pools: Sequence[Pool]) -> list[list[Pool]]:
    groups: list[list[Pool]] = []
    for pool in pools:
        group = next((group for group in groups if all(_can_share(pool, other) for other in group)), [])
        if not group:
            groups.append(group)
        group.append(pool)
    return groups


def _can_share(one: Pool, other: Pool) -> bool:
    served_alike = one.judges.only() == other.judges.only()
    return served_alike and one.role != other.role and same_model(one.settings, other.settings)


def _ask(group: Sequence[Pool], host: Host) -> None:
    with ExitStack() as turns:
        # In one order for all jobs, so that no two wait for each other.
        for pool in sorted(group, key=lambda pool: pool.role):
            turns.enter_context(pool.turn())
            pool.look_up()
        pools, started, cost = [pool for pool in group if pool.unjudged], time.monotonic(), {"gpu_hours": 0.0}
        try:
            if group[0].judges.url:
                for pool in pools:
                    pool.ask()
            elif pools:
                host(pools, cost)
        finally:
            cost["seconds"], requests = time.monotonic() - started, sum(pool.requests for pool in pools)
            for pool in pools:
                pool.cost = {name: whole * pool.requests / requests for name, whole in cost.items()}


def judge(job: Job[Judging]) -> None:
    """The work of a judge step. `job.service` is the Pool that has judged its texts, if it was one of several."""
    pool, which = job.service, job.settings.which
    if pool is None:
        pool = Pool(job.settings.judges, job.store)
        pool.add(job.step)
        _ask([pool], in_process)

    rows = [{"id": id_, **each.model_dump(mode="json", exclude={"fault"})} for id_, each in pool.verdicts(job.step)]
    pq.write_table(pa.Table.from_pylist(rows), job.output.folder / "verdicts.parquet")
    # A partial artifact that this one replaces has paid for some of its verdicts.
    earlier = job.store.manifest(job.step.key)
    cost = {
        name: share + (earlier.meta.get(name, 0) if earlier else 0) for name, share in pool.cost_of(job.step).items()
    }
    job.output.meta |= {"signature": pool.signature, **cost}
    errors = [row["error"] for row in rows if row["error"]]
    if errors:
        job.output.partial = True
        logger.warning("%d of %d %s verdicts failed; the first: %s", len(errors), len(rows), which, errors[0])


def _rows(step: Step, store: Store) -> list[tuple[str, list[Case]]]:
    """Each row's id, and the cases that its verdict rests on. A refused or missing answer is an empty one."""
    settings = cast(Judging, step.settings)
    data: StoredData[Any] = StoredData(store.open(step.inputs["data"].key), task_named(settings.task).record_type)
    if "predictions" in step.inputs:
        rows = pq.read_table(store.open(step.inputs["predictions"].key) / "predictions.parquet").to_pylist()
        texts = [(row["id"], (row["prediction"] or "").strip()) for row in rows]
    else:
        texts = [(record.id, record.description) for record in data.split(settings.split)]
    records = {record.id: record for record in data.records}
    return [(id_, JUDGES[settings.which].cases(text, records[id_])) for id_, text in texts]


def _key(case: Case) -> str:
    return hashlib.sha256((case[0] if len(case) == 1 else json.dumps(case)).encode()).hexdigest()
