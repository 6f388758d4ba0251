"""Reads YAML within limits, so that a small file cannot take all memory or overflow the stack."""

from typing import Any, NamedTuple

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, YAMLError
from ruamel.yaml.composer import MaxDepthExceededError

from idiomgrid.errors import InputError

MAX_CHARACTERS = 4_000_000
"""Of the text, and also of all that its aliases repeat."""
MAX_DEPTH = 50
MAX_REPEATED_VALUES = 100_000
"""How many values aliases may repeat. Ten lists of ten aliases each would otherwise stand for ten billion."""

_TOO_DEEP = f"settings are nested more deeply than the limit of {MAX_DEPTH} levels"


def parse_yaml(text: str, source: object) -> Any:
    """The plain values that a YAML text holds. `source` names the text in an InputError."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{source}: is longer than the limit of {MAX_CHARACTERS:,} characters")
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    try:
        root = yaml.compose(text)
        if root is None:
            return None
        _AliasCounter(source).measure(root, depth=1)
        return yaml.constructor.construct_document(root)
    except MaxDepthExceededError as error:
        raise InputError(f"{source}, line {error.problem_mark.line + 1}: {_TOO_DEEP}") from None
    except (YAMLError, ValueError, TypeError) as error:  # The last two come from a value such as the date 2025-13-01.
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        raise InputError(f"{where}: not valid YAML: {getattr(error, 'problem', None) or error}") from None


class _Size(NamedTuple):
    """Of a node with its aliases written out."""

    values: int
    characters: int
    levels: int


class _AliasCounter:
    """Adds up what aliases repeat, without writing them out. An alias is a node that is met a second time."""

    def __init__(self, source: object) -> None:
        self._source = source
        self._sizes: dict[int, _Size] = {}
        self._repeated_values = 0
        self._repeated_characters = 0

    def measure(self, node: Node, depth: int) -> _Size:
        known = self._sizes.get(id(node))
        # A node that holds an alias of itself never becomes known, and so it ends here too.
        if depth - 1 + (known.levels if known else 1) > MAX_DEPTH:
            raise self._refusal(node, f"with aliases written out, {_TOO_DEEP}")
        if known:
            self._count_repeat(node, known)
            return known
        if isinstance(node, ScalarNode):
            size = _Size(1, len(node.value), 1)
        else:
            children = [one for pair in node.value for one in pair] if isinstance(node, MappingNode) else node.value
            sizes = [self.measure(child, depth + 1) for child in children]
            size = _Size(
                values=1 + sum(one.values for one in sizes),
                characters=sum(one.characters for one in sizes),
                levels=1 + max((one.levels for one in sizes), default=0),
            )
        self._sizes[id(node)] = size
        return size

    def _count_repeat(self, node: Node, size: _Size) -> None:
        self._repeated_values += size.values
        self._repeated_characters += size.characters
        if self._repeated_values > MAX_REPEATED_VALUES:
            raise self._refusal(node, f"aliases repeat more than the limit of {MAX_REPEATED_VALUES:,} values")
        if self._repeated_characters > MAX_CHARACTERS:
            raise self._refusal(node, f"aliases repeat more than the limit of {MAX_CHARACTERS:,} characters")

    def _refusal(self, node: Node, cause: str) -> InputError:
        return InputError(f"{self._source}, line {node.start_mark.line + 1}: {cause}")
