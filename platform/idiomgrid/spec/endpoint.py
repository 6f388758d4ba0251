"""Settings of an OpenAI-compatible API, for models and judges alike."""

from typing import Annotated

from pydantic import AfterValidator, Field, HttpUrl, JsonValue

from idiomgrid.spec.base import UNHASHED, Settings

REASONING_TOKENS = 8192


def _plain_url(text: str) -> str:
    url = HttpUrl(text)
    if url.username or url.password or url.query or url.fragment:
        raise ValueError("settings are stored and shown, so a URL may hold no password or query")
    return text.rstrip("/")


def _not_ours(fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
    ours = sorted(fields.keys() & {"model", "messages", "prompt", "stream", "n"})
    if ours:
        raise ValueError(f"{ours[0]} cannot be changed")
    own = [
        name for name in ("temperature", "seed", "max_tokens", "max_completion_tokens") if fields.get(name) is not None
    ]
    if own:
        raise ValueError(f"{own[0]} follows from other settings, which reports show; here it can only be null")
    return fields


def is_greedy(temperature: float, extra_body: dict[str, JsonValue] | None) -> bool:
    """A server that is sent no temperature samples at one of its own."""
    return not temperature and "temperature" not in (extra_body or {})


ExtraBody = Annotated[dict[str, JsonValue], AfterValidator(_not_ours)]
Url = Annotated[str, AfterValidator(_plain_url)]
VariableName = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]
"""The name of the environment variable that holds a secret. The secret itself is never a setting."""


class Requests(Settings):
    concurrency: Annotated[int, UNHASHED] = Field(default=16, gt=0)
    """How many requests are under way at once."""
    retries: Annotated[int, UNHASHED] = Field(default=3, ge=0)
    """After a time-out or a server's error. A rate limit is waited out, unless this is 0."""
    timeout_seconds: Annotated[float, UNHASHED] = Field(default=300.0, gt=0)
    """How long a server may stay silent in one attempt."""


class Chat(Requests):
    temperature: float = Field(default=0.0, ge=0)
    """At 0 the likeliest token is taken."""
    max_tokens: int = Field(default=1024, gt=0)
    """For the answer alone."""
    reasoning_tokens: int | None = Field(default=None, gt=0)
    """How many more tokens a model that reasons may spend before its answer. Default: 8,192."""
    seed: int | None = None
    """Sent to the server, which may or may not repeat its samples by it."""
    extra_body: ExtraBody | None = None
    """Fields to add to each request, or with `null` to leave out."""

    @property
    def is_greedy(self) -> bool:
        return is_greedy(self.temperature, self.extra_body)


class Endpoint(Chat):
    """Any OpenAI-compatible API."""

    base_url: Url
    """Up to and including `/v1`. It is part of a result's address, since servers can give one name to any model."""
    model: str = Field(min_length=1)
    """The name that the server knows the model by."""
    revision: str | None = None
    """A label of your own. Change it when the model behind the name changes."""
    api_key_env: Annotated[VariableName | None, UNHASHED] = None
    """The environment variable that holds the key."""


class Vllm(Settings):
    """A vLLM server that a run starts."""

    reasoning_parser: str | None = None
    """Lets a judge think before the schema binds it. Default: `deepseek_r1` for a judge named DeepSeek-R1."""
    arguments: tuple[str, ...] = ()
    """More options for vLLM's server, such as `--dtype=float16`."""
    tensor_parallel: Annotated[int, UNHASHED] = Field(default=1, gt=0)
    """The number of GPUs, on one node, over which the model is spread."""
    gpus: Annotated[float | None, UNHASHED] = Field(default=None, ge=0)
    """For each replica. Default: `tensor_parallel`."""
    max_model_len: Annotated[int, UNHASHED] = Field(default=8192, gt=0)
    """The most tokens that a prompt and its reply may have together."""
    python: Annotated[str | None, UNHASHED] = None
    """The interpreter that has vLLM, if it lives in an environment of its own."""

    @property
    def replica_gpus(self) -> float:
        return self.tensor_parallel if self.gpus is None else self.gpus
