"""The ways to get a verdict: from a chat model, or from a judge's own small one."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from idiomgrid.api.judge import Case, Fields, Judge, Verdict
from idiomgrid.errors import InputError, StepError
from idiomgrid.models.endpoint.http import RequestError
from idiomgrid.models.endpoint.messages import as_data
from idiomgrid.models.endpoint.model import Answer, EndpointModel
from idiomgrid.spec.judges import JUDGES, ChatJudge, JudgeSettings, LocalJudge, VllmJudge, hosting

VLLM_ARGUMENTS = (
    # Or a model may pad its JSON until it is cut off. vLLM takes this only with a backend that is named.
    '--structured-outputs-config={"backend": "xgrammar", "disable_any_whitespace": true}',
    # A judge sees no picture, so a vision tower would only take memory.
    "--language-model-only",
)


class JudgeEngine(ABC):
    @abstractmethod
    async def judge(self, *case: str) -> Verdict:
        """Raises UnavailableError if the judge cannot answer now, but may soon."""

    async def aclose(self) -> None:  # noqa: B027
        """Closes its connections."""


class ChatEngine(JudgeEngine):
    def __init__(self, judge: Judge, settings: ChatJudge, model: EndpointModel, check: Callable[[], None]) -> None:
        self._judge, self._settings, self._model, self._check = judge, settings, model, check

    async def judge(self, *case: str) -> Verdict:
        """Fails unless most samples are valid: a vote among the few that were is not the judge that was asked for."""
        judge, samples = self._judge, range(self._settings.samples)
        # There is no system message, which R1 models are not trained for.
        prompt = judge.prompt(self._settings, as_data(judge.quoted(case)))
        replies = await asyncio.gather(*(self._model.ask(prompt, schema=judge.Answer, sample=n) for n in samples))
        raw = replies[0].raw if len(replies) == 1 else json.dumps([reply.raw for reply in replies], ensure_ascii=False)
        answers = [reply.parsed for reply in replies if not reply.error]
        if 2 * len(answers) > len(replies):
            return judge.verdict_type(raw=raw, **judge.vote(answers))
        self._check()
        worst = max(replies, key=lambda reply: (reply.outage, bool(reply.error)))
        return failed(judge, worst, worst.error).model_copy(update={"raw": raw})

    async def aclose(self) -> None:
        await self._model.aclose()


class LocalEngine(JudgeEngine):
    """Cases that arrive while the model is busy make up its next batch."""

    def __init__(self, judge: Judge, settings: LocalJudge, model: Any, thread: ThreadPoolExecutor) -> None:
        self._judge, self._settings, self._model, self._thread = judge, settings, model, thread
        self._waiting = deque[tuple[Case, Future[Fields]]]()

    async def judge(self, *case: str) -> Verdict:
        self._waiting.append((case, result := Future[Fields]()))
        self._thread.submit(self._read_batch)
        return self._judge.verdict_type(**await asyncio.wrap_future(result))

    def _read_batch(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), self._settings.batch_size))]
        batch = {result: case for case, result in taken if result.set_running_or_notify_cancel()}
        if not batch:
            return
        try:
            found = list(self._judge.read(self._model, self._settings, list(batch.values())))
            if len(found) != len(batch):
                raise StepError(f"the {self._judge.name} judge's `read` gave {len(found)} verdicts for {len(batch)}")
        except Exception as error:
            for result in batch:
                result.set_exception(error)
        else:
            for result, fields in zip(batch, found, strict=True):
                result.set_result(fields)


class SharedModel:
    """One copy of a model, with an engine for each of the judges that share it."""

    def __init__(self, judges: Mapping[str, Any]) -> None:
        (role, first), self._server = next(iter(judges.items())), None
        self.engines: dict[str, JudgeEngine] = {}
        if isinstance(first, LocalJudge):
            try:
                model, thread = first.load(), ThreadPoolExecutor(1)
            except InputError as error:
                raise InputError(f"judges.{role}.model: {error}") from None
            self.engines = {role: LocalEngine(JUDGES[role], each, model, thread) for role, each in judges.items()}
            return
        if isinstance(first, VllmJudge):
            from idiomgrid.models.vllm.server import VllmServer

            self._server = VllmServer(first.model, first, VLLM_ARGUMENTS)
        for role, each in judges.items():
            chat = self._server.model(each) if self._server else EndpointModel(each)
            self.engines[role] = ChatEngine(JUDGES[role], each, chat, self.check)

    async def judge(self, role: str, *case: str) -> dict[str, Any]:
        """For a caller in another process, which cannot import a verdict's class."""
        return (await self.engines[role].judge(*case)).model_dump()

    def check(self) -> None:
        if self._server:
            self._server.check()

    def close(self) -> None:
        if self._server:
            self._server.close()


def load_engine(role: str, settings: JudgeSettings) -> JudgeEngine:
    return SharedModel({role: settings}).engines[role]


def same_model(one: JudgeSettings, other: JudgeSettings) -> bool:
    return type(one) is type(other) and hosting(one) == hosting(other)


def sharing_models(judges: Mapping[str, JudgeSettings]) -> list[dict[str, Any]]:
    """The judges, in groups that one copy of a model can serve."""
    groups: dict[str, dict[str, Any]] = {}
    for role, settings in judges.items():
        first = next(name for name, other in judges.items() if same_model(settings, other))
        groups.setdefault(first, {})[role] = settings
    return list(groups.values())


def at_once(settings: JudgeSettings) -> int:
    """How many texts keep one copy of the model busy."""
    if isinstance(settings, LocalJudge):
        return 2 * settings.batch_size  # One batch is read while the next gathers.
    return -(-settings.concurrency // settings.samples)


def failed(judge: Judge, failure: Answer | RequestError, error: str | None) -> Verdict:
    fault = "outage" if failure.outage else "server error" if failure.status == 500 else None
    return judge.verdict_type(raw=failure.raw, error=error, fault=fault)
