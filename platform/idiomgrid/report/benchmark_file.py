"""A benchmark file that plans exactly some rows, made from what each of their cells recorded.

Each setting is written once, at the widest level whose rows all agree on it: the file, a condition, a variant or a
model. A model is listed once for each set of settings that it has, and a condition with other rows lists its own.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from ruamel.yaml import YAML

from idiomgrid.errors import InputError
from idiomgrid.report.board import Board
from idiomgrid.report.identity import grouped
from idiomgrid.report.naming import counted
from idiomgrid.report.rows import Row
from idiomgrid.report.tables import one_line
from idiomgrid.spec.benchmark import OUTSIDE

_GRID = ("name", "plugins", "models", "variants", "conditions")


@dataclass
class _FileRow:
    condition: str
    model: str
    variant: str
    base: str
    entry: dict[str, Any]
    """The model's."""
    settings: dict[str, Any]
    """Those that are still to be written. A section, such as `data`, stays whole, since a part may not be valid."""
    plugins: list[str]


def as_yaml(boards: Sequence[Board]) -> str:
    """The text of a benchmark file that plans these boards' rows."""
    # A row that was scored in several ways is on several boards.
    by_key = {row.results[0].row_key: row for row in chain.from_iterable(board.rows for board in boards)}
    every = list(by_key.values())
    rows = [row for row in every if row.record.variant != OUTSIDE]
    names = sorted({row.record.benchmark.partition("/")[0] for row in rows})
    if len(names) != 1:
        raise InputError(
            f"--format yaml repeats one benchmark's rows; name one ({', '.join(names) or 'none ran here'})"
        )
    if not all(row.record.origin for row in rows):
        raise InputError(f"an older release ran {names[0]}; `idiomgrid run` records how, without training")
    # Of rows with the same names, a full one keeps them rather than a sample, and otherwise the oldest.
    rows.sort(key=lambda row: (bool(row.record.data and row.record.data.sampled_from), row.first_run))
    file_rows = list(map(_file_row, rows))
    renamed = _rename_namesakes(file_rows)
    content = {"name": names[0]} | _benchmark(file_rows)

    versions = _versions(rows)
    comments = [f"Repeats {counted(len(rows), 'row')}, which ran with {', '.join(versions) or 'unknown versions'}."]
    if len(rows) < len(every):
        comments.append("Outside predictions are left out.")
    comments += [f"{new} is a second {old} of the same model, with other settings." for new, old in renamed.items()]
    yaml, output = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output, yaml.width = False, 120
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump(content, output)
    text = output.getvalue()
    used: dict[str, str] = {}
    for row in rows:
        used |= {name: commit for name, commit in row.record.revisions.items() if commit}
    comments += [f"Not pinned here: {name}@{commit}" for name, commit in used.items() if commit not in text]
    return "".join(f"# {one_line(comment)}\n" for comment in comments) + text


def _versions(rows: Sequence[Row]) -> list[str]:
    """Each library and version that any of the rows ran with."""
    found: set[str] = set()
    for row in rows:
        if row.record.origin:
            found |= {f"{name} {number}" for name, number in row.record.origin.versions.items()}
    return sorted(found)


def _file_row(row: Row) -> _FileRow:
    record = row.record
    assert record.origin

    def pinned(value: Any) -> Any:
        if isinstance(value, dict):
            revision = isinstance(value.get("id"), str) and record.revisions.get(value["id"])
            return {name: pinned(entry) for name, entry in value.items()} | ({"revision": revision} if revision else {})
        return list(map(pinned, value)) if isinstance(value, list) else value

    whole = pinned(record.origin.benchmark)
    return _FileRow(
        condition=record.benchmark.partition("/")[2],
        model=record.model,
        variant=record.variant,
        base=record.method or record.variant,
        entry={name: value for name, value in whole["models"][0].items() if name not in ("name", "set", "variants")},
        settings={name: value for name, value in whole.items() if name not in _GRID} | {"seeds": row.seeds},
        plugins=whole.get("plugins", []),
    )


def _rename_namesakes(rows: Sequence[_FileRow]) -> dict[str, str]:
    """A store may have a model and variant twice, as with two prompts, and a file may not. Gives new names to old."""
    taken = {row.variant for row in rows}
    seen: set[tuple[str, str, str]] = set()
    bases: dict[str, str] = {}
    renamed = {}
    for row in rows:
        old, number = row.variant, 1
        while (row.condition, row.model, row.variant) in seen or bases.setdefault(row.variant, row.base) != row.base:
            number += 1
            if f"{old}-{number}" not in taken:
                row.variant = f"{old}-{number}"
        seen.add((row.condition, row.model, row.variant))
        if row.variant != old:
            renamed[row.variant] = old
    return renamed


def _benchmark(rows: Sequence[_FileRow]) -> dict[str, Any]:
    plugins = list(dict.fromkeys(chain.from_iterable(row.plugins for row in rows)))
    content = ({"plugins": plugins} if plugins else {}) | _take_shared(rows)
    by_condition = {same[0].condition: same for same in grouped(rows, lambda row: row.condition)}
    conditions = {name: _take_shared(own) for name, own in by_condition.items()}
    variants = [
        _without_empty({"name": same[0].variant, "base": same[0].base, "set": _take_shared(same, but="task")})
        for same in grouped(rows, lambda row: row.variant)
    ]
    models = {name: _models(own) for name, own in by_condition.items()}
    usual = max(grouped(models.values(), repr), key=len)[0]
    for name, own in models.items():
        if own != usual:
            conditions[name]["models"] = own
    content |= {"models": usual, "variants": variants}
    return content | ({"conditions": conditions} if any(conditions) else {})


def _models(rows: Sequence[_FileRow]) -> list[dict[str, Any]]:
    """An entry for each model and set of settings, with the variants that have them."""
    entries = []
    for same in grouped(rows, lambda row: repr([row.model, row.entry, row.settings])):
        entry = _without_empty({"name": same[0].model, **same[0].entry, "set": same[0].settings})
        entries.append(entry | {"variants": [row.variant for row in same]})
    return entries


def _take_shared(rows: Sequence[_FileRow], but: str = "") -> dict[str, Any]:
    """Takes the settings that all these rows have alike away from them, and gives those."""
    shared = {
        name: value
        for name, value in rows[0].settings.items()
        if name != but and all(name in row.settings and row.settings[name] == value for row in rows)
    }
    for row in rows:
        row.settings = {name: value for name, value in row.settings.items() if name not in shared}
    return shared


def _without_empty(entry: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in entry.items() if name != "set" or value}
