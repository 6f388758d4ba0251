"""Finds a benchmark's file and expands it into cells."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from idiomgrid.data.text import read_text
from idiomgrid.errors import InputError, suggest
from idiomgrid.spec.benchmark import Benchmark, Cell, Overrides
from idiomgrid.spec.loading import Document, overridden
from idiomgrid.spec.shipped import SHIPPED
from idiomgrid.tasks.base import task_named

Selection = Mapping[str, Sequence[str]]
"""`model`, `variant`, `seed` or `benchmark`, to the values to keep."""


def find_document(name: str, shipped: Path = SHIPPED, beside: Path = Path()) -> Document:
    """A YAML file by its path, or a shipped one by its name."""
    names = {path.stem: path for path in shipped.glob("*.yaml")}
    path = names.get(name, beside / Path(name).expanduser())
    if not path.is_file():
        raise InputError(f"{name}: neither a file nor a shipped name; {suggest(name, names)}")
    # Text pasted from a web page has no-break spaces where YAML needs plain ones.
    return Document(path.resolve(), read_text(path).replace("\N{NO-BREAK SPACE}", " "))


def matches(selection: Selection, **names: object) -> bool:
    return all(str(names[key]) in wanted for key, wanted in selection.items())


@dataclass(frozen=True)
class Grid:
    document: Document
    overrides: Overrides = field(default_factory=dict)
    """These win over the file, its conditions and its models' own settings."""

    @cached_property
    def _content(self) -> dict[str, Any]:
        return self.document.content()

    def raw(self, *layers: Overrides) -> dict[str, Any]:
        raw = self._content
        for layer in (*layers, self.overrides):
            raw = overridden(raw, layer)
        return raw

    def settings(self, *layers: Overrides) -> Benchmark:
        benchmark = self.document.validate(Benchmark, self.raw(*layers))
        if benchmark.data.path is None:
            return benchmark
        path = self.document.path.parent / Path(str(benchmark.data.path).replace("\\", "/")).expanduser()
        return benchmark.model_copy(update={"data": benchmark.data.model_copy(update={"path": path})})

    def cells(self, selection: Selection | None = None) -> list[Cell]:
        cells = []
        for condition, differences in (self.settings().conditions or {"": {}}).items():
            benchmark = self.settings(differences)
            self._check(benchmark)
            name = "/".join(filter(None, [benchmark.name, condition]))
            for model in benchmark.models:
                settings = self.settings(differences, model.set).model_copy(update={"name": name})
                cells += [
                    Cell(settings, model, variant, seed)
                    for variant in benchmark.variants
                    if model.variants is None or variant in model.variants
                    for seed in settings.seeds
                ]
        if not cells:
            raise InputError(f"{self.document.path}: no model takes any of the benchmark's variants")
        return _select(cells, selection or {})

    def _check(self, benchmark: Benchmark) -> None:
        known = task_named(benchmark.task).VARIANTS
        named = [*benchmark.variants, *(variant for model in benchmark.models for variant in model.variants or ())]
        problems = [f"unknown variant {name!r}; {suggest(name, known)}" for name in named if name not in known]
        rows = Counter(
            (model.name, variant, seed)
            for model in benchmark.models
            for variant in benchmark.variants
            if model.variants is None or variant in model.variants
            for seed in benchmark.seeds
        )
        problems += [
            f"{model} {variant} seed {seed} is listed twice; give each model a name of its own"
            for (model, variant, seed), count in rows.items()
            if count > 1
        ]
        if problems:
            raise InputError(*(f"{self.document.path}: {problem}" for problem in problems))


def _select(cells: list[Cell], selection: Selection) -> list[Cell]:
    names = [
        {"benchmark": cell.settings.name, "model": cell.model.name, "variant": cell.variant, "seed": str(cell.seed)}
        for cell in cells
    ]
    by_id = {cell.model.id: cell.model.name for cell in cells}
    selection = {
        key: [by_id.get(value, value) if key == "model" and value not in by_id.values() else value for value in wanted]
        for key, wanted in selection.items()
    }
    for key, wanted in selection.items():
        present = {entry[key] for entry in names}
        if unknown := [value for value in wanted if value not in present]:
            raise InputError(f"--only {key}={unknown[0]}: no such cell; {suggest(unknown[0], present)}")
    chosen = [cell for cell, entry in zip(cells, names, strict=True) if matches(selection, **entry)]
    if not chosen:
        raise InputError("no cell matches every --only at once")
    return chosen
