"""A benchmark file that repeats some rows, made from what each of their cells recorded."""

import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ruamel.yaml import YAML

from idiomgrid.errors import InputError
from idiomgrid.report.identity import grouped
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.rows import Row
from idiomgrid.report.tables import one_line
from idiomgrid.spec.benchmark import OUTSIDE

_AXES = ("condition", "model", "variant")
_GRID = ("name", "models", "variants", "conditions")
_ABSENT = object()

Overrides = dict[tuple[str, str], dict[str, Any]]
"""An axis and a name on it, to the dotted settings that hold there."""


class _EntangledError(Exception):
    """A setting varies with more than one axis."""


@dataclass(frozen=True)
class _Row:
    condition: str
    model: str
    variant: str
    base: str
    entry: dict[str, Any]
    """The model's."""
    settings: dict[str, Any]


def as_yaml(boards: Sequence[Board]) -> str:
    every = list({row.results[0].row_key: row for board in boards for row in board.rows}.values())
    rows = [row for row in every if row.record.variant != OUTSIDE]
    names = sorted({row.record.benchmark.partition("/")[0] for row in rows})
    if len(names) != 1:
        raise InputError(
            f"--format yaml repeats one benchmark's rows; name one ({', '.join(names) or 'none ran here'})"
        )
    if not all(row.record.origin for row in rows):
        raise InputError(f"an older release ran {names[0]}; `idiomgrid run` records how, without training")
    found = _renamed(list(map(_row, rows)))
    try:
        content = _benchmark(found)
    except _EntangledError:
        try:
            content = _benchmark([replace(row, variant=f"{row.variant} of {row.model}") for row in found])
        except _EntangledError as error:
            raise InputError(f"no one file gives these rows their {error}; pick fewer with --only") from None
    versions = {
        f"{name} {number}" for row in rows if row.record.origin for name, number in row.record.origin.versions.items()
    }
    ran_with = ", ".join(sorted(versions)) or "unknown versions"
    comments = [f"Repeats {len(rows)} row{'s' * (len(rows) > 1)}, which ran with {ran_with}."]
    comments += ["Outside predictions are left out."] * (len(rows) < len(every))
    if len({row.condition for row in found}) * len({(row.model, row.variant) for row in found}) > len(found):
        comments.append("It also asks for these models on the conditions that they lacked.")
    yaml, output = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output, yaml.width = False, 120
    yaml.dump({"name": names[0]} | content, output)
    used = {name: commit for row in rows for name, commit in row.record.revisions.items() if commit}
    comments += [f"Not pinned here: {name}@{commit}" for name, commit in used.items() if commit not in repr(content)]
    return "".join(f"# {one_line(comment)}\n" for comment in comments) + output.getvalue()


def _row(row: Row) -> _Row:
    record = row.record
    assert record.origin

    def pinned(value: Any) -> Any:
        if isinstance(value, dict):
            revision = isinstance(value.get("id"), str) and record.revisions.get(value["id"])
            return {name: pinned(entry) for name, entry in value.items()} | ({"revision": revision} if revision else {})
        return list(map(pinned, value)) if isinstance(value, list) else value

    whole = pinned(record.origin.benchmark)
    entry = {name: value for name, value in whole["models"][0].items() if name not in ("name", "set", "variants")}
    settings = {name: value for name, value in whole.items() if name not in _GRID} | {"seeds": row.seeds}
    condition = record.benchmark.partition("/")[2]
    return _Row(condition, record.model, record.variant, record.method or record.variant, entry, settings)


def _renamed(rows: list[_Row]) -> list[_Row]:
    """A file may not list a name twice, as a store may: one model at two revisions, or a variant with two prompts."""
    found, counts = [], Counter[tuple[str, str, str]]()
    for row in rows:
        entries = dict.fromkeys(repr(other.entry) for other in rows if other.model == row.model)
        number = list(entries).index(repr(row.entry)) + 1
        model = row.model + f"-{number}" * (number > 1)
        counts[key := (row.condition, model, row.variant)] += 1
        found.append(replace(row, model=model, variant=row.variant + f"-{counts[key]}" * (counts[key] > 1)))
    return found


def _benchmark(rows: Sequence[_Row]) -> dict[str, Any]:
    own: Overrides = {(axis, getattr(row, axis)): {} for row in rows for axis in _AXES}
    shared = _factored(rows, [row.settings for row in rows], "", own)
    variants = {
        row.variant: {"name": row.variant, "base": row.base, "set": own["variant", row.variant]} for row in rows
    }
    models = [
        {"name": same[0].model, **same[0].entry, "set": own["model", same[0].model]}
        | {"variants": list(dict.fromkeys(row.variant for row in same))}
        for same in grouped(rows, lambda row: row.model)
    ]
    conditions = {row.condition: own["condition", row.condition] for row in rows}
    grid = {"models": models, "variants": list(variants.values())}
    return shared | grid | ({"conditions": conditions} if any(conditions) else {})


def _factored(rows: Sequence[_Row], values: Sequence[Any], name: str, own: Overrides) -> Any:
    """What all rows share of a setting. What they do not share goes to the axis that decides it."""
    if all(value == values[0] for value in values):
        return values[0]
    present = [value for value in values if value is not _ABSENT]
    if all(isinstance(value, dict) and not any("." in key for key in value) for value in present):
        inner = {
            key: _factored(
                rows, [_ABSENT if one is _ABSENT else one.get(key, _ABSENT) for one in values], f"{name}{key}.", own
            )
            for key in dict.fromkeys(key for value in present for key in value)
        }
        return _present(inner) or (_ABSENT if name else {})
    for axis in _AXES:
        decided = {getattr(row, axis): value for row, value in zip(rows, values, strict=True)}
        if all(decided[getattr(row, axis)] == value for row, value in zip(rows, values, strict=True)):
            for where, value in _present(decided).items():
                own[axis, where][name[:-1]] = value
            return _ABSENT
    raise _EntangledError(name[:-1])


def _present(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not _ABSENT}
