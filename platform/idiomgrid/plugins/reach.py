"""Which code lies behind a user's plug-in, and so in its hash.

That is the statement that registers it, all that this names, and whatever might have an effect of its own. So editing
a metric does not retrain the method that shares its file. `inspect.getsource` would miss the helpers and constants
that a plug-in uses, and bytecode differs between versions of Python.

Code can also reach a helper without naming it, as `globals()[name]` does. The whole file then counts.
"""

import ast
import hashlib
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from importlib.machinery import PathFinder
from pathlib import Path


@dataclass(frozen=True)
class Definition:
    """The top-level statement that registered a user's plug-in."""

    module: str
    file: str
    source: str
    line: int


class Reach(IntEnum):
    """How much code some statements may run."""

    NAMED = 0
    OWN_FILE = 1
    ALL_FILES = 2


_IMPORTERS = {"importlib.import_module", "importlib.__import__", "__import__"}
_REACHES = {
    "globals": Reach.OWN_FILE,
    "inspect.getmodule": Reach.OWN_FILE,
    **dict.fromkeys(["eval", "exec", "sys.modules", "sys._getframe"], Reach.ALL_FILES),
    **dict.fromkeys(["inspect.currentframe", "inspect.stack", "inspect.getclosurevars"], Reach.ALL_FILES),
    **dict.fromkeys(["pkgutil.resolve_name", "pydoc.locate", "runpy.run_module", *_IMPORTERS], Reach.ALL_FILES),
}
"""The functions and values, by their full names, through which code finds what it does not name."""
_FINDS_BY_ATTRIBUTE = {"__globals__", "__subclasses__", "__init_subclass__"}


def code_digest(
    definition: Definition, registering_lines: Collection[int], package: Sequence[str], files: Mapping[str, str]
) -> str:
    """The hash of a plug-in's code. Trainings are stored under it, so it must stay the same from release to release.

    Args:
        definition: Where the plug-in was registered.
        registering_lines: The lines of that file at which any plug-in was.
        package: The other sources of its installed package, if it has one.
        files: The benchmark's plug-in files, by name.
    """
    module = ast.parse(definition.source)
    statements = _named_statements(module.body, definition.line, registering_lines)
    imported = imported_files(_text_of(statements, definition.source), files.get, {definition.file})
    reach = _reach_of(statements, module, definition.file)
    for source in imported.values():
        reach = max(reach, _reach_from_another_file(source, definition.file))
    if reach >= Reach.OWN_FILE:
        statements = module.body
        imported = imported_files(definition.source, files.get, {definition.file})
    if reach is Reach.ALL_FILES:
        imported |= {name: files[name] for name in sorted(files) if name != definition.file}
    lines = _text_of(statements, definition.source).split("\n")
    return hashlib.sha256("\0".join([*lines, *package, *imported.values()]).encode()).hexdigest()[:24]


def _lines_of(statement: ast.stmt) -> range:
    first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
    return range(first, (statement.end_lineno or first) + 1)


def _text_of(statements: Sequence[ast.stmt], source: str) -> str:
    lines = source.split("\n")
    return "\n".join(lines[number - 1] for statement in statements for number in _lines_of(statement))


def _named_statements(statements: Sequence[ast.stmt], line: int, registering_lines: Collection[int]) -> list[ast.stmt]:
    """The statement at this line, those with effects of their own, and all that any of them names, in their order."""
    binds = {statement: _names_bound(statement, registering_lines) for statement in statements}
    kept = [statement for statement in statements if line in _lines_of(statement) or not binds[statement]]
    for statement in kept:  # The list grows while it is walked.
        used = set(_names_used(statement))
        kept += [other for other in statements if other not in kept and binds[other] & used]
    return [statement for statement in statements if statement in kept]


def _names_bound(statement: ast.stmt, registering_lines: Collection[int]) -> set[str]:
    """The names that a statement binds, if that is all it does. Empty if it might have another effect."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        is_a_plugin = any(line in _lines_of(statement) for line in registering_lines)
        return {statement.name} if is_a_plugin or not statement.decorator_list else set()
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names} - {"*"}
    if isinstance(statement, ast.Assign) and not any(isinstance(node, ast.Call) for node in ast.walk(statement)):
        names = [target.id for target in statement.targets if isinstance(target, ast.Name)]
        return set(names) if len(names) == len(statement.targets) else set()
    return set()


def _names_used(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.AnnAssign):
            # pydantic looks up a field's type that is written in quotes.
            yield from (part.value for part in ast.walk(node.annotation) if _is_text(part))  # type: ignore[attr-defined]


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _reach_of(statements: Sequence[ast.stmt], module: ast.Module, file: str) -> Reach:
    """How far these statements of a module can reach beyond what they name."""
    aliases = _import_aliases(module)
    nodes = [node for statement in statements for node in ast.walk(statement)]
    # `import_module("numpy")` is as plain as an import, and `sys.modules[__name__]` stays within its file.
    plain_imports = [node.func for node in nodes if isinstance(node, ast.Call) and _module_imported_by(node)]
    own_module = [node.value for node in nodes if isinstance(node, ast.Subscript) and _is_own_name(node.slice)]
    reaches = [Reach.NAMED]
    for node in nodes:
        name = _full_name(node, aliases)
        if name in _REACHES and node not in plain_imports:
            reaches.append(Reach.OWN_FILE if node in own_module else _REACHES[name])
        if _finds_by_other_means(node):
            reaches.append(Reach.OWN_FILE)
    takes_namespace = any(_takes_the_modules_namespace(statement) for statement in statements)
    if takes_namespace or any(_imports_file(statement, file) for statement in statements):
        reaches.append(Reach.OWN_FILE)
    return max(reaches)


def _reach_from_another_file(source: str, file: str) -> Reach:
    """An imported file counts whole anyway. This is how far it reaches back into `file`, or beyond."""
    module = _parsed(source)
    if _reach_of(module.body, module, "") is Reach.ALL_FILES:
        return Reach.ALL_FILES
    # It may be handed a function or a class, and find the rest of their file from that.
    nodes = list(ast.walk(module))
    aliases = _import_aliases(module)
    looks_back = any(_finds_by_other_means(node) or _full_name(node, aliases) == "inspect.getmodule" for node in nodes)
    return Reach.OWN_FILE if looks_back or _imports_file(module, file) else Reach.NAMED


def _imports_file(tree: ast.AST, file: str) -> bool:
    module = Path(file).stem
    return module in _modules_imported(tree) and not is_installed(module)


def _finds_by_other_means(node: ast.AST) -> bool:
    """A function knows its module's names, and a base class or a metaclass can collect classes that nobody names."""
    if isinstance(node, ast.ClassDef):
        return any(one.arg == "metaclass" and "ABCMeta" not in ast.unparse(one.value) for one in node.keywords)
    return any(getattr(node, field, None) in _FINDS_BY_ATTRIBUTE for field in ("attr", "name"))


def _takes_the_modules_namespace(node: ast.AST) -> bool:
    """Outside any function, `locals()` and `vars()` are `globals()`."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        return False
    if isinstance(node, ast.Call) and ast.unparse(node) in ("locals()", "vars()"):
        return True
    return any(map(_takes_the_modules_namespace, ast.iter_child_nodes(node)))


def _is_own_name(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id == "__name__"


def _import_aliases(module: ast.Module) -> dict[str, str]:
    """Each name that an import binds, to what it stands for: `{"loaded": "sys.modules"}`."""
    aliases: dict[str, str] = {}
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            aliases |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom):
            aliases |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    return aliases


def _full_name(node: ast.AST, aliases: Mapping[str, str]) -> str:
    """Of a name or an attribute, so that `model.eval` is not taken for `eval`. Empty for any other node."""
    if isinstance(node, ast.Name):
        return aliases.get(node.id, node.id).removeprefix("builtins.")
    if isinstance(node, ast.Attribute):
        return f"{_full_name(node.value, aliases)}.{node.attr}".removeprefix("builtins.")
    return ""


def _module_imported_by(call: ast.Call) -> str | None:
    """Of a call such as `import_module("helpers")`, whose module is written out."""
    is_importer = ast.unparse(call.func).rpartition(".")[2] in ("import_module", "__import__")
    return ast.literal_eval(call.args[0]) if is_importer and call.args and _is_text(call.args[0]) else None


def _modules_imported(tree: ast.AST) -> list[str]:
    modules: list[str | None] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules.append(node.module)
        elif isinstance(node, ast.Call):
            modules.append(_module_imported_by(node))
    return sorted(filter(None, modules))


def _parsed(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError:  # Loading the file reports it.
        return ast.Module([], [])


def imported_files(source: str, read: Callable[[str], str | None], seen: set[str]) -> dict[str, str]:
    """The users' files that a source imports, directly or not, by name. An installed library wins over a file.

    `read` gives a file's text by its name, or None. Files in `seen` are left out, and those found are added to it.
    """
    found = {}
    for module in _modules_imported(_parsed(source)):
        name = f"{module}.py"
        text = None if name in seen else read(name)
        if text is not None and not is_installed(module):
            seen.add(name)
            found[name] = text
            found |= imported_files(text, read, seen)
    return found


def is_installed(module: str) -> bool:
    """Whether a module of this name comes with Python, or with an installed package."""
    libraries = [folder for folder in sys.path if folder.endswith("-packages")]
    return module in sys.stdlib_module_names or module == "idiomgrid" or bool(PathFinder.find_spec(module, libraries))
