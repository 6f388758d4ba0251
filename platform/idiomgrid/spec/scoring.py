"""Settings of the metrics."""

from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from idiomgrid.errors import InputError
from idiomgrid.spec.sections import WithSections


class Scoring(WithSections):
    """A benchmark's `scoring`: the metrics, each with its settings, and the baselines."""

    place = "scoring"

    metrics: tuple[str, ...] | None = Field(default=None, min_length=1)
    """The keys to score. Default: every metric that the task has and the data supports."""
    headline: str | None = None
    """The metric that orders the leaderboard. It is scored even if `metrics` lacks it. Default: the task's own."""
    baselines: Literal["default", "all", "none"] = "default"
    """`default`: judges read only the baselines that make the floor. `all`: every baseline. `none`: no floors."""
    options: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """A metric's settings, under its name. For one that has `Options`, this is the same as `scoring.NAME`."""

    @model_validator(mode="wrap")
    @classmethod
    def _options_as_sections(cls, value: Any, validate: Callable[[Any], Self]) -> Self:
        if not (isinstance(value, dict) and isinstance(value.get("options"), dict)):
            return validate(value)
        value = value | {"options": dict(value["options"])}
        for name in value["options"].keys() & cls.sections().keys():
            given, written = value["options"].pop(name), value.get(name) or {}
            if written and not (
                isinstance(given, dict) and isinstance(written, dict) and written.keys().isdisjoint(given)
            ):
                raise ValueError(f"scoring.{name} and scoring.options.{name} give the same setting; keep one")
            value[name] = written | given if written else given
        return validate(value)

    def options_of(self, key: str) -> Any:
        """The settings of the metric with this key: its `Options`, or a plain function's keywords, or None."""
        sections = self.sections()
        if key not in sections:
            return self.options.get(key)
        written = (self.model_extra or {}).get(key)
        if written:
            return written
        required = [name for name, field in sections[key].model_fields.items() if field.is_required()]
        if required:
            raise InputError(*(f"metric {key!r} needs the setting scoring.{key}.{name}" for name in required))
        return sections[key]()
