"""JSON over HTTP through the `openai` client, which times out and retries."""

import asyncio
import ipaddress
import json
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

from anyio.from_thread import start_blocking_portal

from idiomgrid.errors import InputError
from idiomgrid.models.endpoint.throttle import throttle_of
from idiomgrid.spec.endpoint import Endpoint, Requests

T = TypeVar("T")

_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-type", "content-length", "user-agent"}
_SHORTEST_REAL_KEY = 12
_ABOUT_ONE_REQUEST = {400, 413, 415, 422, 451, 500}


class RequestError(Exception):
    """`outage`: the server is down, overloaded or closed to us, so any other request would fail too."""

    def __init__(self, reason: str, raw: str = "", status: int | None = None, outage: bool = False) -> None:
        super().__init__(reason)
        self.raw, self.status, self.outage = raw, status, outage


class UnavailableError(Exception):
    """A server of our own cannot answer now, but may soon."""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def read_secret(variable: str) -> str | None:
    secret = os.environ.get(variable, "").strip()
    if not (secret.isascii() and secret.isprintable()):
        raise InputError(f"{variable} holds characters that cannot be sent in an HTTP header")
    return secret or None


def api_key(endpoint: Endpoint) -> str | None:
    key = read_secret(endpoint.api_key_env) if endpoint.api_key_env else None
    if endpoint.api_key_env and key is None:
        raise InputError(f"{endpoint.api_key_env} is not set; it should hold the key for {endpoint.base_url}")
    return key


class Connection:
    def __init__(self, base_url: str, token: str | None, settings: Requests) -> None:
        import openai  # It takes a second, which a run that makes no request should not pay.

        self._url, self._token, self._timeout = base_url, token, settings.timeout_seconds
        self._waits = settings.retries > 0
        self.root = base_url.removesuffix("/v1")
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._client = openai.AsyncOpenAI(
            base_url=base_url,
            api_key="unused",
            max_retries=settings.retries,
            timeout=settings.timeout_seconds,
            http_client=openai.DefaultAsyncHttpxClient(
                follow_redirects=False,
                # A proxy named in the environment cannot reach this machine's loopback.
                trust_env=not is_loopback(urlsplit(base_url).hostname or ""),
                event_hooks={"request": [self._set_headers], "response": [_leave_rate_limits_to_us]},
            ),
        )

    async def aclose(self) -> None:
        await self._client.close()

    async def send(self, path: str, body: dict[str, Any] | None = None) -> str:
        """The text of a successful response; without a body, to a GET. Raises RequestError after the retries."""
        import openai

        try:
            async with self._slots:
                text = await (self._client.get(path, cast_to=str) if body is None else self._post(path, body))
        except openai.APIStatusError as error:
            raw = self._redacted(error.response.text)
            reason = f"HTTP {error.status_code} from {self._url * path.startswith('/')}{path}: {raw[:300]!r}"
            raise RequestError(reason, raw, error.status_code, error.status_code not in _ABOUT_ONE_REQUEST) from None
        except openai.APITimeoutError:
            raise RequestError(f"no reply within {self._timeout:g} s", outage=True) from None
        except openai.APIConnectionError as error:
            raise RequestError(self._redacted(f"no reply from {self._url}: {error.__cause__!r}"), outage=True) from None
        # A short key, such as the usual "EMPTY", may be a word of a true answer.
        return self._redacted(text) if len(self._token or "") >= _SHORTEST_REAL_KEY else text

    async def _post(self, path: str, body: dict[str, Any]) -> str:
        import openai

        throttle = throttle_of(self._url, body.get("model"))
        while True:
            turn = await throttle.turn()
            try:
                text = await self._client.post(path, cast_to=str, body=body)
            except openai.APIStatusError as error:
                if error.status_code != 429:
                    throttle.answered(turn)
                    raise
                unpaid = "insufficient_quota" in error.response.text
                if unpaid or not (self._waits and throttle.limited(turn, _retry_after(error.response.headers))):
                    raise
            else:
                throttle.answered(turn)
                return text

    async def _set_headers(self, request: Any) -> None:
        """The client adds headers from OPENAI_* variables, which are meant for one provider alone."""
        for name in request.headers.keys() - _HEADERS:
            del request.headers[name]
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"

    def _redacted(self, text: str) -> str:
        """Servers echo a refused key, and replies are stored."""
        if self._token:
            in_json = json.dumps(self._token)[1:-1]
            for spelling in (self._token, in_json, in_json.replace("/", "\\/")):
                text = text.replace(spelling, "[secret]")
        return text


async def _leave_rate_limits_to_us(response: Any) -> None:
    """The client would retry each request on its own, at once and for a few seconds only."""
    if response.status_code == 429:
        response.headers["x-should-retry"] = "false"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * seconds) or None
    return None


def wait_for(work: Callable[[], Awaitable[T]]) -> T:
    """In an event loop of its own, on another thread, since a notebook's thread has a running one already."""
    with start_blocking_portal() as portal:
        return portal.call(work)


async def work_through(items: Iterable[T], attempt: Callable[[T], Awaitable[str | None]], at_once: int) -> str:
    """Keeps `at_once` attempts under way, each of which gives its error if that is an outage, and else None.

    A server that is gone would cost every item its retries, which takes hours. So a long outage ends the work, and
    the result says why the remaining items were not tried.
    """
    waiting, failures, most = iter(items), list[str](), max(32, at_once)

    async def work() -> None:
        for item in waiting:
            error = await attempt(item)
            if error:
                failures.append(error)
            else:
                failures.clear()
            if len(failures) >= most:
                return

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return f"not asked, after {most} failures in a row: {failures[-1]}" if len(failures) >= most else ""
