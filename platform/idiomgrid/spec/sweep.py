"""A search over a benchmark's settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from idiomgrid.spec.base import Overrides, Settings

VALIDATION_LOSS = "validation_loss"


class Range(Settings):
    """Both ends are included. Whole numbers are drawn if both ends are written as such."""

    low: int | float
    high: int | float
    log: bool = False
    """Draw evenly on a logarithmic scale."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high and, with log, above 0")
        return self


class Asha(Settings):
    """Stops trials whose validation loss lags after an epoch. Rankers go by their mean reciprocal rank."""

    grace_epochs: int = Field(default=1, gt=0)
    """No trial is stopped before this many epochs."""
    reduction_factor: float = Field(default=2, gt=1)
    """One in this many trials goes on at each rung."""


class Sweep(Settings):
    name: str = Field(min_length=1)
    benchmark: str
    """A shipped name, or a path from the sweep's file."""
    set: Overrides = Field(default_factory=dict)
    """Settings for every trial."""
    space: dict[str, Annotated[list[Any], Field(min_length=1)] | Range] = Field(min_length=1)
    """Each setting to search, to a list of values or a range."""
    search: Literal["grid", "random"] = "grid"
    """`grid` tries every combination, and `random` draws `trials` of them."""
    trials: int = Field(default=8, gt=0)
    """For random search. A point that is drawn twice runs once."""
    search_seed: int = Field(default=0, ge=0)
    """For random search."""
    metric: str = VALIDATION_LOSS
    """What decides the winner, on validation data. Default for a ranker: the headline metric."""
    asha: Asha | None = None

    @model_validator(mode="after")
    def _searchable(self) -> Self:
        unused = self.model_fields_set & {"trials", "search_seed"}
        if self.search == "grid" and unused:
            raise ValueError(f"a grid tries every combination; {' and '.join(sorted(unused))} needs `search: random`")
        for name, values in self.space.items():
            if self.search == "grid" and isinstance(values, Range):
                raise ValueError(f"a grid needs a list of values for {name}; a range needs `search: random`")
            if name.partition(".")[0] in ("evaluation", "name", "conditions", "data", "task", "plugins"):
                raise ValueError(f"{name} cannot be swept: all trials are judged on the same validation rows")
            if name.partition(".")[0] in ("resources", "tracking_uri"):
                raise ValueError(f"{name} cannot be swept, since it changes no result")
        return self
