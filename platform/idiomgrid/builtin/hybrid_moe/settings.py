"""Settings of the mixture of experts."""

from typing import Self

from pydantic import Field, model_validator

from idiomgrid.spec.base import Settings
from idiomgrid.spec.sections import section


@section("hybrid_moe")
class HybridMoe(Settings):
    experts: int = Field(default=4, gt=0)
    modules: int = Field(default=3, gt=0)
    expert_width: int = Field(default=1024, gt=0)
    mean_pull: float = Field(default=0.5, ge=0, le=1)
    top_k: int | None = Field(default=None, gt=0)
    hypernetwork: bool = False

    @model_validator(mode="after")
    def _enough_experts(self) -> Self:
        if self.top_k and self.top_k > self.experts:
            raise ValueError(f"top_k is {self.top_k}, but there are only {self.experts} experts")
        return self
