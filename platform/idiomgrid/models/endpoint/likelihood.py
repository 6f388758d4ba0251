"""Likelihoods from a server that tokenises and gives its prompts' log-probabilities, as vLLM's does."""

import json
import math
from dataclasses import replace
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from idiomgrid.data.replies import closing
from idiomgrid.models.endpoint.http import Connection, RequestError
from idiomgrid.models.endpoint.messages import PICTURES_NEED_CHAT, messages_of, plain_text, turns_of
from idiomgrid.models.interface import Prompt
from idiomgrid.models.prefix_tree import common_prefix
from idiomgrid.spec.generative import Layout

_OTHER_TEXT = "\ue002"
_ASKED = [{"role": "user", "content": "?"}]
_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
_CONTINUING = {"continue_final_message": True, "add_generation_prompt": False, **_NO_THINKING}


class Likelihood(BaseModel):
    total: float
    per_token: float
    tokens: int = 0


class Likelihoods:
    """The server scores token ids, so that a continuation's tokens are those that transformers would score."""

    def __init__(self, connection: Connection, model: str, layout: Layout, max_pixels: int | None) -> None:
        self._connection, self._model, self._layout, self._max_pixels = connection, model, layout, max_pixels
        self._known: dict[str, Any] = {}

    async def of(self, prompt: Prompt, continuation: str) -> Likelihood:
        words = replace(prompt, parts=tuple(prompt.texts))
        ids, added = await self.prompt_ids(words), await self.continuation_ids(words, continuation)
        texts = "".join(words.texts[-1:]), _OTHER_TEXT
        last, other = [await self.prompt_ids(replace(words, parts=(one,))) for one in texts]
        own = len(last) - common_prefix(last, other)
        asked = {"max_tokens": 1, "temperature": 0, "prompt_logprobs": 0, "return_token_ids": True}
        if prompt.pictures:
            reply = await self._post("/chat/completions", **self.with_pictures(prompt, continuation), **asked)
        else:
            reply = await self._post("/completions", prompt=ids + added, **asked)
        try:
            reply = reply if prompt.pictures else reply["choices"][0]
            read = list(zip(reply["prompt_token_ids"], reply["prompt_logprobs"], strict=True))[1:]
            values = [float(found[str(token)]["logprob"]) for token, found in read[-own - len(added) :]]
        except (KeyError, IndexError, TypeError, ValueError):
            raise RequestError("the reply has no log-probabilities of the prompt") from None
        if not added or not all(map(math.isfinite, values)):
            raise RequestError("the continuation has no tokens, or no finite likelihood")
        if reply["prompt_token_ids"][-len(added) - 1 :] != ids[-1:] + added:
            raise RequestError("the server lays out a prompt with pictures otherwise than one without")
        return Likelihood(total=sum(values[-len(added) :]), per_token=fmean(values), tokens=len(read) + 1)

    async def prompt_ids(self, prompt: Prompt) -> list[int]:
        if not await self._has_template():
            return await self._ids(prompt=plain_text(prompt, self._layout).rstrip(" "))
        texts = prompt.texts if self._layout.continues_prompt else map(str.strip, prompt.texts)
        messages = messages_of(turns_of(replace(prompt, parts=("\n".join(texts),))), None)
        ids, opening = await self._ids(messages=messages, **_NO_THINKING), await self._opening()
        if not closing(opening):
            return ids
        # The closing may join the template's last token, so the end of the prompt is spelt anew.
        opened, closed = [await self._spelt(text) for text in (opening, opening + closing(opening))]
        same = common_prefix(opened, closed)
        return ids[: len(ids) - len(opened) + same] + closed[same:]

    async def continuation_ids(self, prompt: Prompt, continuation: str) -> list[int]:
        if await self._has_template():
            # Some templates put a space between the opening of the model's turn and its text.
            begun = await self._ids(messages=[*_ASKED, {"role": "assistant", "content": "?"}], **_CONTINUING)
            opening, answered = await self._opening(), (await self._text(begun)).removesuffix("?")
            gap = answered.removeprefix(opening) if answered.startswith(opening) else ""
            text, more = opening + closing(opening), gap + continuation.strip()
        else:
            # Tokenisers join a space to the word after it, so a prompt's last spaces are read with the continuation.
            whole = plain_text(prompt, self._layout)
            text = whole.rstrip(" ")
            more = whole[len(text) :] + (continuation if self._layout.continues_prompt else continuation.strip())
        # SentencePiece spells the start of a text differently. Where a token would span the join, a new line is taken.
        for before in (text, "\n"):
            first, both = await self._spelt(before), await self._spelt(before + more)
            if both[: len(first)] == first:
                return both[len(first) :]
        return await self._spelt(more)

    def with_pictures(self, prompt: Prompt, continuation: str) -> dict[str, Any]:
        """Only the chat route takes pictures."""
        if not self._layout.chat:
            raise RequestError(PICTURES_NEED_CHAT)
        turns = [*turns_of(prompt), ("assistant", [continuation])]
        return {"messages": messages_of(turns, self._max_pixels), **_CONTINUING}

    async def _has_template(self) -> bool:
        try:
            return self._layout.chat and bool(await self._opening())
        except RequestError as error:
            if error.status != 400 or "chat template" not in error.raw:
                raise
            self._layout = self._layout.model_copy(update={"chat": False})
            return False

    async def _opening(self) -> str:
        """A short chat, up to the model's turn."""
        return await self._text(await self._ids(messages=_ASKED, **_NO_THINKING))

    async def _spelt(self, text: str) -> list[int]:
        return await self._ids(prompt=text, add_special_tokens=False)

    async def _ids(self, **request: Any) -> list[int]:
        return list(await self._once("/tokenize", "tokens", request))

    async def _text(self, ids: list[int]) -> str:
        return str(await self._once("/detokenize", "prompt", {"tokens": ids}))

    async def _once(self, route: str, field: str, request: dict[str, Any]) -> Any:
        if (key := json.dumps(request)) not in self._known:
            if (found := (await self._post(self._connection.root + route, **request)).get(field)) is None:
                raise RequestError(f"the reply from {route} has no {field}")
            self._known[key] = found
        return self._known[key]

    async def _post(self, route: str, **request: Any) -> dict[str, Any]:
        raw = await self._connection.send(route, {"model": self._model, **request})
        try:
            return dict(json.loads(raw))
        except (TypeError, ValueError):
            raise RequestError(f"the reply from {route} is no JSON object", raw) from None
