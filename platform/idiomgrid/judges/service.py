"""The HTTP face of the judges."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, cast

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from idiomgrid.errors import InputError
from idiomgrid.judges import contract
from idiomgrid.judges.contract import Batch, Hosted, IvItem, IvResult, MeaningItem, Results, ToneItem, ToneResult
from idiomgrid.judges.guard import Guard
from idiomgrid.judges.prompts import signature
from idiomgrid.judges.scores import decode_picture, score_iv, score_tone
from idiomgrid.judges.verdicts import OF_NOTHING, Case, Engine, MeaningVerdict, UnavailableError, Verdict, best
from idiomgrid.spec.judges import Judges, Role
from idiomgrid.spec.scoring import Scoring

TRY_AGAIN = {"Retry-After": "2"}


class Service:
    def __init__(
        self, judges: Judges, scoring: Scoring, engines: Mapping[Role, Engine], is_ready: Callable[[], bool]
    ) -> None:
        self._signatures: dict[str, str] = {role: signature(role, judge) for role, judge in judges.by_role.items()}
        self._deadline = judges.requests.timeout_seconds
        self._scoring = scoring
        self._engines = engines
        self._is_ready = is_ready
        self._pending = 0
        self._scorer = ThreadPoolExecutor(1)

    def health(self) -> dict[str, str]:
        """200 when every judge can answer."""
        if not self._is_ready():
            raise HTTPException(503, "a judge is starting", TRY_AGAIN)
        return {"status": "ready"}

    async def judges(self) -> Hosted:
        """The signature of each judge that is hosted here."""
        early = {role: signed for role, signed in self._signatures.items() if role in ("tone", "iv")}
        return Hosted(judges=self._signatures, signatures=early)

    async def idio_tone(self, body: contract.ToneBody) -> Results[ToneResult] | ToneResult:
        """The tones that each explanation conveys and, where gold tones are sent, their set F1."""
        items: list[ToneItem] = body.items if isinstance(body, Batch) else [body]
        async with self._admitted("tone", len(items)):
            verdicts = await self._judge("tone", [(item.explanation,) for item in items])
        results = list(map(score_tone, items, verdicts))
        return Results(results=results, signature=self._signatures["tone"]) if isinstance(body, Batch) else results[0]

    async def iv(self, body: contract.IvBody) -> Results[IvResult] | IvResult:
        """The literal translation and meaning that each description gives, and each term of IV whose gold is sent."""
        items: list[IvItem] = body.items if isinstance(body, Batch) else [body]
        async with self._admitted("iv", len(items)):
            await asyncio.to_thread(_check_pictures, items)
            verdicts = await self._judge("iv", [(item.description,) for item in items])
            try:
                results = await asyncio.wrap_future(self._scorer.submit(score_iv, items, verdicts, self._scoring))
            except (OSError, InputError) as error:
                raise HTTPException(503, f"a model of the `scoring` settings cannot be loaded: {error}") from error
        return Results(results=results, signature=self._signatures["iv"]) if isinstance(body, Batch) else results[0]

    async def meaning(self, body: contract.MeaningBody) -> Results[MeaningVerdict] | MeaningVerdict:
        """Whether each prediction says what its gold meaning says."""
        items: list[MeaningItem] = body.items if isinstance(body, Batch) else [body]
        async with self._admitted("meaning", len(items)):
            verdicts = iter(await self._judge("meaning", [case for item in items for case in item.cases]))
        results = [cast(MeaningVerdict, best([next(verdicts) for _ in item.cases])) for item in items]
        signed = self._signatures["meaning"]
        return Results(results=results, signature=signed) if isinstance(body, Batch) else results[0]

    @asynccontextmanager
    async def _admitted(self, role: Role, count: int) -> AsyncIterator[None]:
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

    async def _judge(self, role: Role, cases: Sequence[Case]) -> list[Verdict]:
        cases = [tuple(text.strip() for text in case) for case in cases]
        try:
            async with asyncio.TaskGroup() as group:
                asked = {case: group.create_task(self._engines[role].judge(*case)) for case in set(cases) if case[0]}
        except* UnavailableError as errors:
            raise HTTPException(503, f"the {role} judge is unavailable: {errors.exceptions[0]}", TRY_AGAIN) from None
        return [asked[case].result() if case[0] else OF_NOTHING[role] for case in cases]

    def app(self, token: str | None) -> FastAPI:
        app = FastAPI(title="idiomgrid judges", description=contract.LIMITS, redoc_url=None)
        app.add_middleware(RequestBodyLimitMiddleware, max_body_size=contract.MAX_BODY_BYTES)
        app.add_middleware(Guard, token=token)
        app.add_exception_handler(RequestValidationError, _refuse_invalid)
        app.get("/health", responses=_refusals(503))(self.health)
        # Guard checks the token; this tells the OpenAPI page to ask for it.
        routes = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))] if token else None)
        routes.get("/v1/judges", responses=_refusals(401, 403))(self.judges)
        refusals = _refusals(400, 401, 403, 404, 413, 422, 429, 503)
        routes.post(contract.ROUTES["tone"], responses=refusals)(self.idio_tone)
        routes.post(contract.ROUTES["iv"], responses=refusals)(self.iv)
        routes.post(contract.ROUTES["meaning"], responses=refusals)(self.meaning)
        app.include_router(routes)
        return app


def _refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": contract.Refusal} for status in statuses}


def _check_pictures(items: Sequence[IvItem]) -> None:
    for index, item in enumerate(items):
        try:
            if item.image is not None:
                decode_picture(item.image)
        except InputError as error:
            raise HTTPException(422, f"items.{index}.image: {error}") from None


def _refuse_invalid(request: Request, error: Any) -> Response:
    """FastAPI's own handler echoes the input, which may be huge or impossible to encode."""
    problems = [f"{'.'.join(map(str, each['loc'][2:]))[:80] or 'body'}: {each['msg']}" for each in error.errors()[:10]]
    return Response(json.dumps({"detail": "; ".join(problems)}), 422, media_type="application/json")
