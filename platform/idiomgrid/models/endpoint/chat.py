"""Requests to OpenAI-compatible chat APIs, and their replies: free text, or JSON that is bound to a schema."""

import base64
import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from PIL import Image
from pydantic import BaseModel, Field, ValidationError

from idiomgrid.data.pictures import open_picture, shrunk
from idiomgrid.errors import InputError
from idiomgrid.models.endpoint.http import RequestError, read_secret
from idiomgrid.spec.endpoint import Endpoint

T = TypeVar("T", bound=BaseModel)

ROUTE = "/chat/completions"


class Message(NamedTuple):
    role: Literal["system", "user", "assistant"]
    parts: Sequence[str | Path]
    """Texts and pictures, in order."""


class Completion(BaseModel):
    content: str
    """With the reasoning, unless the server set that apart."""
    cut_off: bool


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


def request_body(
    endpoint: Endpoint,
    chat: Sequence[Message],
    schema: type[BaseModel] | None = None,
    *,
    sample: int = 0,
    max_pixels: int | None = None,
) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": endpoint.model,
        "messages": [{"role": role, "content": _content(parts, max_pixels)} for role, parts in chat],
        "temperature": endpoint.temperature,
        "max_completion_tokens": endpoint.max_tokens,
    }
    if schema:
        bound = {"name": schema.__name__, "schema": schema.model_json_schema(), "strict": True}
        body["response_format"] = {"type": "json_schema", "json_schema": bound}
    if endpoint.seed is not None:
        body["seed"] = endpoint.seed + sample
    return body


def _content(parts: Sequence[str | Path], max_pixels: int | None) -> str | list[dict[str, Any]]:
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) == len(parts):
        return "\n\n".join(texts)
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": _data_url(part, max_pixels)}}
        for part in parts
    ]


def _data_url(path: Path, max_pixels: int | None) -> str:
    """The pixels that a local model would get. Servers differ on transparency and EXIF, and take few formats."""
    content = path.read_bytes()
    picture, file = shrunk(open_picture(path), max_pixels), Image.open(io.BytesIO(content))
    if picture.size == file.size and file.format == "JPEG" and file.mode == "RGB" and not file.getexif():
        return f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"
    lossless = io.BytesIO()
    picture.save(lossless, "PNG")
    return f"data:image/png;base64,{base64.b64encode(lossless.getvalue()).decode()}"


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Response(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


def read_completion(raw: str) -> Completion:
    try:
        choice = _Response.model_validate_json(raw).choices[0]
    except ValidationError:
        raise RequestError("the reply is not a chat completion", raw) from None
    if choice.finish_reason in ("abort", "error"):
        raise RequestError(f"the server broke off its reply ({choice.finish_reason})", raw)
    return Completion(
        content=choice.message.content or "", cut_off=choice.finish_reason in ("length", "content_filter")
    )


def read_json(completion: Completion, schema: type[T]) -> T:
    if completion.cut_off:
        raise RequestError("the reply was cut off")
    if not completion.content:
        raise RequestError("the reply has no content")
    # The answer is all that follows the reasoning, whose opening tag may be missing. Either may quote the closing tag.
    for start in (0, *(tag.end() for tag in re.finditer("</think>", completion.content))):
        answer = completion.content[start:].strip().removeprefix("```").removeprefix("json").removesuffix("```")
        try:
            return schema.model_validate_json(answer)
        except ValidationError as error:
            problem = error.errors()[0]
    raise RequestError(f"the answer does not fit the schema: {problem['msg']}")


def parse_reply(raw: str, schema: type[T]) -> Reply[T]:
    try:
        return Reply(read_json(read_completion(raw), schema), raw)
    except RequestError as error:
        return Reply(None, raw, str(error))
