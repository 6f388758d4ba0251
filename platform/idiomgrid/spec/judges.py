"""Settings of the judges, and of the chat endpoints that judges and rankers call."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, HttpUrl, ValidationInfo, field_validator, model_validator

from idiomgrid.spec.base import UNHASHED, Checkpoint, Settings

Role = Literal["tone", "iv"]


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
    """For one attempt, from the first byte sent to the last received."""


class ServiceRequests(Requests):
    """A request to the service queues behind others, and may have to wait for a replica to start again."""

    retries: Annotated[int, UNHASHED] = Field(default=7, ge=0)
    timeout_seconds: Annotated[float, UNHASHED] = Field(default=1800.0, gt=0)


class Chat(Requests):
    temperature: float = Field(default=0.0, ge=0)
    max_tokens: int = Field(default=1024, gt=0)
    """For the reasoning and the answer together."""
    seed: int | None = None


class Endpoint(Chat):
    """Any OpenAI-compatible API."""

    base_url: Url
    """Up to and including `/v1`. It is part of a result's address, since servers can give one name to any model."""
    model: str = Field(min_length=1)
    revision: str | None = None
    """A label of your own. Change it when the model behind the name changes."""
    api_key_env: Annotated[VariableName | None, UNHASHED] = None


class Replicas(Settings):
    replicas: Annotated[int, UNHASHED] = Field(default=1, gt=0)
    max_replicas: Annotated[int | None, UNHASHED] = None
    """Autoscale between `replicas` and this."""
    cpus: Annotated[float, UNHASHED] = Field(default=0, ge=0)
    """Reserved for each replica. Zero by default, since a training worker asks for all of a node's cores."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max_replicas is not None and self.max_replicas < self.replicas:
            raise ValueError("max_replicas is less than replicas")
        return self


class NliJudge(Replicas):
    """Reads tones on a CPU, by asking an NLI model which of them the text entails."""

    engine: Literal["nli"] = "nli"
    model: Checkpoint = Checkpoint(id="joeddav/xlm-roberta-large-xnli")
    threshold: float = Field(default=0.5, gt=0, le=1)
    """A tone is kept if its probability is at least this share of the best tone's."""


class QaJudge(Replicas):
    """Finds the literal translation and the meaning on a CPU, with an extractive question-answering model."""

    engine: Literal["qa"] = "qa"
    model: Checkpoint = Checkpoint(id="distilbert/distilbert-base-cased-distilled-squad")


class ChatJudge(Chat):
    prompt: str | None = Field(default=None, min_length=1)
    """Instructions in place of the built-in ones."""
    samples: int = Field(default=1, gt=0, le=32)
    """The verdict is the sample that is closest to the others."""


class EndpointJudge(ChatJudge, Endpoint):
    engine: Literal["openai"] = "openai"


class VllmJudge(ChatJudge, Replicas):
    engine: Literal["vllm"] = "vllm"
    model: Checkpoint
    reasoning_parser: str | None = None
    """Lets the model think before the schema binds it. Default: `deepseek_r1` for a model named DeepSeek-R1."""
    arguments: tuple[str, ...] = ()
    """More options for vLLM's server, such as `--dtype=float16`."""
    tensor_parallel: Annotated[int, UNHASHED] = Field(default=1, gt=0)
    gpus: Annotated[float | None, UNHASHED] = Field(default=None, ge=0)
    """For each replica. Default: `tensor_parallel`."""
    concurrency: Annotated[int, UNHASHED] = Field(default=64, gt=0)
    max_model_len: Annotated[int, UNHASHED] = Field(default=8192, gt=0)
    python: Annotated[str | None, UNHASHED] = None
    """The interpreter that has vLLM, if it lives in an environment of its own."""

    @property
    def replica_gpus(self) -> float:
        return self.tensor_parallel if self.gpus is None else self.gpus

    @model_validator(mode="before")
    @classmethod
    def _let_r1_reason(cls, value: Any) -> Any:
        if isinstance(value, dict) and "deepseek-r1" in str(value.get("model")).lower():
            return {"reasoning_parser": "deepseek_r1", **value}
        return value


Judge = NliJudge | QaJudge | EndpointJudge | VllmJudge

_CPU_ENGINES = {"tone": "nli", "iv": "qa"}
_CHAT_DEFAULTS: dict[str, dict[str, Any]] = {
    "tone": {"temperature": 0.6, "max_tokens": 4096},
    "iv": {"temperature": 0.7, "max_tokens": 512, "samples": 5},
}
_VLLM_MODELS = {"tone": "deepseek-ai/DeepSeek-R1-Distill-Qwen-14B", "iv": "Qwen/Qwen2.5-VL-7B-Instruct"}


class Judges(Settings):
    tone: Annotated[NliJudge | EndpointJudge | VllmJudge, Field(discriminator="engine")] | None = NliJudge()
    iv: Annotated[QaJudge | EndpointJudge | VllmJudge, Field(discriminator="engine")] | None = QaJudge()
    url: Annotated[Url | None, UNHASHED] = None
    """A service that is already up. Its judges must be the ones named here."""
    token_env: Annotated[VariableName, UNHASHED] = "IDIOMGRID_JUDGE_TOKEN"
    """Holds the service's bearer token, for the service and for its callers."""
    requests: Annotated[ServiceRequests, UNHASHED] = ServiceRequests()
    start_seconds: Annotated[float, UNHASHED] = Field(default=1800.0, gt=0)
    """How long the judges may take to start, downloads included."""

    @field_validator("tone", "iv", mode="before")
    @classmethod
    def _with_defaults(cls, value: Any, info: ValidationInfo) -> Any:
        """Naming an engine is enough: the rest defaults to what suits this role."""
        role = str(info.field_name)
        if not isinstance(value, dict):
            return value
        if value.get("engine") == "vllm":
            return {"model": _VLLM_MODELS[role], **_CHAT_DEFAULTS[role], **value}
        if value.get("engine") == "openai":
            return {**_CHAT_DEFAULTS[role], **value}
        return {"engine": _CPU_ENGINES[role], **value}

    @property
    def by_role(self) -> dict[Role, Judge]:
        both: dict[Role, Judge | None] = {"tone": self.tone, "iv": self.iv}
        return {role: judge for role, judge in both.items() if judge is not None}
