"""A Model behind an OpenAI-compatible API. Replies are stored as they come, so that none is paid for twice."""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from pydantic import BaseModel

from idiomgrid.data.replies import before_stop
from idiomgrid.errors import StepError
from idiomgrid.models.endpoint.completions import FILTERED, Completion, read_completion
from idiomgrid.models.endpoint.http import Connection, RequestError, api_key, wait_for, work_through
from idiomgrid.models.endpoint.messages import Turn, messages_of, turns_of
from idiomgrid.models.interface import Model, PromptLike, Reply
from idiomgrid.spec.base import digest
from idiomgrid.spec.endpoint import REASONING_TOKENS, Endpoint
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cache import Cache
from idiomgrid.store.files import file_digest
from idiomgrid.store.progress import Progress

_MODERATED = re.compile(r"content.(filter|policy|management)|moderation|invalid_prompt|Content Exists Risk", re.I)


@dataclass(frozen=True)
class Answer:
    """Holds a text or an error, never both."""

    text: str = ""
    cut_off: bool = False
    parsed: Any = None
    """The text as an instance of the schema, if one was given."""
    raw: str = ""
    """From `ask`: all that the server sent."""
    error: str | None = None
    status: int | None = None
    """The HTTP status of the error, if it had one."""
    outage: bool = False
    """The error is the server's, and has nothing to do with this prompt."""
    refused: bool = False
    """The server withheld the answer in an earlier run too, though it answers other prompts."""


@dataclass(frozen=True)
class _Request:
    endpoint: Endpoint
    turns: Sequence[Turn]
    schema: type[BaseModel] | None
    sample: int


class EndpointModel(Model):
    def __init__(
        self,
        endpoint: Endpoint,
        store: Store | None = None,
        *,
        key: str | None = None,
        max_pixels: int | None = None,
        step: str | None = None,
    ) -> None:
        """`key` replaces the one in `api_key_env`. `step` is the key under which progress is shown."""
        self.endpoint, self._store, self._max_pixels, self._step = endpoint, store, max_pixels, step
        self._key = key or api_key(endpoint)
        self._samples = Counter[str]()
        self._file_digest = cache(file_digest)
        # What the replies have shown: that the model reasons, that it does so with no opening tag, or that it does not.
        self._reasons = self._opened = self._plain = False

    def generate(
        self,
        prompts: Sequence[PromptLike],
        *,
        max_new_tokens: int = 128,
        temperature: float | None = None,
        stop: Sequence[str] = (),
    ) -> list[Reply]:
        answers = self.answers(prompts, max_new_tokens=max_new_tokens, temperature=temperature)
        if causes := Counter(answer.error for answer in answers if answer.error and not answer.refused):
            raise StepError(
                f"the endpoint gave no answer to {causes.total()} of {len(answers)} prompts: "
                + "; ".join(f"{cause} ({count})" for cause, count in causes.most_common(4))
                + ". The next run asks only for these, and counts those that the model withholds again as refused"
            )
        # Stop strings are not sent, since a server would also look for them in the reasoning.
        texts = [before_stop(answer.text, stop) for answer in answers]
        return [Reply(t.strip(), a.cut_off and t == a.text, a.error) for t, a in zip(texts, answers, strict=True)]

    def loglikelihood(self, pairs: Sequence[tuple[PromptLike, str]]) -> Sequence[float]:
        raise StepError(f"{self.endpoint.base_url} gives no likelihoods")

    def answers(
        self,
        prompts: Sequence[PromptLike],
        *,
        schema: type[BaseModel] | None = None,
        max_new_tokens: int | None = None,
        temperature: float | None = None,
    ) -> list[Answer]:
        """Like `generate`, but a failure is its own prompt's. With a schema, the answers are JSON that fits it."""
        changes = {"max_tokens": max_new_tokens, "temperature": None if temperature is None else float(temperature)}
        endpoint = self.endpoint.model_copy(update={name: new for name, new in changes.items() if new is not None})
        requests = [self._keyed(endpoint, turns_of(prompt), schema) for prompt in prompts]
        answers = wait_for(lambda: self._answer_all(endpoint, dict(requests)))
        return [answers[key] for key, _ in requests]

    async def ask(self, prompt: PromptLike, *, schema: type[BaseModel] | None = None, sample: int = 0) -> Answer:
        """One answer, which is not stored. It is for a caller with an event loop, who ends with `aclose`."""
        request, raw = _Request(self.endpoint, turns_of(prompt), schema, sample), ""
        try:
            completion, raw = await self._complete(self._connection, request)
            return self._answer(completion, request, raw)
        except RequestError as error:
            return Answer(raw=error.raw or raw, error=str(error), status=error.status, outage=error.outage)

    async def aclose(self) -> None:
        await self._connection.aclose()

    @cached_property
    def _connection(self) -> Connection:
        return self._connect()

    def _connect(self) -> Connection:
        return Connection(self.endpoint.base_url, self._key, self.endpoint)

    def _keyed(self, endpoint: Endpoint, turns: list[Turn], schema: type[BaseModel] | None) -> tuple[str, _Request]:
        """A picture counts by its content. Above temperature 0, each repeat of a prompt is a new sample."""
        said = [
            [role, [part if isinstance(part, str) else [self._file_digest(part), self._max_pixels] for part in parts]]
            for role, parts in turns
        ]
        key = digest([said, schema and schema.model_json_schema()])
        sample = self._samples[key] if endpoint.temperature else 0
        self._samples[key] += bool(endpoint.temperature)
        return f"{key}-{sample}" if sample else key, _Request(endpoint, turns, schema, sample)

    async def _answer_all(self, endpoint: Endpoint, requests: dict[str, _Request]) -> dict[str, Answer]:
        assert self._store, "only `ask` works without a store"
        folder = f"answers/{digest(endpoint.model_copy(update={'max_reasoning_tokens': None}))}"
        stored = Cache(self._store.files, folder, Completion, Completion.rank)
        replies, failures = stored.find(requests), dict[str, Answer]()
        refused_before = {key for key, reply in replies.items() if reply.refusal}
        for reply in replies.values():
            self._observe(reply)

        def missing() -> list[str]:
            blank = {key for key in requests if key not in replies or replies[key].problem(self._opened)}
            return [key for key in requests if key in blank and key not in failures]

        done = len(requests) - len(missing())
        progress = self._step and Progress(self._store, self._step, len(requests), "answers", done)

        async def ask(key: str) -> str | None:
            try:
                reply = replies[key] = (await self._complete(connection, requests[key]))[0]
                if not reply.problem(self._opened):
                    self._answer(reply, requests[key])
                    await stored.add({key: reply})
                    if progress:
                        progress.advance()
            except RequestError as error:
                failures[key] = Answer(error=str(error), outage=error.outage)
                return str(error) if error.outage else None
            return None

        async with aclosing(self._connect()) as connection:
            given_up = await work_through(missing(), ask, endpoint.concurrency)
            # If every reply was cut off, they may all be reasoning with no opening tag. One longer reply shows it.
            cut = [key for key, reply in replies.items() if reply.cut_off and not reply.problem()]
            if cut and not (given_up or self._reasons or self._plain):
                with suppress(RequestError):
                    if not (await self._complete(connection, requests[cut[0]], room=True))[0].reasoned:
                        await stored.add({cut[0]: replies[cut[0]].model_copy(update={"had_room": True})})
            given_up = given_up or await work_through(missing(), ask, endpoint.concurrency)

        if given_up:
            failures |= dict.fromkeys(missing(), Answer(error=given_up, outage=True))
        blanks = {key: replies[key].problem(self._opened) for key in missing()}
        await stored.add({key: replies[key].model_copy(update={"refusal": why}) for key, why in blanks.items()})
        answers = {key: self._answer(replies[key], requests[key]) for key in requests.keys() - {*failures, *blanks}}
        withheld = {k: Answer(error=why, refused=bool(answers) and k in refused_before) for k, why in blanks.items()}
        return answers | withheld | failures

    async def _complete(self, connection: Connection, request: _Request, room: bool = False) -> tuple[Completion, str]:
        """Only a model that has been seen to reason gets room for it, so the server itself cuts the others' answers."""
        endpoint, room = request.endpoint, room or self._reasons
        body: dict[str, Any] = {
            "model": endpoint.model,
            "messages": await asyncio.to_thread(messages_of, request.turns, self._max_pixels),
            "temperature": endpoint.temperature,
        }
        if schema := request.schema:
            bound = {"name": schema.__name__, "schema": schema.model_json_schema(), "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": bound}
        if endpoint.seed is not None:
            body["seed"] = endpoint.seed + request.sample
        limit = endpoint.max_tokens + room * (endpoint.max_reasoning_tokens or REASONING_TOKENS)
        try:
            raw = await self._send(connection, body, limit, room)
        except RequestError as error:
            if error.status in (400, 403) and _MODERATED.search(error.raw):
                return Completion(content="", cut_off=False, refusal=FILTERED), error.raw
            raise
        completion = read_completion(raw, room)
        self._observe(completion)
        if completion.cut_off and self._reasons and not room:
            return await self._complete(connection, request)
        return completion, raw

    async def _send(self, connection: Connection, body: dict[str, Any], limit: int, room: bool) -> str:
        try:
            return await connection.send("/chat/completions", body | {"max_completion_tokens": limit})
        except RequestError as error:
            if not (room and error.status == 400 and "token" in error.raw):
                raise
        # The room for reasoning exceeds what the server allows, so its own limit will do.
        return await connection.send("/chat/completions", body)

    def _observe(self, reply: Completion) -> None:
        if not reply.refusal:
            self._reasons |= reply.reasoned or (reply.cut_off and not reply.content.strip())
            self._opened |= reply.lacks_opening_tag
            self._plain |= not (reply.reasoned or reply.problem()) and (reply.had_room or not reply.cut_off)

    def _answer(self, completion: Completion, request: _Request, raw: str = "") -> Answer:
        if problem := completion.problem(self._opened):
            raise RequestError(problem)
        parsed = request.schema and completion.parsed(request.schema)
        return Answer(*completion.answer(request.endpoint.max_tokens), parsed, raw)
