"""What plug-ins and benchmark files tell a report, today and in the stores of earlier releases."""

import json

import pytest

from idiomgrid.api.method import METHODS
from idiomgrid.api.metrics.registry import METRICS
from idiomgrid.api.tasks.base import TASKS
from idiomgrid.cli import main
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.plugins import PluginFiles
from idiomgrid.report.leaderboard import boards
from idiomgrid.report.notes import board_notes
from idiomgrid.report.tracking.contents import figures, result_tags
from idiomgrid.spec.shipped import SHIPPED
from idiomgrid.store import migrate
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from tests import grids
from tests.release.conftest import released  # noqa: F401
from tests.report.stores import start_cell

PLUGIN = """
import idiomgrid

class Saying(idiomgrid.Record):
    labels = {"register": "style"}
    words: str
    style: str
    text = description = property(lambda self: self.words)

@idiomgrid.task("echo")
class Echo(idiomgrid.GenerativeTask):
    record_type, metrics, purpose = Saying, ("chrf",), "to repeat sayings"

    def default_prompt(self, dataset):
        return "{text}"

@idiomgrid.method("watched")
class Watched(idiomgrid.GenerativeMethod):
    trains, citation = False, "@misc{watching,\\n  title = {On Watching}\\n}"

    def diagnose(self, items, model):
        return {"seconds": len(items)}

class Parrot(idiomgrid.Model):
    def generate(self, prompts, **options):
        return ["a saying"] * len(prompts)

    def loglikelihood(self, pairs):
        raise NotImplementedError

@idiomgrid.backend("parrot")
class ParrotBackend(idiomgrid.Backend):
    runs_on = "driver"

    def open(self, job):
        return Parrot()
"""


def test_a_users_plugins_bring_labels_figures_citations_and_a_purpose(tmp_path, capsys):
    (tmp_path / "echo.py").write_text(PLUGIN)
    rows = [f"saying {word},{style},test" for word, style in zip("abcd", ["formal", "slang"] * 2, strict=True)]
    (tmp_path / "sayings.csv").write_text("\n".join(["words,style,split", *rows]))
    settings = {
        "name": "narratives",  # As a shipped set is called, whose citation it must not get.
        "task": "echo",
        "plugins": ["echo.py"],
        "data": {"path": "sayings.csv", "language": "en", "about": {"citation": "Doe & Roe, Sayings"}},
        "models": [{"id": "m", "engine": "parrot"}],
        "variants": ["watched"],
    }
    (tmp_path / "echo.yaml").write_text(json.dumps(settings))
    try:
        grids.run_here(tmp_path / "echo.yaml", tmp_path / "store")
    finally:
        PluginFiles().load()  # The store is read without the plug-in.

    store = Store(tmp_path / "store")
    [board] = boards(store, read_cells(store))
    found = figures(board.rows[0])
    assert found["method/seconds"] == 4 != found["cost/seconds"]
    assert {"register/formal/chrf", "register/slang/chrf"} <= found.keys()
    assert main(["report", "--out", str(tmp_path / "store"), "--by", "register"]) == 0
    assert "m was asked to repeat sayings" in capsys.readouterr().out
    assert main(["report", "--out", str(tmp_path / "store"), "--paper", str(tmp_path / "paper")]) == 0
    references = (tmp_path / "paper/references.bib").read_text()
    assert "On Watching" in references and r"Doe \& Roe" in references and "Rocket" not in references
    assert r"\cite{watching}" in (tmp_path / "paper/methods.tex").read_text()


def test_the_shipped_plugins_and_benchmarks_say_what_an_older_record_stands_for(tmp_path):
    def older(**names):
        return migrate.presentation(start_cell(Store(tmp_path), **names))

    for name in ("finetune", "hybrid_moe", "hybrid_moe_no_ips", "mlp_control", "idiomranker_x", "cross_encoder"):
        assert older(variant=name).method_citation == METHODS[name].citation
    for name in ("explain", "entail", "choice", "literal-trap", "admire"):
        assert older(task=name).purpose == TASKS[name].purpose != ""
    bibliography = (SHIPPED / "references.bib").read_text(encoding="utf-8")
    for name in ("admire", "admire-choice", "bluck-hint", "columbus", "fig-qa", "flute", "mabl", "v-flute"):
        settings = Grid(find_document(name)).settings()
        citation = settings.data.about.citation or TASKS[settings.task].citation
        assert older(benchmark=name, task=settings.task).set_citations == [citation]
        assert f"{{{citation},\n" in bibliography


@pytest.mark.parametrize("commit", ["0e3d074", "f10e343", "9da3074"])
def test_an_older_store_shows_its_routing_tones_and_terms(released, commit):  # noqa: F811
    store = Store(released(commit) / "store")
    [board] = boards(store, [cell for cell in read_cells(store) if cell.benchmark == "explain"])
    row = next(row for row in board.rows if row.variant == "hybrid_moe")
    routing = store.manifest(row.results[0].predictions[0]).meta["routing"]
    [panel] = row.panels
    assert panel.rows == [[name, *found["expert_use"], found["gate_entropy"]] for name, found in routing.items()]
    assert row.results[0].figures == {f"gate_entropy/{name}": found["gate_entropy"] for name, found in routing.items()}
    assert board.parts("tone") and "tone_judge" in result_tags(row)
    assert any(note.startswith("Tone judge on gold explanations") for note in board_notes(board))
    assert board.terms == METRICS["iv"].glossary
