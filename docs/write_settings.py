"""Writes settings.md from the settings' own classes: `make docs`."""

import ast
import inspect
import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.benchmark import Benchmark
from idiomgrid.spec.loading import fields_of, models_in
from idiomgrid.spec.sweep import Sweep

PAGE = Path(__file__).with_name("settings.md")
OPENING = """# Settings

Generated from the code by `make docs`.
From strongest to weakest: `--set`, a variant's `set`, a model's `set`, a condition, the file.
Wherever a model is named, it may be a hub id, a folder, or `{id, revision, trust_remote_code}`.
"""


@cache
def docstrings(model: type[BaseModel]) -> dict[str, str]:
    """The text under each field, in its class or the nearest that it inherits from."""
    found = {}
    for owner in reversed([one for one in model.__mro__ if one.__module__.startswith("idiomgrid")]):
        for field, after in pairwise(ast.parse(inspect.getsource(owner)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[field.target.id] = " ".join(after.value.value.split())
    return found


def choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for argument in get_args(annotation) for choice in choices(argument)]


def row(name: str, model: type[BaseModel], field: str) -> str:
    meaning, _, default = docstrings(model).get(field, "").partition("Default: ")
    default, _, more = default.removesuffix(".").partition(". ")
    info = model.model_fields[field]
    value = None if info.is_required() else info.get_default(call_default_factory=True)
    if not default and value not in (None, (), {}):
        default = f"`{value.id if isinstance(value, Checkpoint) else json.dumps(value).replace(chr(34), '')}`"
    if ".ROLE." in name and field in ("engine", "model", "temperature", "max_tokens", "samples"):
        default = "[the judge's own](judges.md)"
    allowed = choices(info.annotation)
    if len(allowed) > 1 and not all(f"`{choice}`" in meaning + default for choice in allowed):
        more = f"{more.rstrip('.')}{'.' * bool(more)} One of {', '.join(f'`{choice}`' for choice in allowed)}"
    cells = [f"`{name}`", default, re.sub(r"\s+", " ", f"{meaning} {more}").strip().removesuffix(".")]
    return f"| {' | '.join(cell.replace('|', '/') for cell in cells)} |"


def rows(model: type[BaseModel], prefix: str, shown: set[Any]) -> Iterator[str]:
    """Fields that several judges have are listed once, under `ROLE`."""
    for field, annotation in fields_of(model).items():
        inner = [one for one in models_in(annotation) if one not in (Checkpoint, model)]
        for one in inner:
            yield from rows(one, f"{prefix}{'ROLE' if len(inner) > 1 else field}.", shown)
        if (
            not inner
            and prefix + field not in shown
            and (docstrings(model).get(field) or field not in Checkpoint.model_fields)
        ):
            shown.add(prefix + field)
            yield row(prefix + field, model, field)


def page() -> str:
    groups: dict[str, list[str]] = {}
    for line in rows(Benchmark, "", set()):
        name = line.split("`")[1]
        groups.setdefault(f"`{name.partition('.')[0]}`" if "." in name else "A benchmark", []).append(line)
    groups["A sweep"] = list(rows(Sweep, "", set()))
    header = "| Setting | Default | Meaning |\n| --- | --- | --- |\n"
    return OPENING + "".join(f"\n## {title}\n\n{header}{chr(10).join(lines)}\n" for title, lines in groups.items())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
