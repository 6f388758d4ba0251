"""A run's side of the judges: it asks a service that is up, or an engine that it hosts itself."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing

from pydantic import ValidationError

from idiomgrid.api.judge import Case, Judge, Verdict, signature
from idiomgrid.errors import StepError
from idiomgrid.judges.contract import Hosted, Verdicts
from idiomgrid.judges.engines import JudgeEngine, at_once, failed
from idiomgrid.models.endpoint.http import (
    Connection,
    RequestError,
    UnavailableError,
    read_secret,
    wait_for,
    work_through,
)
from idiomgrid.spec.endpoint import Requests
from idiomgrid.spec.judges import Judges

BATCH_SIZE = 4

Keep = Callable[[Mapping[Case, Verdict]], Awaitable[str | None]]
"""Gets verdicts and failures as they arrive, and gives the error of an outage among them."""


def check_service(url: str, judges: Judges) -> None:
    """Raises StepError unless the service is up, lets us in, and hosts exactly these judges."""
    wait_for(lambda: _check(url, judges))


async def _check(url: str, judges: Judges) -> None:
    requests = Requests(retries=2, timeout_seconds=30)
    async with aclosing(Connection(url, read_secret(judges.token_env), requests)) as connection:
        try:
            hosted = Hosted.model_validate_json(await connection.send("/v1/judges"))
        except RequestError as error:
            advice = f"check judges.url, and that {judges.token_env} holds the service's token"
            raise StepError(f"the judge service cannot be used: {error}; {advice}") from None
        except ValidationError:
            raise StepError(f"{url} is no judge service of this version of idiomgrid; check judges.url") from None
    for role in judges.by_role:
        _require_same_judge(url, judges, role, hosted.judges.get(role))


async def ask_service(url: str, judges: Judges, judge: Judge, cases: Sequence[Case], keep: Keep) -> str:
    """Says why, if it gave up before the last case."""

    async def ask(batch: Sequence[Case]) -> str | None:
        items = [dict(zip(judge.shown, case, strict=True)) for case in batch]
        try:
            body = await connection.send(judge.path, {"items": items})
        except RequestError as error:
            return await keep(dict.fromkeys(batch, failed(judge, error, str(error))))
        reply = Verdicts[judge.verdict_type].model_validate_json(body)  # type: ignore[name-defined]
        # Checked with every reply, since a service can be deployed anew in the middle of a run.
        _require_same_judge(url, judges, judge.name, reply.signature)
        return await keep(dict(zip(batch, reply.results, strict=True)))

    await _check(url, judges)
    batches = (cases[start : start + BATCH_SIZE] for start in range(0, len(cases), BATCH_SIZE))
    requests = Requests(**judges.requests.model_dump(exclude_none=True))
    async with aclosing(Connection(url, read_secret(judges.token_env), requests)) as connection:
        return await work_through(batches, ask, requests.concurrency)


async def ask_engine(
    engine: JudgeEngine, replicas: int, judges: Judges, judge: Judge, cases: Sequence[Case], keep: Keep
) -> str:
    """Likewise. A case takes the place of each one that ends, so a long reasoning holds up no other."""
    settings, deadline = judges.by_role[judge.name], judges.requests.timeout_seconds

    async def ask(case: Case) -> str | None:
        try:
            async with asyncio.timeout(deadline):
                verdict = await engine.judge(*(text.strip() for text in case))
        except (UnavailableError, TimeoutError) as error:
            why = str(error) or f"no answer within judges.requests.timeout_seconds ({deadline:g})"
            verdict = judge.verdict_type(error=f"the {judge.name} judge is unavailable: {why}", fault="outage")
        return await keep({case: verdict})

    width = BATCH_SIZE * (judges.requests.concurrency or 0) or replicas * at_once(settings)
    async with aclosing(engine):
        return await work_through(cases, ask, width)


def _require_same_judge(url: str, judges: Judges, role: str, hosted: str | None) -> None:
    wanted = signature(role, judges.by_role[role])
    if hosted != wanted:
        raise StepError(
            f"the {role} judge at {url} is {hosted or 'missing'}, but this benchmark's is {wanted}; "
            f"give the service and the run the same judges.{role} settings"
        )
