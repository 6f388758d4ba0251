"""The `datasets` library's `ClassLabel` columns, which store a number and mean a name."""

import re
from collections.abc import Mapping
from typing import Any

from idiomgrid.data.workbooks import unreadable

Features = Mapping[str, Any]
"""A `datasets.Features`: the type of each column."""

_UNLABELLED = -1


def with_label_names(value: Any, feature: Any) -> Any:
    """A row or a cell, with each label's name in place of its number, at any depth."""
    if isinstance(value, Mapping) and isinstance(feature, Mapping):
        return {key: with_label_names(entry, feature.get(key)) for key, entry in value.items()}
    if isinstance(value, list):
        return [with_label_names(entry, getattr(feature, "feature", None)) for entry in value]
    names = getattr(feature, "names", None)
    # A text file may hold either the name or the number.
    if not names or value in names or not re.fullmatch(r"-?[0-9]{1,9}(\.0)?", str(value)):
        return value
    number = int(float(value))
    if number == _UNLABELLED:
        return None
    if not 0 <= number < len(names):
        return unreadable(number, f"holds the label {number}, but its ClassLabel has only {len(names)} names")
    return names[number]
