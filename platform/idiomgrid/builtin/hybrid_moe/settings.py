"""Settings of the mixture of experts."""

from typing import Self

from pydantic import Field, model_validator

from idiomgrid import Settings, section


@section("hybrid_moe")
class HybridMoe(Settings):
    experts: int = Field(default=4, gt=0)
    """K, in each module."""
    modules: int = Field(default=3, gt=0)
    """M."""
    expert_width: int = Field(default=1024, gt=0)
    """An expert's hidden width."""
    mean_pull: float = Field(default=0.5, ge=0, le=1)
    """β: how far each expert's output is pulled towards their mean."""
    top_k: int | None = Field(default=None, gt=0)
    """Renormalises the gate over the best k experts. Default: all. At 1 the gate gets no gradient."""
    hypernetwork: bool = False
    """Adds an adapter that is generated from the unselected experts."""

    @model_validator(mode="after")
    def _enough_experts(self) -> Self:
        if self.top_k and self.top_k > self.experts:
            raise ValueError(f"top_k is {self.top_k}, but there are only {self.experts} experts")
        return self
