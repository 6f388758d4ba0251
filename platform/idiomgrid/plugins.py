"""Where metrics, methods and tasks are registered, and how a user's own get there."""

import ast
import hashlib
import inspect
import linecache
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import entry_points
from pathlib import Path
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
        lines = _statements_behind(definition)
        others += _imported("\n".join(lines), _source_of, {definition.file}).values()
        return hashlib.sha256("\0".join([*lines, *others]).encode()).hexdigest()[:24]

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

    So editing a metric does not retrain the method that shares its file. `inspect.getsource` would miss the helpers
    and constants that a plug-in uses, and bytecode differs between versions of Python.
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
    listed: bool = True
    """False for a file that is run only if another imports it."""

    @property
    def module(self) -> str:
        return _FILE_MODULES + Path(self.name).stem.replace(".", "_")


@dataclass(frozen=True)
class PluginFiles:
    """A benchmark's plug-in files, by content. They travel to workers inside each cell and step."""

    files: tuple[PluginFile, ...] = ()

    @classmethod
    def read(cls, paths: Sequence[Path], read_text: Callable[[Path], str]) -> "PluginFiles":
        """With the files beside them that they import."""
        files = {path.resolve(): PluginFile(path.name, read_text(path)) for path in paths}
        for path in paths:

            def beside(name: str, folder: Path = path.parent) -> str | None:
                return read_text(folder / name) if (folder / name).is_file() else None

            for name, source in _imported(files[path.resolve()].source, beside, {path.name}).items():
                files.setdefault((path.parent / name).resolve(), PluginFile(name, source, listed=False))
        if len({file.module for file in files.values()}) < len(files):
            raise InputError(f"plugins: two of these files have one name; rename one: {', '.join(map(str, files))}")
        return cls(tuple(files.values()))

    def load(self) -> None:
        """Runs these files, and forgets those of any other benchmark."""
        with _lock:
            if list(self.files) == _loaded:
                return
            _unload()
            _loaded.extend(self.files)
            for name in {name for file in self.files for name in _imported(file.source, _source_of, {file.name})}:
                sys.modules.pop(name.removesuffix(".py"), None)  # A notebook may hold an older text of it.
            if _Importer not in sys.meta_path and self.files:
                sys.meta_path.insert(0, _Importer)
            for file in (file for file in self.files if file.listed):
                try:
                    import_module(file.module)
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


def _source_of(name: str) -> str | None:
    return next((file.source for file in _loaded if file.name == name), None)


def _is_installed(module: str) -> bool:
    libraries = [folder for folder in sys.path if folder.endswith("-packages")]
    return module in sys.stdlib_module_names or module == __package__ or bool(PathFinder.find_spec(module, libraries))


def _imported(source: str, read: Callable[[str], str | None], seen: set[str]) -> dict[str, str]:
    """The files that this source imports, directly or not, by name. An installed library wins over a file."""
    found, nodes = dict[str, str](), []
    with suppress(SyntaxError):  # Loading reports it.
        nodes = list(ast.walk(ast.parse(source)))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    for module in sorted(modules):
        if (name := f"{module}.py") not in seen and (text := read(name)) is not None and not _is_installed(module):
            seen.add(name)
            found |= {name: text} | _imported(text, read, seen)
    return found


class _Importer:
    """Imports the loaded files from memory, since a worker has no such files. Each runs once, under both its names."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for file in _loaded:
            if name == file.module or (f"{name}.py" == file.name and not _is_installed(name)):
                return ModuleSpec(name, cls, loader_state=file)  # type: ignore[arg-type]
        return None

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: Any) -> None:
        file = module.__spec__.loader_state
        if module.__name__ != file.module:
            sys.modules[module.__name__] = import_module(file.module)
            return
        # Tracebacks and digests read the source from here.
        linecache.cache[file.name] = (len(file.source), None, file.source.splitlines(keepends=True), file.name)
        exec(compile(file.source, file.name, "exec", dont_inherit=True), module.__dict__)


def _unload() -> None:
    while _loaded:
        module = _loaded.pop().module
        loaded = sys.modules.get(module)
        for name in [name for name, one in list(sys.modules.items()) if loaded and one is loaded]:
            del sys.modules[name]
        for registry in _registries:
            for name in [name for name, definition in registry._definitions.items() if definition.module == module]:
                del registry._plugins[name], registry._definitions[name]
