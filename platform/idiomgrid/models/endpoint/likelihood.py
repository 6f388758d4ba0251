"""Likelihoods from a server that tokenises and gives its prompts' log-probabilities, as vLLM's does."""

import asyncio
import json
import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from idiomgrid.api.model import Prompt
from idiomgrid.models.chat import TurnOpening
from idiomgrid.models.endpoint.http import Connection, RequestError
from idiomgrid.models.endpoint.messages import PICTURES_NEED_CHAT, messages_of, plain_text, turns_of
from idiomgrid.models.prefix_tree import common_prefix
from idiomgrid.spec.generative import PromptLayout

_MOST_NEXT_TOKENS = 128
"""vLLM's limit on `logprob_token_ids`."""
_OTHER_TEXT = "\ue002"
_ASKED = [{"role": "user", "content": "?"}]
_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
_CONTINUING = {"continue_final_message": True, "add_generation_prompt": False, **_NO_THINKING}


class Likelihood(BaseModel):
    total: float
    per_token: float
    tokens: int = 0
    shared: bool = False
    """It came with the reply to another continuation's request."""


class Likelihoods:
    """The server scores token ids, so that a continuation's tokens are those that transformers would score."""

    def __init__(self, connection: Connection, model: str, layout: PromptLayout, max_pixels: int | None) -> None:
        self._connection, self._model, self._layout, self._max_pixels = connection, model, layout, max_pixels
        self._known: dict[str, Any] = {}
        self._together: dict[Prompt, asyncio.Task[dict[str, Likelihood]]] = {}
        self._scores_next_tokens = True

    async def of(self, prompt: Prompt, continuation: str, among: Sequence[str] = ()) -> Likelihood:
        """`among` are all the prompt's continuations. If only their last tokens differ, one request serves all."""
        if 1 < len(among) <= _MOST_NEXT_TOKENS:
            if prompt not in self._together:
                self._together[prompt] = asyncio.create_task(self._of_last_tokens(prompt, among))
            found = await self._together[prompt]
            if found:
                return found[continuation]
        return await self._of_one(prompt, continuation)

    async def _of_last_tokens(self, prompt: Prompt, continuations: Sequence[str]) -> dict[str, Likelihood]:
        """For such as "Answer: A" and "Answer: B". Empty for others, or if the server cannot score next tokens."""
        joined = [await self.joined_ids(prompt, continuation) for continuation in continuations]
        stem = joined[0][1][:-1]
        is_alike = all(added and added[:-1] == stem and not changed for changed, added in joined)
        if not (is_alike and self._scores_next_tokens):
            return {}
        tokens, own = [added[-1] for _, added in joined], await self._own_tokens(prompt) + len(stem)
        ids = await self.prompt_ids(prompt.without_pictures()) + stem
        begun = _common_start(continuations).strip() or None
        request = self.with_pictures(prompt, begun) if prompt.all_pictures else {"prompt": ids}
        request |= {"logprobs": 1 if "prompt" in request else True, "return_tokens_as_token_ids": True}
        try:
            reply = await self._read(request | {"logprob_token_ids": sorted(set(tokens))})
            offered = _next_tokens(reply)
        except RequestError as error:
            if error.status not in (400, 422):
                raise
            reply, offered = {}, {}
        if not offered.keys() >= set(tokens):
            self._scores_next_tokens = False
            return {}
        read, values = _prompt_values(reply)
        if read[len(read) - own :] != ids[len(ids) - own :]:
            # The stem cannot be spelt alone, or the server lays out a prompt with pictures in its own way.
            self._scores_next_tokens = False
            return {}
        before = sum(values[len(values) - len(stem) :])
        found: dict[str, Likelihood] = {}
        for continuation, token in zip(continuations, tokens, strict=True):
            mean = fmean([*values[max(0, len(values) - own) :], offered[token]])
            found[continuation] = Likelihood(
                total=before + offered[token], per_token=mean, tokens=len(read), shared=bool(found)
            )
        return found

    async def _own_tokens(self, prompt: Prompt) -> int:
        """How many of the prompt's tokens come after its shots and pictures."""
        texts = "".join(prompt.texts[-1:]), _OTHER_TEXT
        last, other = [await self.prompt_ids(replace(prompt.without_pictures(), parts=(one,))) for one in texts]
        return len(last) - common_prefix(last, other)

    async def _of_one(self, prompt: Prompt, continuation: str) -> Likelihood:
        ids, (changed, added) = (
            await self.prompt_ids(prompt.without_pictures()),
            await self.joined_ids(prompt, continuation),
        )
        if not added:
            raise RequestError("the continuation has no tokens")
        own = max(0, await self._own_tokens(prompt) - changed)
        whole = ids[: len(ids) - changed] + added
        request = self.with_pictures(prompt, continuation) if prompt.all_pictures else {"prompt": whole}
        read, values = _prompt_values(await self._read(request))
        if read[-len(added) - 1 :] != whole[-len(added) - 1 :]:
            raise RequestError("the server lays out a prompt with pictures otherwise than one without")
        # Where a token spans the join, the likelihood is that of the whole text less that of the prompt.
        replaced = sum(_prompt_values(await self._read({"prompt": ids}))[1][-changed:]) if changed else 0
        total = sum(values[-len(added) :]) - replaced
        return Likelihood(total=total, per_token=fmean(values[-own - len(added) :]), tokens=len(read))

    async def _read(self, request: dict[str, Any]) -> dict[str, Any]:
        """Has the server read a text, and give its tokens with their log-probabilities."""
        asked = {"max_tokens": 1, "temperature": 0, "prompt_logprobs": 0, "return_token_ids": True}
        return await self._post("/completions" if "prompt" in request else "/chat/completions", **request, **asked)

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
            whole = plain_text(prompt.without_pictures(), self._layout)
            text = whole.rstrip(" ")
            more = whole[len(text) :] + (continuation if self._layout.continues_prompt else continuation.strip())
            first, both = await self._spelt(text), await self._spelt(text + more)
            kept = common_prefix(first, both)
            if self._layout.continues_prompt and not prompt.pictures and kept:
                return len(first) - kept, both[kept:]
        # SentencePiece spells the start of a text differently. Where a token would span the join, a new line is taken.
        for before in (text, "\n"):
            first, both = await self._spelt(before), await self._spelt(before + more)
            if both[: len(first)] == first:
                return 0, both[len(first) :]
        return 0, await self._spelt(more)

    def with_pictures(self, prompt: Prompt, continuation: str | None) -> dict[str, Any]:
        """Only the chat route takes pictures. Without a continuation, the request ends where an answer begins."""
        if not self._layout.chat:
            raise RequestError(PICTURES_NEED_CHAT)
        if continuation is None:
            return {"messages": messages_of(turns_of(prompt), self._max_pixels), **_NO_THINKING}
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
        key = json.dumps(request)
        if key not in self._known:
            reply = await self._post(self._connection.root + route, **request)
            found = reply.get(field)
            if found is None:
                raise RequestError(f"the reply from {route} has no {field}")
            self._known[key] = found
        return self._known[key]

    async def _post(self, route: str, **request: Any) -> dict[str, Any]:
        raw = await self._connection.send(route, {"model": self._model, **request})
        try:
            return dict(json.loads(raw))
        except (TypeError, ValueError):
            raise RequestError(f"the reply from {route} is no JSON object", raw) from None


def _common_start(texts: Sequence[str]) -> str:
    first, last = (list(map(ord, text)) for text in (min(texts), max(texts)))
    return min(texts)[: common_prefix(first, last)]


def _prompt_values(reply: dict[str, Any]) -> tuple[list[int], list[float]]:
    """The tokens that the server read, and the log-probability of each but the first."""
    try:
        # The chat route has them at the top of its reply, and the other in its choice.
        part = reply if "prompt_logprobs" in reply else reply["choices"][0]
        read = list(zip(part["prompt_token_ids"], part["prompt_logprobs"], strict=True))
        values = [float(found[str(token)]["logprob"]) for token, found in read[1:]]
    except (KeyError, IndexError, TypeError, ValueError):
        raise RequestError("the reply has no log-probabilities of the prompt") from None
    if not all(map(math.isfinite, values)):
        raise RequestError("the model gave no finite likelihood")
    return part["prompt_token_ids"], values


def _next_tokens(reply: dict[str, Any]) -> dict[int, float]:
    """The log-probabilities of the tokens that could come next, by id. Empty if the reply has none."""
    try:
        given = reply["choices"][0]["logprobs"]
        if "content" in given:
            named = {one["token"]: one["logprob"] for one in given["content"][0]["top_logprobs"]}
        else:
            named = given["top_logprobs"][0]
        return {int(name.removeprefix("token_id:")): float(value) for name, value in named.items()}
    except (KeyError, IndexError, TypeError, ValueError):
        return {}
