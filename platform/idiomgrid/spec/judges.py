"""Settings of the judges."""

from typing import Annotated, Any, Literal, Self, cast, get_args

from pydantic import Field, ValidationInfo, field_validator, model_validator

from idiomgrid.spec.base import UNHASHED, Checkpoint, Settings
from idiomgrid.spec.endpoint import Chat, Endpoint, Requests, Url, VariableName

Role = Literal["tone", "iv", "meaning"]


class ServiceRequests(Requests):
    """A request to the service queues behind others, and may have to wait for a replica to start again."""

    retries: Annotated[int, UNHASHED] = Field(default=11, ge=0)
    timeout_seconds: Annotated[float, UNHASHED] = Field(default=1800.0, gt=0)


class Replicas(Settings):
    replicas: Annotated[int | None, UNHASHED] = Field(default=None, gt=0)
    """Default: one; in a run, a `vllm` judge takes as many GPUs as its work can fill."""
    max_replicas: Annotated[int | None, UNHASHED] = None
    """Autoscale between `replicas` and this."""
    cpus: Annotated[float, UNHASHED] = Field(default=0, ge=0)
    """Reserved for each replica. Zero by default, since a training worker asks for all of a node's cores."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max_replicas is not None and self.max_replicas < (self.replicas or 1):
            raise ValueError("max_replicas is less than replicas")
        return self


class NliJudge(Replicas):
    """Asks an NLI model, on a CPU, what a text entails: which tones, or the gold meaning."""

    engine: Literal["nli"] = "nli"
    model: Checkpoint = Checkpoint(id="joeddav/xlm-roberta-large-xnli")
    threshold: float = Field(default=0.5, gt=0, le=1)
    """A tone is kept if its probability is at least this share of the best tone's. A meaning is the same if its
    score is at least this."""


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
    concurrency: Annotated[int, UNHASHED] = Field(default=256, gt=0)
    """For each replica. vLLM's server batches 256 sequences by default, and 1,024 on an H100."""
    timeout_seconds: Annotated[float, UNHASHED] = Field(default=900.0, gt=0)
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

SAME_MEANING_THRESHOLD = 0.9
"""Of the `nli` engine. docs/judges.md says how it was chosen."""

_CPU_DEFAULTS: dict[str, dict[str, Any]] = {
    "tone": {"engine": "nli"},
    "iv": {"engine": "qa"},
    "meaning": {"engine": "nli", "threshold": SAME_MEANING_THRESHOLD},
}
_CHAT_DEFAULTS: dict[str, dict[str, Any]] = {
    "tone": {"temperature": 0.6, "max_tokens": 4096},
    "iv": {"temperature": 0.7, "max_tokens": 512, "samples": 5},
    "meaning": {"temperature": 0.0, "max_tokens": 64},
}
_VLLM_MODELS = {
    "tone": "deepseek-ai/DeepSeek-R1-Distill-Qwen-14B",
    "iv": "Qwen/Qwen2.5-VL-7B-Instruct",
    "meaning": "Qwen/Qwen2.5-VL-7B-Instruct",
}
_QUESTION_FIELDS = {"prompt", "samples", "temperature", "max_tokens", "seed", "threshold"}


def hosting(judge: Judge) -> dict[str, Any]:
    """All but how the judge asks its model. Judges that agree here share one copy of the model."""
    return {name: value for name, value in judge if name not in _QUESTION_FIELDS}


def _with_defaults(role: str, value: Any) -> Any:
    """Naming an engine is enough: the rest defaults to what suits this role."""
    if not isinstance(value, dict):
        return value
    if value.get("engine") == "vllm":
        return {"model": _VLLM_MODELS[role], **_CHAT_DEFAULTS[role], **value}
    if value.get("engine") == "openai":
        return {**_CHAT_DEFAULTS[role], **value}
    return {**_CPU_DEFAULTS[role], **value}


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
    meaning: Annotated[NliJudge | EndpointJudge | VllmJudge, Field(discriminator="engine")] | None = Field(
        default=cast(Any, "auto"), validate_default=True
    )
    """Default: on a model that another judge hosts anyway. Where there is none, and with `url`, it is off."""

    @field_validator("tone", "iv", mode="before")
    @classmethod
    def _fill_in(cls, value: Any, info: ValidationInfo) -> Any:
        return _with_defaults(str(info.field_name), value)

    @field_validator("meaning", mode="before")
    @classmethod
    def _share_a_model(cls, value: Any, info: ValidationInfo) -> Any:
        """So a file that names no such judge downloads no model, takes no GPU and pays for no call because of it."""
        hosts = [judge for role in ("iv", "tone") if isinstance(judge := info.data.get(role), NliJudge | VllmJudge)]
        if value == "auto":
            value = {} if hosts and not info.data.get("url") else None
        if isinstance(value, dict) and "model" not in value:
            for host in hosts:
                if value.get("engine", host.engine) == host.engine:
                    reasons = isinstance(host, VllmJudge) and host.reasoning_parser
                    room_to_reason = host.model_dump(include={"temperature", "max_tokens"}) if reasons else {}
                    return _with_defaults("meaning", hosting(host) | room_to_reason | value)
        return _with_defaults("meaning", value)

    @property
    def by_role(self) -> dict[Role, Judge]:
        return {role: judge for role in get_args(Role) if (judge := getattr(self, role)) is not None}

    def only(self, *roles: Role) -> Self:
        return self.model_copy(update={role: None for role in get_args(Role) if role not in roles})
