import pytest

from idiomgrid.cli import main
from idiomgrid.errors import InputError
from idiomgrid.spec.loading import overridden
from idiomgrid.spec.yaml_text import parse_yaml


def nested_aliases(levels, entry="[{}]"):
    lines = ["a0: &a0 {x: 1}"]
    lines += [f"a{n}: &a{n} " + entry.format(", ".join([f"*a{n - 1}"] * 10)) for n in range(1, levels + 1)]
    return "\n".join(lines)


TOO_MUCH = {
    "aliases": (nested_aliases(10), "line 5: aliases repeat more than the limit of 100,000 values"),
    "merges": (nested_aliases(10, "{{<<: [{}]}}"), "100,000 values"),
    "long text": (f"a: &a {'x' * 5000}\nb: [{'*a, ' * 1000}]", "line 1: aliases repeat .* 4,000,000 characters"),
    "brackets": ("models: " + "[" * 5000 + "]" * 5000, "line 1: .* limit of 50 levels"),
    "dashes": ("- " * 5000, "50 levels"),
    "chain": ("a0: &a0 1\n" + "\n".join(f"a{n + 1}: &a{n + 1} [*a{n}]" for n in range(300)), "50 levels"),
    "loop": ("models: &a [*a]", "50 levels"),
    "size": ("#" * 4_000_001, "limit of 4,000,000 characters"),
    "date": ("name: 2025-13-01", "not valid YAML: month"),
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_a_text_beyond_a_limit_is_refused_with_the_limit(kind):
    text, message = TOO_MUCH[kind]
    with pytest.raises(InputError, match=rf"^mine\.yaml.*{message}"):
        parse_yaml(text, "mine.yaml")


def test_aliases_and_merges_within_the_limits_are_read():
    text = "a: &a {x: 1, y: [2]}\nb: *a\nc: {<<: *a, x: 3}"
    assert parse_yaml(text, "") == {"a": {"x": 1, "y": [2]}, "b": {"x": 1, "y": [2]}, "c": {"x": 3, "y": [2]}}
    assert parse_yaml("# Nothing.", "") is None


def test_a_dotted_name_has_the_same_limit_of_depth():
    with pytest.raises(InputError, match="limit of 50"):
        overridden({}, {"options" + ".a" * 5000: 1})


def test_plan_refuses_such_a_file(tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text(nested_aliases(10))
    assert main(["plan", str(tmp_path / "mine.yaml"), "--out", str(tmp_path / "store")]) == 2
    assert "100,000 values" in capsys.readouterr().err
