"""The HTTP face of the judges."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from pydantic import Discriminator, Tag, create_model
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from idiomgrid.api.judge import MAX_CHARACTERS, Judge, Verdict, signature
from idiomgrid.errors import InputError
from idiomgrid.judges import contract
from idiomgrid.judges.contract import Hosted, Items, Verdicts
from idiomgrid.judges.engines import JudgeEngine
from idiomgrid.judges.guard import Guard
from idiomgrid.models.endpoint.http import UnavailableError
from idiomgrid.spec.judges import JUDGES, Judges
from idiomgrid.spec.scoring import Scoring

TRY_AGAIN = {"Retry-After": "2"}
LIMITS = (
    f"Limits: {contract.MAX_BODY_BYTES // 2**20} MiB a body, {contract.MAX_ITEMS} items a batch, "
    f"{MAX_CHARACTERS:,} characters a text, and {contract.MAX_PENDING_ITEMS} items waiting in all."
)


class Service:
    def __init__(
        self, judges: Judges, scoring: Scoring, engines: Mapping[str, JudgeEngine], is_ready: Callable[[], bool]
    ) -> None:
        self._signatures = {role: signature(role, judge) for role, judge in judges.by_role.items()}
        self._deadline = judges.requests.timeout_seconds
        self._scoring = scoring
        self._engines = engines
        self._is_ready = is_ready
        self._pending = 0

    def health(self) -> dict[str, str]:
        """200 when every judge can answer."""
        if not self._is_ready():
            raise HTTPException(503, "a judge is starting", TRY_AGAIN)
        return {"status": "ready"}

    async def judges(self) -> Hosted:
        """The signature of each judge that is hosted here."""
        return Hosted(judges=self._signatures)

    def _route(self, judge: Judge) -> Callable[..., Any]:
        """It takes a batch or a bare item, and answers in the same form."""
        numbers: dict[str, Any] = dict.fromkeys(judge.score_names, (float | None, None))
        result: Any = create_model(f"{judge.name.title()}Result", __base__=judge.verdict_type, **numbers)
        item: Any = judge.item_type
        forms: Any = Annotated[Items[item], Tag("batch")] | Annotated[item, Tag("item")]
        scorer = ThreadPoolExecutor(1)

        def scored(item: Any, verdict: Verdict) -> Any:
            return result(**dict(verdict), **judge.scores(item, verdict, self._scoring))

        async def answer(body: Annotated[forms, Discriminator(_form)]) -> Verdicts[result] | result:
            items = body.items if isinstance(body, Items) else [body]
            async with self._admitted(judge.name, len(items)):
                await asyncio.to_thread(_check, judge, items)
                verdicts = await self._judge(judge, items)
                try:
                    results = await asyncio.wrap_future(scorer.submit(lambda: list(map(scored, items, verdicts))))
                except (OSError, InputError) as error:
                    raise HTTPException(503, f"a model of the `scoring` settings cannot be loaded: {error}") from error
            signed = self._signatures[judge.name]
            return Verdicts[result](results=results, signature=signed) if isinstance(body, Items) else results[0]

        return answer

    @asynccontextmanager
    async def _admitted(self, role: str, count: int) -> AsyncIterator[None]:
        if role not in self._engines:
            raise HTTPException(404, f"no {role} judge is hosted here")
        if self._pending + count > contract.MAX_PENDING_ITEMS:
            raise HTTPException(429, f"{self._pending} items are waiting; try again soon", TRY_AGAIN)
        self._pending += count
        try:
            async with asyncio.timeout(self._deadline):
                yield
        except TimeoutError:
            raise HTTPException(503, f"the {role} judge gave no answer in {self._deadline:g} s", TRY_AGAIN) from None
        finally:
            self._pending -= count

    async def _judge(self, judge: Judge, items: Sequence[Any]) -> list[Verdict]:
        role, engine = judge.name, self._engines[judge.name]
        shown = [judge.cases(getattr(item, judge.shown[0]), item) for item in items]
        shown = [[tuple(text.strip() for text in case) for case in cases] for cases in shown]
        wanted = {case for cases in shown for case in cases if not judge.unasked(case)}
        try:
            async with asyncio.TaskGroup() as group:
                asked = {case: group.create_task(engine.judge(*case)) for case in wanted}
        except* UnavailableError as errors:
            raise HTTPException(503, f"the {role} judge is unavailable: {errors.exceptions[0]}", TRY_AGAIN) from None
        return [judge.best([judge.unasked(case) or asked[case].result() for case in cases]) for cases in shown]

    def app(self, token: str | None) -> FastAPI:
        app = FastAPI(title="idiomgrid judges", description=LIMITS, redoc_url=None)
        app.add_middleware(RequestBodyLimitMiddleware, max_body_size=contract.MAX_BODY_BYTES)
        app.add_middleware(Guard, token=token)
        app.add_exception_handler(RequestValidationError, _refuse_invalid)
        app.get("/health", responses=_refusals(503))(self.health)
        # Guard checks the token; this tells the OpenAPI page to ask for it.
        routes = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))] if token else None)
        routes.get("/v1/judges", responses=_refusals(401, 403))(self.judges)
        refusals = _refusals(400, 401, 403, 404, 413, 422, 429, 503)
        for role, judge in JUDGES.items():
            routes.post(judge.path, name=role, description=judge.__doc__, responses=refusals)(self._route(judge))
        app.include_router(routes)
        return app


def _form(body: Any) -> str:
    return "batch" if isinstance(body, dict) and "items" in body else "item"


def _refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": contract.Refusal} for status in statuses}


def _check(judge: Judge, items: Sequence[Any]) -> None:
    for index, item in enumerate(items):
        try:
            judge.check(item)
        except InputError as error:
            raise HTTPException(422, f"items.{index}.{error}") from None


def _refuse_invalid(request: Request, error: Any) -> Response:
    """FastAPI's own handler echoes the input, which may be huge or impossible to encode."""
    problems = [f"{'.'.join(map(str, each['loc'][2:]))[:80] or 'body'}: {each['msg']}" for each in error.errors()[:10]]
    return Response(json.dumps({"detail": "; ".join(problems)}), 422, media_type="application/json")
