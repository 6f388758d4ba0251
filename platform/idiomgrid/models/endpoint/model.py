"""A Model behind an OpenAI-compatible API. Replies are stored as they come, so that none is paid for twice."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar

from pydantic import BaseModel

from idiomgrid.api.model import LogLikelihood, Model, Prompt, PromptLike, Reply
from idiomgrid.data.replies import before_stop
from idiomgrid.errors import StepError
from idiomgrid.models.endpoint.completions import EMPTY, FILTERED, Completion, read_completion
from idiomgrid.models.endpoint.dialect import Dialect
from idiomgrid.models.endpoint.http import Connection, RequestError, api_key, wait_for, work_through
from idiomgrid.models.endpoint.likelihood import Likelihood, Likelihoods
from idiomgrid.models.endpoint.messages import messages_of, plain_text, turns_of
from idiomgrid.spec.base import digest, recipe
from idiomgrid.spec.endpoint import REASONING_TOKENS, Endpoint
from idiomgrid.spec.generative import PromptLayout
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cache import Cache
from idiomgrid.store.files import file_digest
from idiomgrid.store.progress import Progress

T = TypeVar("T", bound=BaseModel)

_TRIES_TO_END = 3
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
    prompt: Prompt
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
        sees_pictures: bool = True,
        layout: PromptLayout | None = None,
        step: str | None = None,
    ) -> None:
        """`key` replaces the one in `api_key_env`. `step` is the key under which progress is shown."""
        self.endpoint, self._store, self._step = endpoint, store, step
        self._max_pixels, self._sees_pictures, self._layout = max_pixels, sees_pictures, layout or PromptLayout()
        self._key = key or api_key(endpoint)
        self.usage = Counter[str]()
        """The requests and tokens that its answers took, whenever they were paid for."""
        self._dialect = Dialect(endpoint.extra_body)
        self._samples = Counter[str]()
        self._file_digest = cache(file_digest)
        # What the replies have shown: that the model reasons, that it does so with no opening tag, or that it does not.
        self._reasons = self._opened = self._plain = False
        self._has_answered = False

    def generate(
        self,
        prompts: Sequence[PromptLike],
        *,
        max_new_tokens: int = 128,
        temperature: float | None = None,
        stop: Sequence[str] = (),
    ) -> list[Reply]:
        answers = self.answers(prompts, max_new_tokens=max_new_tokens, temperature=temperature)
        errors = [answer.error for answer in answers if answer.error and not answer.refused]
        if errors:
            blank = any(answer.error and not (answer.refused or answer.outage or answer.status) for answer in answers)
            raise _missing(errors, len(answers), blank * ", and counts those that are withheld again as refused")
        # Stop strings are not sent, since a server would also look for them in the reasoning.
        texts = [before_stop(answer.text, [stop] if isinstance(stop, str) else stop) for answer in answers]
        return [Reply(t.strip(), a.cut_off and t == a.text, a.error) for t, a in zip(texts, answers, strict=True)]

    def generate_json(
        self,
        prompts: Sequence[PromptLike],
        schema: type[BaseModel],
        *,
        max_new_tokens: int = 128,
        temperature: float | None = None,
    ) -> list[Reply]:
        """For each prompt, JSON that fits the schema, or an empty reply with the cause as its `refusal`."""
        answers = self.answers(prompts, schema=schema, max_new_tokens=max_new_tokens, temperature=temperature)
        return [Reply(refusal=one.error) if one.error else Reply(one.parsed.model_dump_json()) for one in answers]

    def loglikelihood(self, pairs: Sequence[tuple[PromptLike, str]]) -> list[LogLikelihood]:
        shown = [(self._shown(prompt), continuation) for prompt, continuation in pairs]
        keys = [digest([self._said(prompt), continuation]) for prompt, continuation in shown]
        settings = self.endpoint.model_dump(include={"base_url", "model", "revision"}) | {"layout": self._layout}
        with self._stored(settings, Likelihood) as stored:
            found = wait_for(lambda: self._score_all(stored, dict(zip(keys, shown, strict=True))))
        paid = [one for one in found.values() if not one.shared]
        self.usage.update(requests=len(paid), prompt_tokens=sum(one.tokens for one in paid))
        return [LogLikelihood(found[key].total, found[key].per_token) for key in keys]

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
        requests, form = {}, schema and schema.model_json_schema()
        for index, prompt in enumerate(map(self._shown, prompts)):
            # Where the server samples, each repeat of a prompt is a new sample.
            key = digest([self._said(prompt), form])
            sample = 0 if endpoint.is_greedy else self._samples[key]
            self._samples[key] += not endpoint.is_greedy
            requests[index] = f"{key}-{sample}" if sample else key, _Request(endpoint, prompt, schema, sample)
        settings = recipe(endpoint.model_copy(update={"reasoning_tokens": None}))
        settings |= {} if self._layout.chat else {"layout": self._layout}
        with self._stored(settings, Completion, Completion.rank) as stored:
            answers = wait_for(lambda: self._answer_all(stored, dict(requests.values())))
        return [answers[key] for key, _ in requests.values()]

    async def ask(self, prompt: PromptLike, *, schema: type[BaseModel] | None = None, sample: int = 0) -> Answer:
        """One answer, which is not stored. It is for a caller with an event loop, who ends with `aclose`."""
        request, raw = _Request(self.endpoint, self._shown(prompt), schema, sample), ""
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

    def _shown(self, prompt: PromptLike) -> Prompt:
        prompt = Prompt.of(prompt)
        return prompt if self._sees_pictures else prompt.without_pictures()

    def _said(self, prompt: Prompt) -> list[Any]:
        """A picture counts by its content, wherever it lies."""
        return [
            [role, [part if isinstance(part, str) else [self._file_digest(part), self._max_pixels] for part in parts]]
            for role, parts in turns_of(prompt)
        ]

    @contextmanager
    def _stored(self, settings: dict[str, Any], entry_type: type[T], *rank: Any) -> Iterator[Cache[T]]:
        """Another run that asks the same model waits its turn, and then finds these answers."""
        assert self._store, "only `ask` works without a store"
        folder = self._folder(settings)
        with self._store.files.lock(folder):
            yield Cache(self._store.files, folder, entry_type, *rank)

    def _folder(self, settings: dict[str, Any]) -> str:
        return f"answers/{digest(settings)}"

    def laid_out(self, prompt: Prompt) -> dict[str, Any]:
        if self._layout.chat:
            return {"messages": messages_of(turns_of(prompt), self._max_pixels)}
        return {"prompt": plain_text(prompt, self._layout).rstrip(" ")}

    def _likelihoods(self, connection: Connection) -> Likelihoods:
        return Likelihoods(connection, self.endpoint.model, self._layout, self._max_pixels)

    def _within(self, completion: Completion, limit: int) -> tuple[str, bool]:
        return completion.answer(limit)

    def _withheld(self, why: str, every_time: bool) -> Answer:
        """A plain text may simply be at its end."""
        return Answer() if why == EMPTY and not self._layout.chat else Answer(error=why, refused=every_time)

    async def _ask_each(
        self, keys: Sequence[str], total: int, ask: Callable[[str], Awaitable[object]]
    ) -> dict[str, RequestError]:
        """Gives the failures."""
        failures, done = dict[str, RequestError](), set[str]()
        shown = self._store and self._step and Progress(self._store, self._step, total, "answers", total - len(keys))

        async def attempt(key: str) -> str | None:
            done.add(key)
            try:
                await ask(key)
            except RequestError as error:
                failures[key] = error
            if shown:
                shown.advance()
            return str(failures[key]) if key in failures and failures[key].outage else None

        unasked = RequestError(await work_through(keys, attempt, self.endpoint.concurrency), outage=True)
        return failures | {key: unasked for key in keys if key not in done}

    async def _score_all(
        self, stored: Cache[Likelihood], pairs: dict[str, tuple[Prompt, str]]
    ) -> dict[str, Likelihood]:
        found = stored.find(pairs)
        options = defaultdict[Prompt, list[str]](list)
        for key, (prompt, continuation) in pairs.items():
            options[prompt] += [] if key in found else [continuation]

        async def score(key: str) -> None:
            found[key] = await likelihoods.of(*pairs[key], among=options[pairs[key][0]])
            await stored.add({key: found[key]})

        async with aclosing(self._connect()) as connection:
            likelihoods = self._likelihoods(connection)
            failures = await self._ask_each([key for key in pairs if key not in found], len(pairs), score)
        if failures:
            lacking = any(error.status in (404, 405, 501) for error in failures.values())
            advice = lacking * ". Likelihoods need a server such as vLLM's"
            raise _missing(list(map(str, failures.values())), len(pairs), advice)
        return found

    async def _answer_all(self, stored: Cache[Completion], requests: dict[str, _Request]) -> dict[str, Answer]:
        replies, failures = stored.find(requests), dict[str, RequestError]()
        withheld_before = {key for key, reply in replies.items() if reply.refusal}
        for reply in replies.values():
            self._observe(reply)

        def is_missing(key: str) -> bool:
            reply, limit = replies.get(key), requests[key].endpoint.max_tokens
            return not reply or bool(reply.problem(self._opened)) or reply.may_be_curtailed(limit, self._reasons)

        def missing() -> list[str]:
            return [key for key in requests if key not in failures and is_missing(key)]

        async def ask(key: str) -> None:
            reply = replies[key] = (await self._complete(connection, requests[key]))[0].after(replies.get(key))
            if not reply.problem(self._opened):
                self._answer(reply, requests[key])
                await stored.add({key: reply})

        async with aclosing(self._connect()) as connection:
            failures |= await self._ask_each(missing(), len(requests), ask)
            await self._look_for_untagged_reasoning(connection, requests, replies, stored)
            failures |= await self._ask_each(missing(), len(requests), ask)

        blanks = {key: str(replies[key].problem(self._opened)) for key in missing()}
        await stored.add({key: replies[key].model_copy(update={"refusal": why}) for key, why in blanks.items()})
        answers = {key: self._answer(replies[key], requests[key]) for key in requests.keys() - {*failures, *blanks}}
        self._has_answered |= bool(answers)
        for reply in replies.values():
            self.usage.update(reply.usage)
        return (
            answers
            | {key: self._withheld(why, self._has_answered and key in withheld_before) for key, why in blanks.items()}
            | {key: Answer(error=str(one), status=one.status, outage=one.outage) for key, one in failures.items()}
        )

    async def _look_for_untagged_reasoning(
        self,
        connection: Connection,
        requests: dict[str, _Request],
        replies: dict[str, Completion],
        stored: Cache[Completion],
    ) -> None:
        """If every reply was cut off, they may all be reasoning with no opening tag. A reply that ends shows it."""
        cut = [key for key in requests if key in replies and replies[key].cut_off and not replies[key].problem()]
        if not cut or self._reasons or self._plain or any(replies[key].had_room for key in cut):
            return
        with suppress(RequestError):
            for key in cut[:_TRIES_TO_END]:
                if not (self._reasons or self._plain):
                    longer, _ = await self._complete(connection, requests[key], room=True)
                    replies[cut[0]] = replies[cut[0]].after(longer)
            if not self._reasons:
                self._plain = True
                await stored.add({cut[0]: replies[cut[0]].model_copy(update={"had_room": True})})

    async def _complete(self, connection: Connection, request: _Request, room: bool = False) -> tuple[Completion, str]:
        """Only a model that has been seen to reason gets room for it, so the server itself cuts the others' answers."""
        endpoint, room = request.endpoint, room or self._reasons
        body = await asyncio.to_thread(self.laid_out, request.prompt)
        body |= {"model": endpoint.model, "temperature": endpoint.temperature}
        schema = request.schema
        if schema:
            bound = {"name": schema.__name__, "schema": schema.model_json_schema(), "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": bound}
        if endpoint.seed is not None:
            body["seed"] = endpoint.seed + request.sample
        limit = endpoint.max_tokens + room * (endpoint.reasoning_tokens or REASONING_TOKENS)
        try:
            try:
                raw = await self._dialect.send(connection, body | {"max_tokens": limit})
            except RequestError as error:
                if not (room and error.status in (400, 422) and "token" in error.raw):
                    raise
                # The room for reasoning exceeds what the server allows, so its own limit will do.
                raw = await self._dialect.send(connection, body | ({"max_tokens": None} if "prompt" in body else {}))
        except RequestError as error:
            if error.status in (400, 403) and _MODERATED.search(error.raw):
                return Completion(content="", cut_off=False, refusal=FILTERED), error.raw
            raise
        completion = read_completion(raw, room)
        self._observe(completion)
        if completion.cut_off and not room and (self._reasons or not completion.content):
            longer, raw = await self._complete(connection, request, room=True)
            return longer.after(completion), raw
        return completion, raw

    def _observe(self, reply: Completion) -> None:
        if not reply.refusal:
            self._reasons |= reply.reasoned
            self._opened |= reply.lacks_opening_tag
            self._plain |= bool(reply.answer_tokens) and not (reply.reasoned or reply.cut_off)

    def _answer(self, completion: Completion, request: _Request, raw: str = "") -> Answer:
        problem = completion.problem(self._opened)
        if problem:
            raise RequestError(problem)
        parsed = request.schema and completion.parsed(request.schema)
        return Answer(*self._within(completion, request.endpoint.max_tokens), parsed, raw)


def _missing(errors: Sequence[str], total: int, advice: str) -> StepError:
    causes = "; ".join(f"{cause} ({count})" for cause, count in Counter(errors).most_common(4))
    return StepError(
        f"the endpoint gave no answer to {len(errors)} of {total} prompts: {causes}. "
        f"The others are stored, so the next run asks only for these{advice}"
    )
