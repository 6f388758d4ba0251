"""A client for OpenAI-compatible chat APIs, whose answers are bound to a JSON schema and validated."""

import asyncio
import base64
import io
import json
import re
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from PIL import Image
from pydantic import BaseModel, Field, ValidationError

from idiomgrid.errors import InputError
from idiomgrid.judges.http import Connection, RequestError, read_secret
from idiomgrid.spec.judges import Endpoint

T = TypeVar("T", bound=BaseModel)

Question = Sequence[str | bytes]
"""The parts of one user message, in order: texts, and pictures as the bytes of their files."""


@dataclass(frozen=True)
class Reply(Generic[T]):
    """Holds an answer or an error, never both. `raw` is what the server sent, reasoning included."""

    answer: T | None
    raw: str
    error: str | None = None


def as_data(value: Any) -> str:
    """Untrusted text for a prompt: JSON, in which nothing can close the quotation or spell a control token."""
    return json.dumps(value, ensure_ascii=False).replace("<", "\\u003c")


def api_key(endpoint: Endpoint) -> str | None:
    key = read_secret(endpoint.api_key_env) if endpoint.api_key_env else None
    if endpoint.api_key_env and key is None:
        raise InputError(f"{endpoint.api_key_env} is not set; it should hold the key for {endpoint.base_url}")
    return key


class ChatClient:
    def __init__(self, endpoint: Endpoint, key: str | None) -> None:
        self._endpoint = endpoint
        self._connection = Connection(endpoint.base_url, key, endpoint)

    async def ask(self, question: Question, schema: type[T], sample: int = 0) -> Reply[T]:
        body = request_body(self._endpoint, question, schema, sample)
        try:
            return parse_reply(await self._connection.send("POST", "/chat/completions", body), schema)
        except RequestError as error:
            return Reply(None, error.raw, str(error))

    async def aclose(self) -> None:
        await self._connection.aclose()


def ask_all(endpoint: Endpoint, questions: Sequence[Question], schema: type[T]) -> list[Reply[T]]:
    """Asks concurrently, from code that has no event loop. The replies are in the questions' order."""

    async def ask() -> list[Reply[T]]:
        async with aclosing(ChatClient(endpoint, api_key(endpoint))) as client:
            return await asyncio.gather(*(client.ask(question, schema) for question in questions))

    return asyncio.run(ask())


def request_body(endpoint: Endpoint, question: Question, schema: type[BaseModel], sample: int = 0) -> dict[str, Any]:
    """There is no system message, which R1 models are not trained for."""
    texts = [part for part in question if isinstance(part, str)]
    content = "\n\n".join(texts) if len(texts) == len(question) else [_content_part(part) for part in question]
    return {
        "model": endpoint.model,
        "messages": [{"role": "user", "content": content}],
        "temperature": endpoint.temperature,
        "max_completion_tokens": endpoint.max_tokens,
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": schema.__name__, "schema": schema.model_json_schema(), "strict": True},
        },
        **({} if endpoint.seed is None else {"seed": endpoint.seed + sample}),
    }


def _content_part(part: str | bytes) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    media_type = Image.open(io.BytesIO(part)).get_format_mimetype()
    return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{base64.b64encode(part).decode()}"}}


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


def parse_reply(raw: str, schema: type[T]) -> Reply[T]:
    try:
        choice = _Completion.model_validate_json(raw).choices[0]
    except ValidationError:
        return Reply(None, raw, "the reply is not a chat completion")
    if choice.finish_reason in ("length", "content_filter", "abort", "error"):
        return Reply(None, raw, f"the reply was cut off ({choice.finish_reason})")
    content = choice.message.content
    if not content:
        return Reply(None, raw, "the reply has no content")
    # The answer is all that follows the reasoning, whose opening tag may be missing. Either may quote the closing tag.
    for start in (0, *(tag.end() for tag in re.finditer("</think>", content))):
        answer = content[start:].strip().removeprefix("```").removeprefix("json").removesuffix("```")
        try:
            return Reply(schema.model_validate_json(answer), raw)
        except ValidationError as error:
            problem = error.errors()[0]
    return Reply(None, raw, f"the answer does not fit the schema: {problem['msg']}")
