"""Settings of the judges."""

from functools import cache, reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PlainValidator, ValidationInfo, create_model, model_validator

from idiomgrid.plugins import Registry
from idiomgrid.spec.base import UNHASHED, Checkpoint, Settings
from idiomgrid.spec.endpoint import Chat, Endpoint, Requests, Url, VariableName, Vllm
from idiomgrid.spec.sections import WithSections

if TYPE_CHECKING:
    from idiomgrid.api.judge import Judge

JUDGES = Registry["Judge"]("judge")
AUTO = "auto"
"""Stands for the settings of a judge that a benchmark does not name."""


class Replicas(Settings):
    replicas: Annotated[int | None, UNHASHED] = Field(default=None, gt=0)
    """Copies of the model. Default: one, but in a run a `vllm` judge takes as many GPUs as its work can fill."""
    max_replicas: Annotated[int | None, UNHASHED] = None
    """Autoscale between `replicas` and this."""
    cpus: Annotated[float, UNHASHED] = Field(default=0, ge=0)
    """Reserved for each replica. Zero by default, since a training worker asks for all of a node's cores."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max_replicas is not None and self.max_replicas < (self.replicas or 1):
            raise ValueError("max_replicas is less than replicas")
        return self


class LocalJudge(Replicas):
    """A small model that a judge runs itself. A subclass names its `engine`, and loads the model."""

    engine: str
    model: Checkpoint
    """A hub id or a folder."""
    batch_size: Annotated[int, UNHASHED] = Field(default=8, gt=0)
    """How many texts it reads at once."""
    gpus: Annotated[float | None, UNHASHED] = Field(default=None, ge=0, le=1)
    """For each replica. Default: in a run, one if it is free; in a service, none."""
    per_judge: ClassVar[tuple[str, ...]] = ()
    """The settings that `load` does not read, in which judges that share the model may differ."""

    def load(self) -> Any:
        """Loads the model, once for each replica. The judge's `read` is given whatever this returns."""
        raise NotImplementedError(f"{type(self).__name__} has no method `load`")


class ChatJudge(Chat):
    prompt: str | None = Field(default=None, min_length=1)
    """Instructions in place of the judge's own."""
    samples: int = Field(default=1, gt=0, le=32)
    """The verdict is the sample that is closest to the others."""
    per_judge: ClassVar = ("prompt", "samples", *Chat.model_fields.keys() - Requests.model_fields.keys())


class EndpointJudge(ChatJudge, Endpoint):
    engine: Literal["openai"] = "openai"
    """Any OpenAI-compatible API."""


class VllmJudge(ChatJudge, Replicas, Vllm):
    engine: Literal["vllm"] = "vllm"
    """A vLLM server that the run starts."""
    model: Checkpoint
    """A hub id or a folder."""
    concurrency: Annotated[int, UNHASHED] = Field(default=256, gt=0)
    """For each replica. vLLM's server batches 256 sequences by default, and 1,024 on an H100."""
    timeout_seconds: Annotated[float, UNHASHED] = Field(default=900.0, gt=0)
    """How long the server may stay silent in one attempt."""

    @model_validator(mode="before")
    @classmethod
    def _let_r1_reason(cls, value: Any) -> Any:
        if isinstance(value, dict) and "deepseek-r1" in str(value.get("model")).lower():
            return {"reasoning_parser": "deepseek_r1", **value}
        return value

    @model_validator(mode="after")
    def _room_for_the_prompt(self) -> Self:
        if self.max_tokens >= self.max_model_len:
            raise ValueError(f"max_tokens ({self.max_tokens}) leaves no room for a prompt in max_model_len")
        return self


JudgeSettings = LocalJudge | EndpointJudge | VllmJudge


def hosting(judge: JudgeSettings) -> dict[str, Any]:
    """All but how the judge asks its model. Judges that agree here share one copy of the model."""
    return {name: value for name, value in judge if name not in judge.per_judge}


class ServiceRequests(Settings):
    concurrency: Annotated[int | None, UNHASHED] = Field(default=None, gt=0)
    """Batches of four texts in flight. Default: 16 to a service, and else as many as the judge can take."""
    retries: Annotated[int, UNHASHED] = Field(default=11, ge=0)
    """How often a call is repeated when the service or a replica is lost, and may be starting again."""
    timeout_seconds: Annotated[float, UNHASHED] = Field(default=1800.0, gt=0)
    """How long any verdict may take, with its wait in the queue."""


class Serving(Settings):
    url: Annotated[Url | None, UNHASHED] = None
    """A service that is already up. Its judges must be the ones named here."""
    token_env: Annotated[VariableName, UNHASHED] = "IDIOMGRID_JUDGE_TOKEN"
    """Holds the service's bearer token, for the service and for its callers."""
    requests: Annotated[ServiceRequests, UNHASHED] = ServiceRequests()
    """How a run calls its judges."""
    start_seconds: Annotated[float, UNHASHED] = Field(default=1800.0, gt=0)
    """How long the judges may take to start, downloads included."""


class Judges(Serving, WithSections):
    """Each registered judge has its settings under its name, or None if it is off."""

    @classmethod
    def sections(cls) -> dict[str, Any]:
        return {name: reduce(or_, judge.engines.values()) | None for name, judge in sorted(JUDGES.items())}

    @model_validator(mode="before")
    @classmethod
    def _validate_sections(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, dict):
            return value
        return dict(_with_fields(*JUDGES.values()).model_validate(value, context=info.context))

    @property
    def by_role(self) -> dict[str, JudgeSettings]:
        return {role: judge for role, judge in (self.model_extra or {}).items() if judge is not None}

    def only(self, *roles: str) -> Self:
        return self.model_copy(update={role: None for role in self.by_role if role not in roles})


@cache
def _with_fields(*judges: "Judge") -> type[Serving]:
    """With a field for each judge, pydantic reports all mistakes together, each at its place."""
    fields: dict[str, Any] = {
        judge.name: (Annotated[Any, PlainValidator(judge.settings)], Field(AUTO, validate_default=True))
        for judge in judges
    }
    return create_model("Judges", __base__=Serving, **fields)
