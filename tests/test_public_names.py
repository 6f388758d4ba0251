"""The public API is what docs/extending.md lists, and each part of it is described."""

import inspect
import re

import pytest

import idiomgrid
from idiomgrid import text
from tests.grids import REPOSITORY

PUBLIC = {name: getattr(module, name) for module in (idiomgrid, text) for name in module.__all__}
DEFINED = [name for name, value in PUBLIC.items() if inspect.isclass(value) or inspect.isfunction(value)]


def test_the_manual_lists_exactly_the_public_names():
    page = (REPOSITORY / "docs/extending.md").read_text(encoding="utf-8")
    section = page.partition("## The public names")[2].partition("\n## ")[0]
    rows = [line for line in section.splitlines() if line.startswith("|") and "names in" not in line]
    assert sorted(re.findall(r"`(\w+)`", "".join(rows))) == sorted(PUBLIC)


@pytest.mark.parametrize("name", DEFINED)
def test_a_public_name_and_its_methods_have_docstrings(name):
    value = PUBLIC[name]
    # A dataclass without one gets its signature in its place.
    assert value.__doc__ and not value.__doc__.startswith(f"{name}(")
    members = vars(value).items() if inspect.isclass(value) else ()
    methods = [own for own, member in members if inspect.isroutine(member) or isinstance(member, property)]
    assert [own for own in methods if own[0] != "_" and not inspect.getdoc(getattr(value, own))] == []
