"""The core knows no paper's task, metric, method or model. Those come from plug-ins and benchmark files."""

import re

from tests.grids import REPOSITORY

PACKAGE = REPOSITORY / "platform/idiomgrid"
WORDS = {
    "tone": r"tones?",
    "expert": r"experts?",
    "routing": r"routing",
    "iv": r"iv",
    "ips": r"ips",
    "flute": r"flute",
    "hybrid": r"hybrid(?:moe)?",
    "admire": r"admire",
    "idiomranker": r"idiomranker",
    "sense": r"senses?",
}
NOT_THE_CORE = ("builtin/", "store/migrate/")
"""The second knows what older releases stored, which is no plug-in's to know."""
ALLOWED = {
    "__init__.py": {"admire"},  # The module in which the public name `Ranker` lies.
    "cli/rank.py": {"admire"},  # The command that writes submissions to that shared task.
    "data/headers.py": {"sense"},  # A heading that users give to a column of meanings.
    "data/predictions.py": {"flute"},  # A format of files that any task's predictions may have.
    "models/hf/adapters.py": {"hybrid"},  # The name of a file in folders that users have exported.
    "report/tracking/app.py": {"routing"},  # Starlette's.
    "spec/benchmark.py": {"admire"},  # The reference of settings lists the shipped tasks.
    "data/text.py": {"tone"},  # Thai's tone marks.
}
OF_BACKBONES = ("models/", "judges/memory.py", "pipeline/demand.py", "spec/generative.py")
"""A backbone's own layers may be a mixture of experts, which LoRA and the estimates of memory must know."""


def words_in(text):
    """An underscore parts words, as in `idio_tone`."""
    return {word for word, pattern in WORDS.items() if re.search(rf"(?<![a-z]){pattern}(?![a-z])", text, re.IGNORECASE)}


def test_the_words_are_found_in_names_but_not_inside_other_words():
    assert words_in("idio_tone, IV λ, HybridMoE") == {"tone", "iv", "hybrid"}
    assert words_in("a stone gives clips") == set()


def test_the_core_names_nothing_of_the_papers():
    found = {}
    for file in PACKAGE.rglob("*.*"):
        name = file.relative_to(PACKAGE).as_posix()
        if name.startswith(NOT_THE_CORE) or "__pycache__" in name:
            continue
        allowed = ALLOWED.get(name, set()) | ({"expert"} if name.startswith(OF_BACKBONES) else set())
        found[name] = words_in(file.read_text(encoding="utf-8")) - allowed
    assert len(found) > 100
    assert {name: words for name, words in found.items() if words} == {}
