"""Settings of the metrics."""

from typing import Any, Literal

from pydantic import Field

from idiomgrid.spec.sections import WithSections


class Scoring(WithSections):
    place = "scoring"

    metrics: tuple[str, ...] | None = Field(default=None, min_length=1)
    """Default: every metric that the task has and the data supports."""
    headline: str | None = None
    """The metric that orders the leaderboard. Default: the task's own."""
    baselines: Literal["default", "all", "none"] = "default"
    """By default, judges read only the baselines that ignore the input, which make the floor."""
    options: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """The settings of a plug-in's metric, under its name."""
