"""A run's side of the judge service."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing

from pydantic import ValidationError

from idiomgrid.errors import StepError
from idiomgrid.judges.contract import MAX_CHARACTERS, ROUTES, TEXT_FIELDS, Hosted, Results
from idiomgrid.judges.http import Connection, RequestError, read_secret
from idiomgrid.judges.prompts import signature
from idiomgrid.judges.verdicts import VERDICTS, Verdict
from idiomgrid.spec.judges import Judges, Role

BATCH_SIZE = 4

Keep = Callable[[Mapping[str, Verdict]], None]


def check_service(url: str, judges: Judges) -> None:
    """Raises StepError unless the service is up, lets us in, and hosts exactly these judges."""
    asyncio.run(_check(url, judges))


def ask_service(url: str, judges: Judges, role: Role, texts: Sequence[str], keep: Keep) -> dict[str, Verdict]:
    """A verdict or a failure for each text. `keep` gets each batch as it arrives."""
    return asyncio.run(_ask(url, judges, role, texts, keep))


async def _check(url: str, judges: Judges) -> None:
    requests = judges.requests.model_copy(update={"retries": 2, "timeout_seconds": 30.0})
    async with aclosing(Connection(url, read_secret(judges.token_env), requests)) as connection:
        try:
            hosted = Hosted.model_validate_json(await connection.send("GET", "/v1/judges"))
        except RequestError as error:
            advice = f"check judges.url, and that {judges.token_env} holds the service's token"
            raise StepError(f"the judge service cannot be used: {error}; {advice}") from None
        except ValidationError:
            raise StepError(f"{url} is not an idiomgrid judge service; check judges.url") from None
    for role in judges.by_role:
        _require_same_judge(url, judges, role, hosted.signatures.get(role))


async def _ask(url: str, judges: Judges, role: Role, texts: Sequence[str], keep: Keep) -> dict[str, Verdict]:
    verdict_type = VERDICTS[role]
    too_long = verdict_type(error=f"the text is longer than {MAX_CHARACTERS} characters")
    verdicts = {text: too_long for text in texts if len(text) > MAX_CHARACTERS}
    waiting = [text for text in texts if text not in verdicts]

    async def work_through(connection: Connection) -> None:
        while batch := waiting[:BATCH_SIZE]:
            del waiting[:BATCH_SIZE]
            try:
                body = await connection.send("POST", ROUTES[role], {"items": [{TEXT_FIELDS[role]: t} for t in batch]})
            except RequestError as error:
                if error.response is None:
                    # The service is gone: waiting out the retries again for every batch would take hours.
                    batch += waiting
                    waiting.clear()
                verdicts.update(dict.fromkeys(batch, verdict_type(raw=error.raw, error=str(error))))
                continue
            reply = Results[verdict_type].model_validate_json(body)  # type: ignore[valid-type]
            # Checked with every reply, since a service can be deployed anew in the middle of a run.
            _require_same_judge(url, judges, role, reply.signature)
            arrived = dict(zip(batch, reply.results, strict=True))
            keep(arrived)
            verdicts.update(arrived)

    async with aclosing(Connection(url, read_secret(judges.token_env), judges.requests)) as connection:
        await asyncio.gather(*(work_through(connection) for _ in range(judges.requests.concurrency)))
    return verdicts


def _require_same_judge(url: str, judges: Judges, role: Role, hosted: str | None) -> None:
    wanted = signature(role, judges.by_role[role])
    if hosted != wanted:
        raise StepError(
            f"the {role} judge at {url} is {hosted or 'missing'}, but this benchmark's is {wanted}; "
            f"give the service and the run the same judges.{role} settings"
        )
