"""Likelihoods from a server that tokenises and gives its prompts' log-probabilities, as vLLM's does."""

import json
import math
from dataclasses import replace
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from idiomgrid.models.chat import TurnOpening
from idiomgrid.models.endpoint.http import Connection, RequestError
from idiomgrid.models.endpoint.messages import PICTURES_NEED_CHAT, messages_of, plain_text, turns_of
from idiomgrid.models.interface import Prompt
from idiomgrid.models.prefix_tree import common_prefix
from idiomgrid.spec.generative import PromptLayout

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

    def __init__(self, connection: Connection, model: str, layout: PromptLayout, max_pixels: int | None) -> None:
        self._connection, self._model, self._layout, self._max_pixels = connection, model, layout, max_pixels
        self._known: dict[str, Any] = {}

    async def of(self, prompt: Prompt, continuation: str) -> Likelihood:
        words = replace(prompt, parts=tuple(prompt.texts))
        ids, (changed, added) = await self.prompt_ids(words), await self.joined_ids(prompt, continuation)
        if not added:
            raise RequestError("the continuation has no tokens")
        texts = "".join(words.texts[-1:]), _OTHER_TEXT
        last, other = [await self.prompt_ids(replace(words, parts=(one,))) for one in texts]
        own = max(0, len(last) - common_prefix(last, other) - changed)
        whole = ids[: len(ids) - changed] + added
        request = self.with_pictures(prompt, continuation) if prompt.pictures else {"prompt": whole}
        read, values = await self._scored(request)
        if read[-len(added) - 1 :] != whole[-len(added) - 1 :]:
            raise RequestError("the server lays out a prompt with pictures otherwise than one without")
        # Where a token spans the join, the likelihood is that of the whole text less that of the prompt.
        replaced = sum((await self._scored({"prompt": ids}))[1][-changed:]) if changed else 0
        total = sum(values[-len(added) :]) - replaced
        return Likelihood(total=total, per_token=fmean(values[-own - len(added) :]), tokens=len(read))

    async def _scored(self, request: dict[str, Any]) -> tuple[list[int], list[float]]:
        """The tokens that the server read, and the log-probability of each but the first."""
        asked = {"max_tokens": 1, "temperature": 0, "prompt_logprobs": 0, "return_token_ids": True}
        reply = await self._post("/completions" if "prompt" in request else "/chat/completions", **request, **asked)
        try:
            reply = reply["choices"][0] if "prompt" in request else reply
            read = list(zip(reply["prompt_token_ids"], reply["prompt_logprobs"], strict=True))
            values = [float(found[str(token)]["logprob"]) for token, found in read[1:]]
        except (KeyError, IndexError, TypeError, ValueError):
            raise RequestError("the reply has no log-probabilities of the prompt") from None
        if not all(map(math.isfinite, values)):
            raise RequestError("the model gave no finite likelihood")
        return reply["prompt_token_ids"], values

    async def prompt_ids(self, prompt: Prompt) -> list[int]:
        if not await self._has_template():
            return await self._ids(prompt=plain_text(prompt, self._layout).rstrip(" "))
        texts = prompt.texts if self._layout.continues_prompt else map(str.strip, prompt.texts)
        messages = messages_of(turns_of(replace(prompt, parts=("\n".join(texts),))), None)
        ids, opening = await self._ids(messages=messages, **_NO_THINKING), await self._opening()
        to_answer = (await self._turn_opening()).to_answer
        if not to_answer:
            return ids
        # That markup may join the template's last token, so the end of the prompt is spelt anew.
        opened, closed = [await self._spelt(text) for text in (opening, opening + to_answer)]
        same = common_prefix(opened, closed)
        return ids[: len(ids) - len(opened) + same] + closed[same:]

    async def joined_ids(self, prompt: Prompt, continuation: str) -> tuple[int, list[int]]:
        """How many of the prompt's last tokens the continuation changes, and the tokens from there on."""
        if await self._has_template():
            turn = await self._turn_opening()
            text, more = await self._opening() + turn.to_answer, turn.gap + continuation.strip()
        else:
            # Tokenisers join a space to the word after it, so a prompt's last spaces are read with the continuation.
            whole = plain_text(replace(prompt, parts=tuple(prompt.texts)), self._layout)
            text = whole.rstrip(" ")
            more = whole[len(text) :] + (continuation if self._layout.continues_prompt else continuation.strip())
            first, both = await self._spelt(text), await self._spelt(text + more)
            if self._layout.continues_prompt and not prompt.pictures and (kept := common_prefix(first, both)):
                return len(first) - kept, both[kept:]
        # SentencePiece spells the start of a text differently. Where a token would span the join, a new line is taken.
        for before in (text, "\n"):
            first, both = await self._spelt(before), await self._spelt(before + more)
            if both[: len(first)] == first:
                return 0, both[len(first) :]
        return 0, await self._spelt(more)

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

    async def _turn_opening(self) -> TurnOpening:
        begun = await self._ids(messages=[*_ASKED, {"role": "assistant", "content": "?"}], **_CONTINUING)
        return TurnOpening.between(await self._opening(), (await self._text(begun)).removesuffix("?"))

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
