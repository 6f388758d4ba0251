"""Where metrics, methods and tasks are registered, and how a user's own get there."""

import ast
import hashlib
import inspect
import linecache
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from idiomgrid.errors import InputError, StepError, suggest

T = TypeVar("T")
_FILE_MODULES = "idiomgrid_plugin_"
_lock = threading.RLock()


@dataclass(frozen=True)
class _Definition:
    """The top-level statement that registered a user's plug-in."""

    module: str
    file: str
    source: str
    line: int


class Registry(Mapping[str, T]):
    """Plug-ins of one kind, by name. Ours and the installed ones are imported on first use."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._plugins: dict[str, T] = {}
        self._definitions: dict[str, _Definition] = {}
        _registries.append(self)

    def add(self, name: str, plugin: T) -> T:
        """A module that is run again, as a notebook's cell is, replaces what it registered before."""
        definition, earlier = _definition(), self._definitions.get(name)
        if definition:
            import_built_in()
        rerun = definition and earlier and definition.module == earlier.module and _FILE_MODULES not in earlier.module
        if name in self._plugins and not rerun:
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
        package = sys.modules[definition.module.partition(".")[0]]
        files = sorted(file for folder in getattr(package, "__path__", ()) for file in Path(folder).rglob("*.py"))
        others = [file.read_text(encoding="utf-8") for file in files if file != Path(definition.file)]
        return hashlib.sha256("\0".join([*_statements_behind(definition), *others]).encode()).hexdigest()[:24]

    def _complete(self) -> dict[str, T]:
        import_built_in()
        _load_entry_points()
        return self._plugins

    def __getitem__(self, name: str) -> T:
        return self._plugins[name] if name in self._plugins else self._complete()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._complete()))

    def __len__(self) -> int:
        return len(self._complete())


_registries: list[Registry[Any]] = []


def import_built_in() -> None:
    package = import_module(f"{__package__}.builtin")
    for module in package.MODULES:
        import_module(f"{package.__name__}.{module}")


def _definition() -> _Definition | None:
    """Who is registering: the nearest module that is being run, unless it is ours."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    frame = next(frame for frame in frames if frame.f_code.co_name in ("<module>", "_bootstrap"))
    module, file = frame.f_globals["__name__"], frame.f_code.co_filename
    if module.partition(".")[0] == __package__:
        return None
    return _Definition(module, file, "".join(linecache.getlines(file)), frame.f_lineno)


def _statements_behind(definition: _Definition) -> list[str]:
    """The statement that registers a plug-in, all that it names, and all that might have an effect of its own.

    So editing a metric does not retrain the method that shares its file.
    """
    lines = [
        other.line
        for registry in _registries
        for other in registry._definitions.values()
        if (other.file, other.source) == (definition.file, definition.source)
    ]
    statements = ast.parse(definition.source).body

    def span(statement: ast.stmt) -> range:
        first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
        return range(first, (statement.end_lineno or first) + 1)

    def only_binds(statement: ast.stmt) -> set[str]:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            inert = not statement.decorator_list or any(line in span(statement) for line in lines)
            return {statement.name} if inert else set()
        if isinstance(statement, ast.Import | ast.ImportFrom):
            return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names} - {"*"}
        if isinstance(statement, ast.Assign) and not any(isinstance(node, ast.Call) for node in ast.walk(statement)):
            return {target.id for target in statement.targets if isinstance(target, ast.Name)}
        return set()

    kept = [statement for statement in statements if definition.line in span(statement) or not only_binds(statement)]
    for statement in kept:
        named = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        kept += [other for other in statements if other not in kept and only_binds(other) & named]
    source = definition.source.split("\n")
    return [source[line - 1] for statement in statements if statement in kept for line in span(statement)]


@contextmanager
def blaming(plugin: str, origin: str | None) -> Iterator[None]:
    """Names a user's plug-in when it raises. Ours have no origin, and their faults keep their tracebacks."""
    try:
        yield
    except Exception as error:
        if origin is None or isinstance(error, InputError | StepError):
            raise
        raise StepError(f"{plugin} failed:\n{''.join(traceback.format_exception(error))}") from error


def _failure(plugin: str, error: BaseException) -> InputError:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == plugin]
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return InputError(f"plug-in {plugin}{f', line {lines[-1]}' if lines else ''} cannot be loaded: {cause}")


_entry_points_begun = False


def _load_entry_points() -> None:
    global _entry_points_begun
    with _lock:
        if _entry_points_begun:
            return
        _entry_points_begun = True
        for entry in entry_points(group="idiomgrid"):
            try:
                entry.load()
            except Exception as error:
                _entry_points_begun = False
                raise _failure(f"{entry.name} (the entry point {entry.value})", error) from error


@dataclass(frozen=True)
class PluginFile:
    name: str
    source: str

    @property
    def module(self) -> str:
        return _FILE_MODULES + Path(self.name).stem.replace(".", "_")


@dataclass(frozen=True)
class PluginFiles:
    """A benchmark's plug-in files, by content. They travel to workers inside each cell and step."""

    files: tuple[PluginFile, ...] = ()

    def load(self) -> None:
        """Runs these files, and forgets those of any other benchmark."""
        with _lock:
            if list(self.files) == _loaded:
                return
            _unload()
            for file in self.files:
                _loaded.append(file)
                try:
                    _execute(file)
                except (Exception, SystemExit) as error:
                    _unload()
                    raise _failure(file.name, error) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self.files,)


_loaded: list[PluginFile] = []


def _arrived(files: tuple[PluginFile, ...]) -> PluginFiles:
    """Loads the files while they are unpickled, since what follows them may be of their classes."""
    arrived = PluginFiles(files)
    if files:
        arrived.load()
    return arrived


def _execute(file: PluginFile) -> None:
    # Tracebacks and digests read the source from here: a worker has no such file.
    linecache.cache[file.name] = (len(file.source), None, file.source.splitlines(keepends=True), file.name)
    module = sys.modules[file.module] = ModuleType(file.module)
    exec(compile(file.source, file.name, "exec", dont_inherit=True), module.__dict__)


def _unload() -> None:
    while _loaded:
        module = _loaded.pop().module
        sys.modules.pop(module, None)
        for registry in _registries:
            for name in [name for name, definition in registry._definitions.items() if definition.module == module]:
                del registry._plugins[name], registry._definitions[name]
