"""What a cell's record keeps so that a colleague can repeat it."""

from collections.abc import Collection
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from idiomgrid.pipeline.grid import GridCell, portable
from idiomgrid.pipeline.importing import Source
from idiomgrid.spec.base import checkpoints_in
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.sections import WithSections
from idiomgrid.store.cells import Origin


@cache
def _versions() -> dict[str, str]:
    found = {}
    for name in ("idiomgrid", "torch", "transformers"):
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def _written(settings: WithSections, used: Collection[str]) -> dict[str, Any]:
    """Defaults are left out, as some depend on the model. Those that name a used checkpoint stay, to be pinned."""
    written, groups = settings.model_dump(mode="json", exclude_unset=True), dict(settings)
    for name, section_type in settings.sections().items():
        if name not in groups:
            with suppress(ValidationError):
                groups[name] = section_type()
    for name, group in groups.items():
        if isinstance(group, WithSections):
            written[name] = _written(group, used)
        elif isinstance(group, BaseModel) and any(checkpoint.id in used for checkpoint in checkpoints_in(group)):
            written[name] = group.model_dump(mode="json")
    return {name: value for name, value in written.items() if value != {}}


def _data(source: Source) -> dict[str, Any]:
    written = portable(source.settings) | {"split_version": source.split_version}
    if source.pinned_path != source.settings.path:
        written["path"] = str(source.pinned_path)
    return written | ({"train": _data(source.training)} if source.training else {})


def origin_of(cell: Cell, source: Source, used: Collection[str]) -> Origin:
    """`used` are the ids of the cell's checkpoints."""
    shared = _written(cell.settings, used)
    benchmark = {name: value for name, value in shared.items() if name not in ("conditions", "tracking_uri")} | {
        "data": _data(source),
        "models": [cell.model.model_dump(mode="json", exclude_unset=True, exclude={"set", "variants"})],
        "variants": [{"name": cell.variant, "base": cell.method}],
        "seeds": [cell.seed],
    }
    if not isinstance(cell, GridCell):
        return Origin(benchmark=benchmark, versions=_versions())
    overrides = {name: value for name, value in cell.overrides.items() if "tracking_uri" not in f"{name} {value}"}
    overrides = to_jsonable_python(overrides, fallback=str)
    return Origin(file=cell.file, overrides=overrides, benchmark=benchmark, versions=_versions())
