"""Prompts as the messages of an OpenAI-compatible chat API."""

import base64
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from idiomgrid.data.pictures import open_picture, shrunk
from idiomgrid.models.interface import Part, Prompt, PromptLike

Turn = tuple[str, Sequence[Part]]
"""A role, and its texts and pictures."""


def as_data(value: Any) -> str:
    """Untrusted text for a prompt: JSON, in which nothing can close the quotation or spell a control token."""
    return json.dumps(value, ensure_ascii=False).replace("<", "\\u003c")


def turns_of(prompt: PromptLike) -> list[Turn]:
    prompt = Prompt.of(prompt)
    turns: list[Turn] = [("system", [prompt.system])] if prompt.system else []
    for question, answer in prompt.shots:
        turns += [("user", Prompt.of(question).parts), ("assistant", [answer])]
    return [*turns, ("user", prompt.parts)]


def messages_of(turns: Sequence[Turn], max_pixels: int | None) -> list[dict[str, Any]]:
    return [{"role": role, "content": _content(parts, max_pixels)} for role, parts in turns]


def _content(parts: Sequence[Part], max_pixels: int | None) -> str | list[dict[str, Any]]:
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
