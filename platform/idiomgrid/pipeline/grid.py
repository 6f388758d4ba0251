"""Finds a benchmark's file and expands it into cells."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from idiomgrid.data.text import read_text
from idiomgrid.errors import InputError, suggest
from idiomgrid.plugins import PluginFile, PluginFiles
from idiomgrid.spec.base import Overrides, Settings
from idiomgrid.spec.benchmark import OUTSIDE, Benchmark, Cell, Variant
from idiomgrid.spec.data import data_location
from idiomgrid.spec.loading import Document, overridden
from idiomgrid.spec.model import ModelEntry
from idiomgrid.spec.shipped import SHIPPED
from idiomgrid.tasks.base import METHODS, TASKS, task_named

Selection = Mapping[str, Sequence[str]]
"""`model`, `variant`, `seed` or `benchmark`, to the values to keep."""
_NOT_INCLUDED = ("name", "plugins", "models", "variants", "seeds", "conditions")


class _PluginPaths(Settings, extra="ignore", frozen=True):
    """Read first, since plug-ins decide which other settings there are."""

    plugins: tuple[Path, ...] = ()


def find_document(name: str, shipped: Path = SHIPPED, beside: Path = Path()) -> Document:
    """A YAML file by its path, or a shipped one by its name."""
    names = {path.stem: path for path in shipped.glob("*.yaml")}
    path = names.get(name, beside / Path(name).expanduser())
    if not path.is_file():
        raise InputError(f"{name}: neither a file nor a shipped name; {suggest(name, names)}")
    # Text pasted from a web page has no-break spaces where YAML needs plain ones.
    return Document(path.resolve(), read_text(path).replace("\N{NO-BREAK SPACE}", " "))


def default_document(task: str) -> Document:
    """The default settings, for a task that has no shipped benchmark to borrow them from."""
    content = {"task": task, "models": ["HuggingFaceTB/SmolLM2-135M-Instruct"], "variants": ["zero_shot"]}
    return Document(Path.cwd() / task, json.dumps(content))


def matches(selection: Selection, **names: object) -> bool:
    return all(str(names[key]) in wanted for key, wanted in selection.items())


@dataclass(frozen=True)
class Grid:
    document: Document
    overrides: Overrides = field(default_factory=dict)
    """These win over the file, its conditions and its models' own settings."""

    @cached_property
    def _content(self) -> dict[str, Any]:
        """Each benchmark under `include`, or each of its conditions, becomes a condition of this one."""
        content = self.document.content()
        included = content.pop("include", [])
        if not isinstance(included, list):
            raise InputError(f"{self.document.path}: include: expected a list of benchmarks")
        for name in included:
            document = find_document(str(name), beside=self.document.path.parent)
            other = document.content()
            own = {key: value for key, value in other.items() if key not in _NOT_INCLUDED}
            if isinstance(own.get("data"), dict) and own["data"].get("path"):
                own["data"]["path"] = str(data_location(own["data"]["path"], document.path.parent))
            for condition, differences in (other.get("conditions") or {"": {}}).items():
                label = "-".join(filter(None, [other["name"], condition]))
                content.setdefault("conditions", {})[label] = own | differences
        return content

    def raw(self, *layers: Overrides) -> dict[str, Any]:
        raw = self._content
        for layer in (*layers, self.overrides):
            raw = overridden(raw, layer)
        return raw

    def _beside(self, path: Path | str) -> Path:
        return self.document.path.parent / Path(str(path).replace("\\", "/")).expanduser()

    @cached_property
    def plugins(self) -> PluginFiles:
        paths = [self._beside(path) for path in self.document.validate(_PluginPaths, self.raw()).plugins]
        if missing := [path for path in paths if not path.is_file()]:
            raise InputError(*(f"{self.document.path}: plugins: there is no file {path}" for path in missing))
        files = tuple(PluginFile(path.name, read_text(path)) for path in paths)
        if len({file.module for file in files}) < len(files):
            raise InputError(f"{self.document.path}: plugins: two files have one name; rename one")
        return PluginFiles(files)

    def settings(self, *layers: Overrides) -> Benchmark:
        """Loads the benchmark's plug-ins too."""
        self.plugins.load()
        benchmark = self.document.validate(Benchmark, self.raw(*layers))
        if benchmark.task not in TASKS:
            raise InputError(f"{self.document.path}: unknown task {benchmark.task!r}; {suggest(benchmark.task, TASKS)}")
        data = benchmark.data
        if data.path is not None:
            data = data.model_copy(update={"path": data_location(data.path, self.document.path.parent)})
        return benchmark.model_copy(update={"data": data, "plugins": tuple(map(self._beside, benchmark.plugins))})

    def cells(self, selection: Selection | None = None) -> list[Cell]:
        cells = []
        for condition, differences in (self.settings().conditions or {"": {}}).items():
            benchmark = self.settings(differences)
            self._check(benchmark)
            name = "/".join(filter(None, [benchmark.name, condition]))
            for model, variant in _rows(benchmark):
                settings = self.settings(differences, model.set, variant.set).model_copy(update={"name": name})
                self._check_options(settings)
                cells += [
                    Cell(settings, model, variant.name, seed, variant.base, plugins=self.plugins)
                    for seed in settings.seeds
                ]
        if not cells:
            raise InputError(f"{self.document.path}: no model takes any of the benchmark's variants")
        return _select(cells, selection or {})

    def _check(self, benchmark: Benchmark) -> None:
        methods = task_named(benchmark.task).methods
        problems = []
        for variant in benchmark.variants:
            if variant.base not in methods:
                what = "variant" if variant.name == variant.base else "base"
                problems.append(f"unknown {what} {variant.base!r}; {suggest(variant.base, methods)}")
            elif variant.name != variant.base and variant.name in (*methods, OUTSIDE):
                problems.append(f"a variant of {variant.base} cannot be named {variant.name}, which means another")
        known = {*methods, *(variant.name for variant in benchmark.variants)}
        named = [name for model in benchmark.models for name in model.variants or ()]
        problems += [f"unknown variant {name!r}; {suggest(name, known)}" for name in named if name not in known]
        rows = Counter((model.name, row.name, seed) for model, row in _rows(benchmark) for seed in benchmark.seeds)
        problems += [
            f"{model} {variant} seed {seed} is listed twice; give each model and variant a name of its own"
            for (model, variant, seed), count in rows.items()
            if count > 1
        ]
        if problems:
            raise InputError(*(f"{self.document.path}: {problem}" for problem in problems))

    def _check_options(self, settings: Benchmark) -> None:
        for name in settings.options:
            if name not in METHODS:
                raise InputError(f"{self.document.path}: options.{name}: no such method; {suggest(name, METHODS)}")
            settings.options_of(name, METHODS[name].Options)


def _rows(benchmark: Benchmark) -> list[tuple[ModelEntry, Variant]]:
    return [
        (model, variant)
        for model in benchmark.models
        for variant in benchmark.variants
        if model.variants is None or variant.name in model.variants
    ]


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
