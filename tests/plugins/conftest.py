import csv
import re

import pytest

from idiomgrid.plugins import PluginFiles
from tests import grids, tiny


def write_examples(folder):
    """The files that docs/extending.md shows, with data for them. Gives the settings that make them tiny."""
    page = (grids.REPOSITORY / "docs/extending.md").read_text(encoding="utf-8")
    for text, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", page, re.DOTALL):
        (folder / name).write_text(text, encoding="utf-8")
    grids.corpus(folder)
    with (folder / "gaps.csv").open("w", newline="") as file:
        idioms = [f"number {row} {['hat', 'cat'][row % 2]}" for row in range(30)]
        csv.writer(file).writerows([["idiom", "sentence"], *([idiom, f"It is a {idiom}."] for idiom in idioms)])
    return {
        "models": [tiny.causal_lm(folder / "lm")],
        "training": {"epochs": 4, "batch_size": 8, "learning_rate": 0.01},
        "generation.max_new_tokens": 6,
    }


@pytest.fixture
def tiny_settings(tmp_path):
    return write_examples(tmp_path)


@pytest.fixture(autouse=True)
def forget_plugins():
    yield
    PluginFiles().load()
