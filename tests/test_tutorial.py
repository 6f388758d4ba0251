"""The commands and files of docs/tutorial.md, read from the page, with a tiny model in place of the real one."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

import idiomgrid
from docs import write_tutorial
from idiomgrid.cli import main
from idiomgrid.plugins import PluginFiles
from tests import grids, tiny

pytestmark = pytest.mark.slow

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
METAPHORS = """startphrase,ending1,ending2,labels
The {0} is a furnace,It is hot,It is cold,0
The {0} is an iceberg,It is hot,It is cold,1
"""


def stand_in_for_fig_qa(folder):
    (folder / "data/filtered").mkdir(parents=True)
    (folder / "data/filtered/dev.csv").write_text(METAPHORS.format("kitchen"))
    (folder / "data/filtered/train.csv").write_text(METAPHORS.format("morning bus"))
    return folder


@pytest.fixture
def followed(tmp_path, monkeypatch, capsys):
    """Follows the tutorial in the working directory, and gives the page with this run's outputs."""
    model = tiny.causal_lm(tmp_path / "lm")
    fig_qa = stand_in_for_fig_qa(tmp_path / "fig-qa")
    monkeypatch.chdir(tmp_path)

    def run(command):
        if not command.startswith("idiomgrid "):
            return subprocess.check_output(command, shell=True, encoding="utf-8")
        command, _, output_file = command.partition(" > ")
        arguments = shlex.split(command)[1:]
        if arguments[:2] == ["run", "fig-qa"]:
            arguments += ["--data", str(fig_qa), "--set", f"models=[{model}]"]
        elif arguments[0] == "run":
            # Training in this process spares the start of Ray. The command then publishes and prints the results.
            grids.run_here(arguments[1], "idiomgrid-store")
        capsys.readouterr()
        status = main(arguments)
        output, errors = capsys.readouterr()
        assert status == 0, f"{command}: {errors}"
        if output_file:
            Path(output_file).write_text(output, encoding="utf-8")
            return ""
        return output

    page = write_tutorial.PAGE.read_text(encoding="utf-8").replace(REAL_MODEL, str(model))
    yield write_tutorial.follow(page, tmp_path, run)
    PluginFiles().load()


def test_the_tutorial_leads_to_a_table_with_its_variants_and_its_metric(followed):
    table = Path("paper/main.tex").read_text(encoding="utf-8")
    assert all(name in table for name in (r"zero\_shot", r"rank\_4", r"rank\_16", r"literal $\downarrow$"))
    assert table in followed
    assert "raise the bar" in Path("report.html").read_text(encoding="utf-8")
    assert len(list(Path("idiomgrid-store").glob("artifacts/train-*"))) == 2

    items = idiomgrid.items("idiomgrid-store").query("benchmark == 'senses'")
    assert len(items) == 3 * 72
    # A figurative use has two options, so a wrong pick there is the literal one.
    taken_literally = (items["use"] == "figurative") & (items["accuracy"] == 0)
    assert taken_literally.any()
    assert list(items["too_literal"] == 1) == list(taken_literally)

    # What the check of the data prints depends on no model, so the page must show exactly that.
    [check] = re.findall(r"\$ idiomgrid data .*?```", followed, re.DOTALL)
    assert check in write_tutorial.PAGE.read_text(encoding="utf-8"), "run `make tutorial`"
