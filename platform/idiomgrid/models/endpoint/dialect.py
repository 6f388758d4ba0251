"""Providers differ in the fields that they take. A refused field is replaced once, for all later requests."""

import json
import logging
import re
from typing import Any

from idiomgrid.models.endpoint.http import Connection, RequestError

logger = logging.getLogger(__name__)

_UNKNOWN = re.compile(
    r"unsupported|not support|unknown (name|field|param)|unrecogni[sz]ed|extra_forbidden|not permitted|unavailable"
    r"|deprecated",
    re.I,
)
_RENAMED = {"max_tokens": "max_completion_tokens", "seed": "random_seed"}
"""We begin with `max_tokens`, since servers that do not know its successor ignore that without a word."""


class Dialect:
    def __init__(self, extra_body: dict[str, Any] | None) -> None:
        self._extra, self._refused = extra_body or {}, set[str]()

    async def send(self, connection: Connection, body: dict[str, Any]) -> str:
        route = "/completions" if "prompt" in body else "/chat/completions"
        while True:
            sent = self._spoken(body)
            try:
                return await connection.send(route, sent)
            except RequestError as error:
                if error.status not in (400, 422) or not _UNKNOWN.search(error.raw):
                    raise
                named = [
                    name for name in sent if name not in ("model", "messages", "prompt") and _names(error.raw, name)
                ]
                self._learn(named, sent)
                if self._spoken(body) != sent:
                    continue
                if not named:
                    raise
                advice = f"{error}. Change {named[0]}, or leave it out with `extra_body: {{{named[0]}: null}}`"
                raise RequestError(advice, error.raw, error.status, outage=True) from None

    def _learn(self, named: list[str], sent: dict[str, Any]) -> None:
        for name in set(named) - self._extra.keys():
            if name == "random_seed" and name not in self._refused:
                logger.warning("%s takes no seed, so only the store can repeat its samples", sent["model"])
            self._refused.add(sent[name]["type"] if name == "response_format" else name)

    def _spoken(self, body: dict[str, Any]) -> dict[str, Any]:
        body, refused = dict(body), self._refused
        for name, other in _RENAMED.items():
            if name in body and name in refused:
                body[other] = body.pop(name)
        if "random_seed" in refused:
            body.pop("random_seed", None)
        if "response_format" in body and ("json_schema" in refused or "response_format" in self._extra):
            # The reply is validated in any case, so the schema only has to reach the model.
            schema = json.dumps(body.pop("response_format")["json_schema"]["schema"])
            body["messages"] = _followed_by(body["messages"], f"Reply with JSON that fits this schema: {schema}")
            if "json_object" not in refused:
                body["response_format"] = {"type": "json_object"}
        dropped = [name for name, value in self._extra.items() if value is None]
        return {name: value for name, value in (body | self._extra).items() if name not in dropped}


def _names(error: str, field: str) -> bool:
    return bool(re.search(rf"\b({field}{'|json_schema' * (field == 'response_format')})\b", error))


def _followed_by(messages: list[dict[str, Any]], text: str) -> list[dict[str, Any]]:
    content = messages[-1]["content"]
    longer = f"{content}\n\n{text}" if isinstance(content, str) else [*content, {"type": "text", "text": text}]
    return [*messages[:-1], messages[-1] | {"content": longer}]
