"""What a model is asked, before any chat template."""

from string import Formatter
from typing import Any, NamedTuple


class Prompt(NamedTuple):
    text: str
    system: str | None = None
    shots: tuple[tuple[str, str], ...] = ()
    """Earlier prompts with their answers."""


class _ByHeading(Formatter):
    """A column's heading may hold dots and brackets, which `str.format` would read as attributes and indices."""

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> tuple[str, str]:
        return kwargs[field_name] or "", field_name


def fill(template: str, fields: dict[str, Any]) -> str:
    return _ByHeading().vformat(template, (), fields)
