"""Settings from YAML text and overrides, with mistakes named by file and line."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML

from idiomgrid.errors import InputError, suggest
from idiomgrid.spec.base import Overrides, Settings
from idiomgrid.spec.sections import WithSections
from idiomgrid.spec.yaml_text import MAX_DEPTH, parse_yaml

S = TypeVar("S", bound=Settings)
Location = Sequence[int | str]
MOST_MISTAKES_SHOWN = 100


def overridden(raw: dict[str, Any], overrides: Overrides) -> dict[str, Any]:
    """A copy of the settings, with each dotted name set to its value."""
    result = copy.deepcopy(raw)
    for dotted, value in overrides.items():
        *parents, last = dotted.split(".")
        if len(parents) >= MAX_DEPTH:
            raise InputError(f"{dotted[:40]}…: a setting's name has more parts than the limit of {MAX_DEPTH}")
        node: Any = result
        for name in parents:
            key = _key(node, name, dotted)
            child = node[key] if isinstance(node, list) else node.get(key)
            # A checkpoint may be written as its bare id.
            if isinstance(child, str):
                node[key] = {"id": child}
            elif child is None:
                node[key] = {}
            node = node[key]
        if last == "engine" and isinstance(node, dict) and node.get(last, value) != value:
            node.clear()  # A judge's other settings belong to the engine that it had.
        node[_key(node, last, dotted)] = copy.deepcopy(value)
    return result


def _key(node: Any, name: str, dotted: str) -> Any:
    if isinstance(node, dict):
        return name
    if isinstance(node, list) and name.isdecimal() and int(name) < len(node):
        return int(name)
    raise InputError(f"{dotted}: there is no {name!r} to set there")


@dataclass(frozen=True)
class Document:
    """A file of settings, with its text, in which mistakes are found by line."""

    path: Path
    text: str

    def content(self) -> dict[str, Any]:
        content = parse_yaml(self.text, self.path)
        if not isinstance(content, dict):
            raise InputError(f"{self.path}: expected settings, written as `name: value`")
        return {"name": self.path.stem} | content

    def validate(self, settings_type: type[S], raw: dict[str, Any]) -> S:
        try:
            return settings_type.model_validate(raw, context={"folders": (self.path.parent, Path.cwd())})
        except ValidationError as error:
            errors = error.errors()
            # A list whose only entry is wrong is also reported as too short, which would mislead.
            real = [entry for entry in errors if entry["type"] != "too_short" or not entry["input"]]
            mistakes = [self._describe(settings_type, entry) for entry in real[:MOST_MISTAKES_SHOWN]]
            raise InputError(*mistakes) from None

    def _describe(self, settings_type: type[Settings], error: Any) -> str:
        location = error["loc"]
        cause = error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            cause = f"unknown setting; {suggest(str(location[-1]), _fields_at(settings_type, location[:-1]))}"
        # A key or a password that was pasted there must not reach a job's log.
        elif not isinstance(error["input"], dict) and not any(str(part).endswith(("_env", "url")) for part in location):
            cause += f" (got {error['input']!r})"
        return ": ".join(filter(None, [f"{self.path}{self._line(location)}", ".".join(map(str, location)), cause]))

    @cached_property
    def _with_lines(self) -> Any:
        return YAML().load(self.text)

    def _line(self, location: Location) -> str:
        """Empty for a setting that is not written there, such as one from the command line."""
        with suppress(LookupError, TypeError, AttributeError):
            node = self._with_lines
            for key in location[:-1]:
                node = node[key]
            return f", line {node.lc.data[location[-1]][0] + 1}"
        return ""


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


def fields_of(model: type[BaseModel]) -> dict[str, Any]:
    """The type of each setting that may be written there."""
    sections = model.sections() if issubclass(model, WithSections) else {}
    return {name: field.annotation for name, field in model.model_fields.items()} | sections


def _fields_at(settings_type: type[BaseModel], location: Location) -> set[str]:
    models = [settings_type]
    for key in location:
        # List indices and the tags of unions are not fields, and leave the candidates as they are.
        models = [inner for model in models for inner in models_in(fields_of(model).get(str(key)))] or models
    return {name for model in models for name in fields_of(model)}
