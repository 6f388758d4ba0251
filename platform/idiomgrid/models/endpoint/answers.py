"""Asks a model behind an OpenAI-compatible endpoint. Answers are stored as they come, so no call is paid twice."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import BaseModel

from idiomgrid.errors import StepError
from idiomgrid.models.endpoint.chat import ROUTE, Completion, Message, api_key, read_completion, read_json, request_body
from idiomgrid.models.endpoint.http import Connection, RequestError, wait_for, work_through
from idiomgrid.spec.base import digest
from idiomgrid.spec.endpoint import Endpoint
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cache import Cache
from idiomgrid.store.files import file_digest
from idiomgrid.store.progress import Progress

__all__ = ["Answer", "Message", "answer_chats", "require_answers"]


@dataclass(frozen=True)
class Answer:
    text: str = ""
    """Less the model's reasoning."""
    cut_off: bool = False
    error: str | None = None
    """Why there is no answer. The next run asks again."""
    parsed: Any = None
    """The answer as an instance of the schema, if one was given."""


def answer_chats(
    endpoint: Endpoint,
    store: Store,
    chats: Sequence[Sequence[Message]],
    *,
    schema: type[BaseModel] | None = None,
    max_pixels: int | None = None,
    step: str | None = None,
) -> list[Answer]:
    """An answer for each chat, in order. `step` is the key under which progress is shown."""
    keys = _keys(chats, schema, max_pixels)
    stored = Cache(store.files, f"answers/{digest(endpoint)}", Completion)
    answers = {key: _answer(completion, schema) for key, completion in stored.find(keys).items()}
    waiting = {key: chat for key, chat in zip(keys, chats, strict=True) if key not in answers}
    progress = step and Progress(store, step, len(answers) + len(waiting), "answers", done=len(answers))

    async def ask(connection: Connection, key: str) -> str | None:
        try:
            body = await asyncio.to_thread(request_body, endpoint, waiting[key], schema, max_pixels=max_pixels)
            completion = read_completion(await connection.send(ROUTE, body))
            answers[key] = _answer(completion, schema)
            await stored.add({key: completion})
        except RequestError as error:
            answers[key] = Answer(error=str(error))
        if progress:
            progress.advance()
        return answers[key].error

    async def ask_all() -> str:
        async with aclosing(Connection(endpoint.base_url, api_key(endpoint), endpoint)) as connection:
            return await work_through(waiting, lambda key: ask(connection, key), endpoint.concurrency)

    unasked = Answer(error=wait_for(ask_all)) if waiting else Answer()
    return [answers.get(key, unasked) for key in keys]


def require_answers(answers: Sequence[Answer]) -> None:
    """For callers that would otherwise score a missing answer as a wrong one."""
    if errors := [answer.error for answer in answers if answer.error]:
        raise StepError(
            f"the endpoint gave no answer to {len(errors)} of {len(answers)} requests; the first: {errors[0]}. "
            "The answers so far are kept, and the next run asks only for the rest"
        )


def _keys(chats: Sequence[Sequence[Message]], schema: type[BaseModel] | None, max_pixels: int | None) -> list[str]:
    """A picture counts by its content, wherever it lies."""
    content, form = cache(file_digest), schema and schema.model_json_schema()

    def key(chat: Sequence[Message]) -> str:
        said = [[role, [p if isinstance(p, str) else [content(p), max_pixels] for p in parts]] for role, parts in chat]
        return digest([said, form])

    return list(map(key, chats))


def _answer(completion: Completion, schema: type[BaseModel] | None) -> Answer:
    text = completion.content.rpartition("</think>")[2].strip()
    still_reasoning = text.startswith("<think>")
    return Answer("" if still_reasoning else text, completion.cut_off, parsed=schema and read_json(completion, schema))
