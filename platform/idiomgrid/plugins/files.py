"""A benchmark's plug-in files: read once, carried by content, and run from memory."""

import linecache
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from idiomgrid.errors import InputError
from idiomgrid.plugins.reach import imported_files, is_installed
from idiomgrid.plugins.registry import FILE_MODULE_PREFIX, forget_module, loaded_sources, loading_failure, loading_lock


@dataclass(frozen=True)
class PluginFile:
    name: str
    source: str
    listed: bool = True
    """False for a file that is run only if another imports it."""

    @property
    def module(self) -> str:
        return FILE_MODULE_PREFIX + Path(self.name).stem.replace(".", "_")


@dataclass(frozen=True)
class PluginFiles:
    """A benchmark's plug-in files, by content. They travel to workers inside each cell and step."""

    files: tuple[PluginFile, ...] = ()

    @classmethod
    def read(cls, paths: Sequence[Path], read_text: Callable[[Path], str]) -> "PluginFiles":
        """These files, with the files beside them that they import."""
        files = {path.resolve(): PluginFile(path.name, read_text(path)) for path in paths}
        for path in paths:

            def beside(name: str, folder: Path = path.parent) -> str | None:
                return read_text(folder / name) if (folder / name).is_file() else None

            for name, source in imported_files(files[path.resolve()].source, beside, {path.name}).items():
                files.setdefault((path.parent / name).resolve(), PluginFile(name, source, listed=False))
        if len({file.module for file in files.values()}) < len(files):
            raise InputError(f"plugins: two of these files have one name; rename one: {', '.join(map(str, files))}")
        return cls(tuple(files.values()))

    def load(self) -> None:
        """Runs these files, and forgets those of any other benchmark."""
        with loading_lock:
            if list(self.files) == _loaded:
                return
            _unload()
            _loaded.extend(self.files)
            loaded_sources.update({file.name: file.source for file in self.files})
            for file in self.files:
                for name in imported_files(file.source, loaded_sources.get, {file.name}):
                    sys.modules.pop(name.removesuffix(".py"), None)  # A notebook may hold an older text of it.
            if _Importer not in sys.meta_path and self.files:
                sys.meta_path.insert(0, _Importer)
            for file in (file for file in self.files if file.listed):
                try:
                    import_module(file.module)
                except (Exception, SystemExit) as error:
                    _unload()
                    raise loading_failure(file.name, error) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self.files,)


_loaded: list[PluginFile] = []


def _arrived(files: tuple[PluginFile, ...]) -> PluginFiles:
    """Loads the files while they are unpickled, since what follows them may be of their classes."""
    arrived = PluginFiles(files)
    if files:
        arrived.load()
    return arrived


def _unload() -> None:
    loaded_sources.clear()
    while _loaded:
        module_name = _loaded.pop().module
        module = sys.modules.get(module_name)
        aliases = [name for name, one in list(sys.modules.items()) if module and one is module]
        for name in aliases:
            del sys.modules[name]
        forget_module(module_name)


class _Importer:
    """Imports the loaded files from memory, since a worker has no such files. Each runs once, under both its names."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for file in _loaded:
            if name == file.module or (f"{name}.py" == file.name and not is_installed(name)):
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
