"""Settings of the metrics."""

from idiomgrid.spec.base import Settings


class Scoring(Settings):
    metrics: tuple[str, ...] | None = None
    """Default: every metric that the task has and the data supports."""
