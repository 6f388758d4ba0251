"""A run's side of the judges: it asks a service that is up, or an engine that it hosts itself."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing

from pydantic import ValidationError

from idiomgrid.errors import StepError
from idiomgrid.judges.contract import CASE_FIELDS, ROUTES, Hosted, Results
from idiomgrid.judges.prompts import signature
from idiomgrid.judges.verdicts import VERDICTS, Case, Engine, UnavailableError, Verdict
from idiomgrid.models.endpoint.http import Connection, RequestError, read_secret, wait_for, work_through
from idiomgrid.spec.judges import Judges, Role

BATCH_SIZE = 4

Keep = Callable[[Mapping[Case, Verdict]], Awaitable[None]]
"""Gets verdicts and failures as they arrive."""


def check_service(url: str, judges: Judges) -> None:
    """Raises StepError unless the service is up, lets us in, and hosts exactly these judges."""
    wait_for(lambda: _check(url, judges))


async def _check(url: str, judges: Judges) -> None:
    requests = judges.requests.model_copy(update={"retries": 2, "timeout_seconds": 30.0})
    async with aclosing(Connection(url, read_secret(judges.token_env), requests)) as connection:
        try:
            hosted = Hosted.model_validate_json(await connection.send("/v1/judges"))
        except RequestError as error:
            advice = f"check judges.url, and that {judges.token_env} holds the service's token"
            raise StepError(f"the judge service cannot be used: {error}; {advice}") from None
        except ValidationError:
            raise StepError(f"{url} is not an idiomgrid judge service; check judges.url") from None
    for role in judges.by_role:
        _require_same_judge(url, judges, role, (hosted.signatures | hosted.judges).get(role))


async def ask_service(url: str, judges: Judges, role: Role, cases: Sequence[Case], keep: Keep) -> str:
    """Says why, if it gave up before the last case."""
    verdict_type = VERDICTS[role]

    async def ask(batch: Sequence[Case]) -> str | None:
        items = [dict(zip(CASE_FIELDS[role], case, strict=True)) for case in batch]
        try:
            body = await connection.send(ROUTES[role], {"items": items})
        except RequestError as error:
            await keep(dict.fromkeys(batch, verdict_type(raw=error.raw, error=str(error))))
            return str(error)
        reply = Results[verdict_type].model_validate_json(body)  # type: ignore[valid-type]
        # Checked with every reply, since a service can be deployed anew in the middle of a run.
        _require_same_judge(url, judges, role, reply.signature)
        await keep(dict(zip(batch, reply.results, strict=True)))
        return None

    await _check(url, judges)
    batches = (cases[start : start + BATCH_SIZE] for start in range(0, len(cases), BATCH_SIZE))
    async with aclosing(Connection(url, read_secret(judges.token_env), judges.requests)) as connection:
        return await work_through(batches, ask, judges.requests.concurrency)


async def ask_engine(
    engine: Engine, at_once: int, judges: Judges, role: Role, cases: Sequence[Case], keep: Keep
) -> str:
    """Likewise. A case takes the place of each one that ends, so a long reasoning holds up no other."""
    deadline = judges.requests.timeout_seconds

    async def ask(case: Case) -> str | None:
        try:
            async with asyncio.timeout(deadline):
                verdict = await engine.judge(*(text.strip() for text in case))
        except UnavailableError as error:
            verdict = VERDICTS[role](error=f"the {role} judge is unavailable: {error}")
        except TimeoutError:
            verdict = VERDICTS[role](error=f"the {role} judge gave no answer in {deadline:g} s")
        await keep({case: verdict})
        return verdict.error

    return await work_through(cases, ask, at_once)


def _require_same_judge(url: str, judges: Judges, role: Role, hosted: str | None) -> None:
    wanted = signature(role, judges.by_role[role])
    if hosted != wanted:
        raise StepError(
            f"the {role} judge at {url} is {hosted or 'missing'}, but this benchmark's is {wanted}; "
            f"give the service and the run the same judges.{role} settings"
        )
