"""A model as a benchmark lists it."""

from pathlib import PurePath
from typing import Any, Self

from pydantic import Field, ModelWrapValidatorHandler, model_validator

from idiomgrid.spec.base import Checkpoint, Overrides
from idiomgrid.spec.endpoint import ExtraBody, Requests, Url, VariableName, Vllm


class ModelEntry(Checkpoint, Vllm):
    """One row of the grid. A bare string is taken as the id."""

    name: str = Field(min_length=1)
    """Default: the last part of the id."""
    variants: tuple[str, ...] | None = None
    """Run only these of the benchmark's variants."""
    set: Overrides = Field(default_factory=dict)
    """Settings that differ for this model."""
    engine: str | None = None
    """The back end that runs it. Default: `endpoint` with a `base_url`, or else `transformers`."""
    base_url: Url | None = None
    """An OpenAI-compatible API, up to and including `/v1`. The id is then the name that it knows the model by."""
    api_key_env: VariableName | None = None
    """The environment variable that holds the endpoint's key."""
    requests: Requests = Requests()
    """How a server is called."""
    extra_body: ExtraBody | None = None
    """Fields to add to each request for an answer, such as `top_p`, or with `null` to leave out."""
    likelihoods: bool | None = None
    """Whether the endpoint gives likelihoods, as vLLM's server does. Default: the first run that wants them asks."""
    temperature: float = Field(default=0.0, ge=0)
    """Some hosted models refuse 0. Above it, each of the benchmark's seeds is asked apart."""
    sees_pictures: bool = True
    """Turn this off for an endpoint that takes text only."""

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        entry = {"id": value} if isinstance(value, str) else value
        if isinstance(entry, dict) and isinstance(entry.get("id"), str):
            return {"name": PurePath(entry["id"]).name, **entry}
        return entry

    @model_validator(mode="wrap")
    @classmethod
    def _keep_served_name(cls, value: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """A server's name for its model is no folder, even if one here is called the same."""
        entry = validate(value)
        if entry.base_url and isinstance(value, dict):
            object.__setattr__(entry, "id", value["id"])
        return entry

    @property
    def backend(self) -> str:
        return self.engine or ("endpoint" if self.base_url else "transformers")

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(id=self.id, revision=self.revision, trust_remote_code=self.trust_remote_code, base=self.base)
