"""Plug-ins by kind and name, each with the place that registered it."""

import inspect
import linecache
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

from idiomgrid.errors import InputError, StepError, suggest
from idiomgrid.plugins.reach import Definition, code_digest

T = TypeVar("T")

FILE_MODULE_PREFIX = "idiomgrid_plugin_"
"""Stands before the name of a user's file as a module, so that it hides no installed one."""
loading_lock = threading.RLock()
loaded_sources: dict[str, str] = {}
"""The text of each of the users' files that are loaded now, by its name."""

_registries: list["Registry[Any]"] = []


class Registry(Mapping[str, T]):
    """Plug-ins of one kind, by name. Ours and the installed ones are imported on first use."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._plugins: dict[str, T] = {}
        self._definitions: dict[str, Definition] = {}
        _registries.append(self)

    def add(self, name: str, plugin: T) -> T:
        """Registers a plug-in. A module that is run again, as a notebook's cell is, replaces its earlier one."""
        definition, earlier = _registering_statement(), self._definitions.get(name)
        if definition:
            import_built_in()
        is_run_again = (
            definition and earlier and definition.module == earlier.module and FILE_MODULE_PREFIX not in earlier.module
        )
        if name in self._plugins and not is_run_again:
            owner = f"{earlier.file} defines" if earlier else "idiomgrid has"
            raise InputError(f"{owner} a {self.kind} named {name!r} already; choose another name")
        self._plugins[name] = plugin
        if definition:
            self._definitions[name] = definition
        return plugin

    def instance_of(self, name: str) -> Any:
        """A decorator that registers an instance of its class, under a `name` that the instance knows."""

        def register(plugin_type: Any) -> Any:
            plugin = plugin_type()
            plugin.name = name
            self.add(name, plugin)
            return plugin_type

        return register

    def named(self, name: str) -> T:
        """The plug-in that a user has asked for, or an InputError that suggests another name."""
        if name not in self:
            raise InputError(
                f"unknown {self.kind} {name!r}; {suggest(name, self)}",
                f"A {self.kind} of your own needs its file under `plugins:`, or its package on every node",
            )
        return self[name]

    def origin(self, name: str) -> str | None:
        """A digest of the code behind a user's plug-in, for the steps that it decides. Ours have versions instead."""
        definition = self._definitions.get(name) if name in self else None
        if definition is None:
            return None
        registering_lines = [
            other.line
            for registry in _registries
            for other in registry._definitions.values()
            if (other.file, other.source) == (definition.file, definition.source)
        ]
        return code_digest(definition, registering_lines, _rest_of_package(definition), loaded_sources)

    def _complete(self) -> dict[str, T]:
        import_built_in()
        _load_entry_points()
        return self._plugins

    def __getitem__(self, name: str) -> T:
        if name not in self._plugins:
            import_built_in()  # First, so that reading a store runs no installed plug-in.
        return self._plugins[name] if name in self._plugins else self._complete()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._complete()))

    def __len__(self) -> int:
        return len(self._complete())


def import_built_in() -> None:
    """Has our own plug-ins register themselves."""
    for package in ("idiomgrid.models", "idiomgrid.builtin"):
        for module in import_module(package).MODULES:
            import_module(f"{package}.{module}")


def forget_module(module: str) -> None:
    """Removes all that a user's module has registered."""
    for registry in _registries:
        names = [name for name, definition in registry._definitions.items() if definition.module == module]
        for name in names:
            del registry._plugins[name], registry._definitions[name]


def _registering_statement() -> Definition | None:
    """Who is registering: the nearest module that is being run, unless it is ours."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    frame = next(frame for frame in frames if frame.f_code.co_name in ("<module>", "_bootstrap"))
    module, file = frame.f_globals["__name__"], frame.f_code.co_filename
    if module.partition(".")[0] == "idiomgrid":
        return None
    return Definition(module, file, "".join(linecache.getlines(file)), frame.f_lineno)


def _rest_of_package(definition: Definition) -> list[str]:
    """The other files of an installed package of plug-ins. They all count."""
    package = sys.modules[definition.module.partition(".")[0]]
    files = sorted(file for folder in getattr(package, "__path__", ()) for file in Path(folder).rglob("*.py"))
    return [file.read_text(encoding="utf-8") for file in files if file != Path(definition.file)]


@contextmanager
def blaming(plugin: str, origin: str | None) -> Iterator[None]:
    """Names a user's plug-in when it raises. Ours have no origin, and their faults keep their tracebacks."""
    try:
        yield
    except Exception as error:
        if origin is None or isinstance(error, InputError | StepError):
            raise
        raise StepError(f"{plugin} failed:\n{''.join(traceback.format_exception(error))}") from error


def loading_failure(plugin: str, error: BaseException) -> InputError:
    """Says why a plug-in's file or package could not be run, and at which line."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == plugin]
    where = f"{plugin}, line {lines[-1]}" if lines else plugin
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return InputError(f"plug-in {where} cannot be loaded: {cause}")


_entry_points_begun = False


def _load_entry_points() -> None:
    global _entry_points_begun
    with loading_lock:
        if _entry_points_begun:
            return
        _entry_points_begun = True
        for entry in entry_points(group="idiomgrid"):
            try:
                entry.load()
            except Exception as error:
                _entry_points_begun = False
                raise loading_failure(f"{entry.name} (the entry point {entry.value})", error) from error
