"""Finds a benchmark's file and expands it into cells."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import product
from pathlib import Path
from typing import Any

from idiomgrid.api.tasks.base import METHODS, TASKS, task_named
from idiomgrid.data.text import read_text
from idiomgrid.errors import InputError, suggest
from idiomgrid.plugins import PluginFiles
from idiomgrid.spec.base import Overrides, Settings
from idiomgrid.spec.benchmark import OUTSIDE, Benchmark, Cell, Variant
from idiomgrid.spec.data import Data, data_location
from idiomgrid.spec.loading import Document, overridden
from idiomgrid.spec.model import ModelEntry
from idiomgrid.spec.shipped import SHIPPED

Selection = Mapping[str, Sequence[str]]
"""`model`, `variant`, `seed` or `benchmark`, to the values to keep."""
_NOT_INCLUDED = ("name", "plugins", "models", "variants", "seeds", "conditions")
_OF_A_SET = ("name", "about", "url", "files", "checksums", "reader")
_OF_A_SOURCE = ("path", *_OF_A_SET, "columns", "language", "sheets", "first_option", "config", "splits", "ignore")
"""What `data.source` takes from a benchmark: where its data is and how to read it, but not which rows it keeps."""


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


def names_a_path(value: object) -> bool:
    return isinstance(value, str | Path) and value not in [path.stem for path in SHIPPED.glob("*.yaml")]


def _merged(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _merged(under.get(key), value) for key, value in over.items()}
    return over


def default_document(task: str) -> Document:
    """The default settings, for a task that has no shipped benchmark to borrow them from."""
    content = {"task": task, "models": ["HuggingFaceTB/SmolLM2-135M-Instruct"], "variants": ["zero_shot"]}
    return Document(Path.cwd() / task, json.dumps(content))


def matches(selection: Selection, **names: object) -> bool:
    return all(str(names[key]) in wanted for key, wanted in selection.items())


@dataclass(frozen=True, kw_only=True)
class GridCell(Cell):
    file: str
    """The benchmark's path, or its name if it is shipped."""
    overrides: Overrides
    included: bool
    """One set among several. It is left out if its data is not there, or if its model cannot take it."""


def portable(data: Data) -> dict[str, Any]:
    """The settings as they were written, with a shipped set named by `source` and not by this installation's paths."""
    written = data.model_dump(mode="json", exclude_unset=True, exclude={"train"})
    if data.name and not names_a_path(data.name):
        shipped = Data.model_validate(Grid(find_document(data.name)).raw()["data"])
        if all(getattr(data, name) == getattr(shipped, name) for name in _OF_A_SET):
            return {"source": data.name} | {name: value for name, value in written.items() if name not in _OF_A_SET}
    return written


@dataclass(frozen=True)
class Grid:
    document: Document
    overrides: Overrides = field(default_factory=dict)
    """These win over the file, its conditions and its models' own settings."""
    parents: tuple[Path, ...] = ()
    """The files that led here by `include`, `beside`, `data.source` or `data.train`."""

    def _other(self, name: object) -> "Grid":
        document = find_document(str(name), beside=self.document.path.parent)
        if document.path in self.parents:
            raise InputError(f"{self.document.path}: {name} refers back to this file")
        return Grid(document, parents=(*self.parents, self.document.path))

    @cached_property
    def _layers(self) -> tuple[dict[str, Any], Overrides]:
        """The file and the overrides. Each included benchmark, or each of its conditions, becomes a condition."""
        content, overrides = self.document.content(), dict(self.overrides)
        content.pop("beside", None)
        included = content.pop("include", [])
        if not isinstance(included, list):
            raise InputError(f"{self.document.path}: include: expected a list of benchmarks")
        if not included:
            return content, overrides
        content = overridden(content, {key: overrides.pop(key) for key in overrides.keys() & {"data.path", "plugins"}})
        plugins = [*map(self._beside, content.get("plugins") or ())]
        conditions: dict[str, Overrides] = {}
        for other in map(self._other, included):
            whole = other.raw()
            content.setdefault("task", whole.get("task", "explain"))
            plugins += map(other._beside, whole.get("plugins") or ())
            # The sets of an included suite keep their own names.
            prefix = "" if "include" in other.document.content() else whole["name"]
            for condition, differences in (whole.get("conditions") or {"": {}}).items():
                label = "-".join(filter(None, [prefix, condition]))
                if label in conditions:
                    raise InputError(f"{self.document.path}: include: two benchmarks are named {label}")
                conditions[label] = self._included(other.raw(differences), content)
        path = self._data(content).get("path")
        if path and all(own["data"]["path"] != path for own in conditions.values()):
            raise InputError(f"{self.document.path}: {path} is unused, as each included set names its own data")
        content["conditions"] = (content.get("conditions") or {}) | conditions
        return content | {"plugins": [*dict.fromkeys(str(path.resolve()) for path in plugins)]}, overrides

    def _included(self, own: dict[str, Any], content: dict[str, Any]) -> Overrides:
        """The including file's settings win over a set's own, but for its task and its path."""
        path = own["data"].get("path") or self._data(content).get("path")
        merged = {key: _merged(own[key], content.get(key, own[key])) for key in own if key not in _NOT_INCLUDED}
        return merged | {"task": own.get("task", content["task"]), "data": merged["data"] | {"path": path}}

    def raw(self, *layers: Overrides) -> dict[str, Any]:
        content, overrides = self._layers
        raw = reduce(overridden, (*layers, overrides), content)
        return raw | {"data": self._data(raw)}

    def _data(self, raw: dict[str, Any]) -> dict[str, Any]:
        """The `data` settings, with absolute paths, and with what `source` and `train` stand for."""
        data = raw.get("data") or {}
        if not isinstance(data, dict):
            raise InputError(f"{self.document.path}: data: expected settings, as in `data: {{path: {data}}}`")
        data = {name: value for name, value in data.items() if value is not None}
        for name in data.keys() & {"path", "reader", "checksums"}:
            data[name] = str(data_location(data[name], self.document.path.parent))
        source = data.pop("source", None)
        if source:
            if data.keys() & {"url", "files", "reader"}:
                raise InputError(f"{self.document.path}: data.source: this benchmark has a set of its own")
            theirs = self._data_of(source, raw)
            data = _merged({name: theirs[name] for name in theirs.keys() & _OF_A_SOURCE}, data)
        if data.get("files"):
            data.setdefault("name", self.document.path.stem)
        train = data.get("train")
        if train:
            # `--set data.train.limit=…` turns a bare name into {id: name, limit: …}.
            train = dict(train) if isinstance(train, dict) else {"id": str(train)}
            inherited = {name: data[name] for name in data.keys() & {"limit", "split_version"}}
            named = self._train(train.pop("id", None), raw)
            data["train"] = inherited | _merged(named, self._data(raw | {"data": train}))
        return data

    def _data_of(self, name: str, raw: dict[str, Any]) -> dict[str, Any]:
        other = self._other(name).raw()
        task = other.get("task", "explain")
        if task != raw.get("task", "explain"):
            raise InputError(f"{self.document.path}: the data of {name} is for another task, {task}")
        return other["data"]

    def _train(self, name: str | None, raw: dict[str, Any]) -> dict[str, Any]:
        """A table is read as this benchmark's own is, and none of its rows is held back for testing."""
        if name is None:
            return {}
        if not names_a_path(name) or name.endswith((".yaml", ".yml")):
            return self._data_of(name, raw)
        own = {} if raw["data"].keys() & {"files", "source"} else raw["data"]
        reading = {key: own[key] for key in own.keys() & {"columns", "language", "first_option"}}
        return reading | {"path": str(data_location(name, self.document.path.parent)), "split": {"test": 0}}

    def _beside(self, path: Path | str) -> Path:
        return self.document.path.parent / Path(str(path).replace("\\", "/")).expanduser()

    @cached_property
    def plugins(self) -> PluginFiles:
        paths = [self._beside(path) for path in self.document.validate(_PluginPaths, self.raw()).plugins]
        missing = [path for path in paths if not path.is_file()]
        if missing:
            raise InputError(*(f"{self.document.path}: plugins: there is no file {path}" for path in missing))
        return PluginFiles.read(paths, read_text)

    def settings(self, *layers: Overrides) -> Benchmark:
        """Loads the benchmark's plug-ins too."""
        self.plugins.load()
        benchmark = self.document.validate(Benchmark, self.raw(*layers))
        if benchmark.task not in TASKS:
            raise InputError(f"{self.document.path}: unknown task {benchmark.task!r}; {suggest(benchmark.task, TASKS)}")
        return benchmark.model_copy(update={"plugins": tuple(map(self._beside, benchmark.plugins))})

    def cells(self, selection: Selection | None = None) -> list[Cell]:
        return _select([*self._own_cells(), *self._cells_beside()], selection or {})

    def _cells_beside(self) -> list[Cell]:
        """Of the benchmarks under `beside`. They describe this one as it is written, so an override leaves them out."""
        names = self.document.content().get("beside", [])
        if not isinstance(names, list):
            raise InputError(f"{self.document.path}: beside: expected a list of benchmarks")
        return [] if self.overrides else [cell for name in names for cell in self._other(name).cells()]

    def _own_cells(self) -> list[Cell]:
        cells: list[Cell] = []
        path = self.document.path
        shared: dict[str, Any] = {
            "plugins": self.plugins,
            "file": path.stem if path.parent == SHIPPED else str(path),
            "overrides": self.overrides,
            "included": bool(self.document.content().get("include")),
        }
        for condition, differences in (self.settings().conditions or {"": {}}).items():
            benchmark = self.settings(differences)
            self._check(benchmark)
            name = "/".join(filter(None, [benchmark.name, condition]))
            for model, variant in _rows(benchmark):
                settings = self.settings(differences, model.set, variant.set).model_copy(update={"name": name})
                self._check_options(settings)
                cells += [
                    GridCell(settings, model, variant.name, seed, variant.base, **shared) for seed in settings.seeds
                ]
        if not cells:
            raise InputError(f"{self.document.path}: no model takes any of the benchmark's variants")
        return cells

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
    """Each model with each variant that it takes."""
    pairs = product(benchmark.models, benchmark.variants)
    return [(model, variant) for model, variant in pairs if model.variants is None or variant.name in model.variants]


def _select(cells: list[Cell], selection: Selection) -> list[Cell]:
    names = [
        {"benchmark": cell.settings.name, "model": cell.model.name, "variant": cell.variant, "seed": str(cell.seed)}
        for cell in cells
    ]
    by_id = {cell.model.id: cell.model.name for cell in cells}
    if "model" in selection:
        # A model may be named by its id too.
        models = [value if value in by_id.values() else by_id.get(value, value) for value in selection["model"]]
        selection = {**selection, "model": models}
    for key, wanted in selection.items():
        present = {entry[key] for entry in names}
        unknown = [value for value in wanted if value not in present]
        if unknown:
            raise InputError(f"--only {key}={unknown[0]}: no such cell; {suggest(unknown[0], present)}")
    chosen = [cell for cell, entry in zip(cells, names, strict=True) if matches(selection, **entry)]
    if not chosen:
        raise InputError("no cell matches every --only at once")
    return chosen
