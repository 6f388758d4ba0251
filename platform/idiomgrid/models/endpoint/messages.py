"""Prompts as the messages of an OpenAI-compatible chat API."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from idiomgrid.api.model import Part, Prompt, PromptLike
from idiomgrid.data.pictures import open_picture, shrunk
from idiomgrid.errors import StepError
from idiomgrid.spec.generative import PromptLayout

PICTURES_NEED_CHAT = "an endpoint takes pictures only through its chat template, so `chat` must be true"
Turn = tuple[str, Sequence[Part]]
"""A role, and its texts and pictures."""


as_data = Prompt.quoted


def turns_of(prompt: PromptLike) -> list[Turn]:
    prompt = Prompt.of(prompt)
    if prompt.opening:
        raise StepError("a model behind a server cannot be given the opening of its answer")
    turns: list[Turn] = [("system", [prompt.system])] if prompt.system else []
    for question, answer in prompt.shots:
        turns += [("user", Prompt.of(question).parts), ("assistant", [answer])]
    return [*turns, ("user", prompt.parts)]


def messages_of(turns: Sequence[Turn], max_pixels: int | None) -> list[dict[str, Any]]:
    """An earlier answer loses the space that would join it to a plain prompt."""
    return [
        {"role": role, "content": str(parts[0]).strip() if role == "assistant" else _content(parts, max_pixels)}
        for role, parts in turns
    ]


def plain_text(prompt: Prompt, layout: PromptLayout) -> str:
    """The prompt without a chat template, as a local model reads it."""
    if prompt.all_pictures:
        raise StepError(PICTURES_NEED_CHAT)
    turns = [("\n".join(Prompt.of(asked).texts), answer) for asked, answer in (*prompt.shots, (prompt, ""))]
    texts = [one + other if layout.continues_prompt else f"{one.strip()}\n{other.strip()}" for one, other in turns]
    return "\n\n".join(filter(None, [(prompt.system or "").strip(), *texts]))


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
