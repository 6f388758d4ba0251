"""JSON over HTTP, with bounded concurrency, time-outs and retries."""

import asyncio
import ipaddress
import os

import httpx
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception,
    stop_after_attempt,
    wait_exponential,
    wait_random,
)

from idiomgrid.errors import InputError
from idiomgrid.spec.judges import Requests

LONGEST_WAIT_SECONDS = 60.0
_backoff = wait_exponential(0.5) + wait_random(0, 0.5)


class RequestError(Exception):
    def __init__(self, reason: str, response: httpx.Response | None = None) -> None:
        super().__init__(reason)
        self.response = response
        self.raw = "" if response is None else response.text

    @property
    def is_passing(self) -> bool:
        return self.response is None or self.response.status_code in (408, 429) or self.response.is_server_error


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


class Connection:
    def __init__(self, base_url: str, token: str | None, settings: Requests) -> None:
        self._settings = settings
        self._token = token
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._client = httpx.AsyncClient(
            base_url=base_url,
            headers={"Authorization": f"Bearer {token}"} if token else None,
            timeout=None,
            limits=httpx.Limits(max_connections=None),
            # A proxy named in the environment cannot reach this machine's loopback.
            trust_env=not is_loopback(httpx.URL(base_url).host),
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    async def send(self, method: str, path: str, body: object = None) -> str:
        """The text of a successful response. Raises RequestError once the retries are used up."""
        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda error: isinstance(error, RequestError) and error.is_passing),
            stop=stop_after_attempt(self._settings.retries + 1),
            wait=_wait,
            reraise=True,
        )
        async with self._slots:
            try:
                return await retrying(self._attempt, method, path, body)
            except RequestError as error:
                # Servers echo a refused key, and replies are stored.
                error.raw = error.raw.replace(self._token, "[secret]") if self._token else error.raw
                raise

    async def _attempt(self, method: str, path: str, body: object) -> str:
        try:
            async with asyncio.timeout(self._settings.timeout_seconds):
                response = await self._client.request(method, path, json=body)
        except TimeoutError:
            raise RequestError(f"no reply within {self._settings.timeout_seconds:g} s") from None
        except httpx.RequestError as error:
            raise RequestError(f"no reply from {self._client.base_url}: {error!r}") from None
        if not response.is_success:
            raise RequestError(f"HTTP {response.status_code} from {response.url}", response)
        return response.text


def _wait(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    response = error.response if isinstance(error, RequestError) else None
    asked = response.headers.get("Retry-After", "") if response is not None else ""
    return min(max(_backoff(state), float(asked) if asked.isdecimal() else 0), LONGEST_WAIT_SECONDS)
