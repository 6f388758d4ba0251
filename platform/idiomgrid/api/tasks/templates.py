"""Fills a prompt's template with an item's fields."""

from string import Formatter
from typing import Any


class _ByHeading(Formatter):
    """A column's heading may hold dots and brackets, which `str.format` would read as attributes and indices."""

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> tuple[str, str]:
        return kwargs[field_name] or "", field_name


def fill(template: str, fields: dict[str, Any]) -> str:
    return _ByHeading().vformat(template, (), fields)
