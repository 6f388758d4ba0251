"""Verdicts from a chat model behind an OpenAI-compatible API."""

import asyncio
import json
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from pydantic import Field
from sacrebleu import sentence_chrf

from idiomgrid.builtin.explain.records import TONES, Tone
from idiomgrid.builtin.explain.tone import set_f1
from idiomgrid.judges.contract import Strict
from idiomgrid.judges.prompts import chat_prompt
from idiomgrid.judges.verdicts import VERDICTS, Verdict
from idiomgrid.models.endpoint.chat import ROUTE, Message, Reply, api_key, as_data, parse_reply, request_body
from idiomgrid.models.endpoint.http import Connection, RequestError
from idiomgrid.spec.judges import EndpointJudge, Role


class Tones(Strict):
    tones: list[Tone] = Field(max_length=len(TONES))

    def likeness(self, other: "Tones") -> float:
        return set_f1(self.tones, other.tones)


class Reading(Strict):
    literal: str
    meaning: str

    def likeness(self, other: "Reading") -> float:
        pairs = ((self.literal, other.literal), (self.meaning, other.meaning))
        return sum(100.0 if ours == theirs else sentence_chrf(ours, [theirs]).score for ours, theirs in pairs)


class Agreement(Strict):
    same: bool

    def likeness(self, other: "Agreement") -> float:
        return self.same == other.same


ANSWERS: dict[Role, type[Tones | Reading | Agreement]] = {"tone": Tones, "iv": Reading, "meaning": Agreement}


def vote(answers: Sequence[Any]) -> Tones | Reading | Agreement:
    """The answer that is closest to the others; of equals, the first."""
    return max(answers, key=lambda answer: sum(map(answer.likeness, answers)))


class EndpointEngine:
    def __init__(self, role: Role, judge: EndpointJudge, key: str | None = None) -> None:
        self._role = role
        self._judge = judge
        self._connection = Connection(judge.base_url, key or api_key(judge), judge)

    async def judge(self, *case: str) -> Verdict:
        """Fails unless most samples are valid: a vote among the few that were is not the judge that was asked for."""
        shown = {"answer": case[0], "reference": case[1]} if self._role == "meaning" else case[0]
        # There is no system message, which R1 models are not trained for.
        chat = [Message("user", [chat_prompt(self._role, self._judge, as_data(shown))])]
        replies = await asyncio.gather(*(self._ask(chat, sample) for sample in range(self._judge.samples)))
        raw = replies[0].raw if len(replies) == 1 else json.dumps([reply.raw for reply in replies], ensure_ascii=False)
        answers = [reply.answer for reply in replies if reply.answer is not None]
        if 2 * len(answers) <= len(replies):
            return VERDICTS[self._role](raw=raw, error=next(reply.error for reply in replies if reply.error))
        chosen = vote(answers)
        if isinstance(chosen, Tones):
            chosen = Tones(tones=[tone for tone in TONES if tone in chosen.tones])
        share = {"score": fmean(answer.same for answer in answers)} if isinstance(chosen, Agreement) else {}
        return VERDICTS[self._role](raw=raw, **chosen.model_dump(), **share)

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _ask(self, chat: list[Message], sample: int) -> Reply[Any]:
        schema = ANSWERS[self._role]
        try:
            raw = await self._connection.send(ROUTE, request_body(self._judge, chat, schema, sample=sample))
        except RequestError as error:
            return Reply(None, error.raw, str(error))
        return parse_reply(raw, schema)
