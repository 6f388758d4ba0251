"""Settings of an OpenAI-compatible API, for models and judges alike."""

from typing import Annotated

from pydantic import AfterValidator, Field, HttpUrl

from idiomgrid.spec.base import UNHASHED, Settings

REASONING_TOKENS = 8192


def _plain_url(text: str) -> str:
    url = HttpUrl(text)
    if url.username or url.password or url.query or url.fragment:
        raise ValueError("settings are stored and shown, so a URL may hold no password or query")
    return text.rstrip("/")


Url = Annotated[str, AfterValidator(_plain_url)]
VariableName = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]
"""The name of the environment variable that holds a secret. The secret itself is never a setting."""


class Requests(Settings):
    concurrency: Annotated[int, UNHASHED] = Field(default=16, gt=0)
    retries: Annotated[int, UNHASHED] = Field(default=3, ge=0)
    timeout_seconds: Annotated[float, UNHASHED] = Field(default=300.0, gt=0)
    """How long a server may stay silent in one attempt."""


class Chat(Requests):
    temperature: float = Field(default=0.0, ge=0)
    max_tokens: int = Field(default=1024, gt=0)
    """For the answer alone."""
    reasoning_tokens: int | None = Field(default=None, gt=0)
    """How many more tokens a model that reasons may spend before its answer. Default: 8,192."""
    seed: int | None = None


class Endpoint(Chat):
    """Any OpenAI-compatible API."""

    base_url: Url
    """Up to and including `/v1`. It is part of a result's address, since servers can give one name to any model."""
    model: str = Field(min_length=1)
    revision: str | None = None
    """A label of your own. Change it when the model behind the name changes."""
    api_key_env: Annotated[VariableName | None, UNHASHED] = None
