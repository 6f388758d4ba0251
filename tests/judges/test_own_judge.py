"""A judge and its metric, added from outside the package in one file."""

import json
import re

import httpx
import pytest

from idiomgrid.engine.scoring.stored import read_summary
from idiomgrid.errors import InputError
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.plugins import PluginFile, PluginFiles
from idiomgrid.spec.judges import Judges
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import run_step
from tests import grids
from tests.judges.scripted import completion, judged_text, scripted_endpoint
from tests.judges.steps import LOCAL_JUDGE, judge_step, read_verdicts, serving

PLUGIN = '''
from typing import Literal

import idiomgrid


@idiomgrid.judge("clarity")
class Clarity(idiomgrid.Judge):
    """How easily a learner could follow each explanation."""

    instructions = "Someone has explained an idiom. Could a learner of English follow it, and reach the true meaning?"
    shown = ("prediction", "meaning")
    of_nothing = {"follows": "no"}

    class Answer(idiomgrid.Settings):
        follows: Literal["yes", "partly", "no"]


@idiomgrid.metric("clarity", judge="clarity", range=(0, 1))
def clarity(prediction, item, verdict):
    """How clear a judge finds the answer."""
    return {"yes": 1, "partly": 0.5, "no": 0}[verdict.follows]
'''


@pytest.fixture(autouse=True)
def forget_plugins():
    yield
    PluginFiles().load()


@pytest.fixture
def benchmark(tmp_path):
    def script(body):
        if body["model"] == "writer":
            return completion("to see ahead")
        shown = judged_text(body)
        return completion(json.dumps({"follows": "yes" if shown["prediction"] == shown["meaning"] else "partly"}))

    with scripted_endpoint(script) as base_url:
        settings = {
            "plugins": ["clarity.py"],
            "data": {"path": grids.corpus(tmp_path, rows=8).name, "split": {"train": 0, "validation": 0, "test": 1}},
            "models": [{"id": "writer", "base_url": base_url}],
            "variants": ["zero_shot"],
            "scoring": {"metrics": ["clarity"], "baselines": "none"},
            "judges": {"clarity": {"engine": "openai", "base_url": base_url, "model": "reader"}},
        }
        (tmp_path / "clarity.py").write_text(PLUGIN)
        (tmp_path / "own.yaml").write_text(json.dumps(settings))
        yield tmp_path / "own.yaml"


def test_it_scores_a_cell_and_only_an_edit_of_its_own_code_judges_again(benchmark, tmp_path):
    store = tmp_path / "store"
    summary = read_summary(Store(store), grids.run_here(benchmark, store)["zero_shot"].score.key)
    # Two of the eight idioms mean "to see ahead".
    assert summary.scores["clarity"] == (2 * 1 + 6 * 0.5) / 8
    (tmp_path / "clarity.py").write_text(PLUGIN.replace("0.5", "0.25"))
    assert grids.to_do(benchmark, store) == ["scores"]
    (tmp_path / "clarity.py").write_text(PLUGIN.replace('{"follows": "no"}', '{"follows": "partly"}'))
    assert grids.to_do(benchmark, store) == ["clarity verdicts", "scores"]


def test_it_has_a_route_that_a_run_can_use(benchmark, tmp_path):
    judges = Grid(find_document(str(benchmark))).settings().judges.only("clarity")
    with serving(judges) as url:
        result = httpx.post(f"{url}/v1/clarity", json={"prediction": "x", "meaning": "x"}, trust_env=False).json()
        cell = grids.run_here(benchmark, tmp_path / "store", **{"judges.url": url})["zero_shot"]
    assert result["follows"] == "yes"
    assert read_summary(Store(tmp_path / "store"), cell.score.key).scores["clarity"] == 5 / 8


def test_its_settings_are_checked_at_their_line(benchmark):
    with pytest.raises(InputError, match=r"judges.clarity.sample: unknown setting; did you mean 'samples'"):
        Grid(find_document(str(benchmark)), {"judges.clarity.sample": 3}).settings()
    with pytest.raises(InputError, match=r"judges.clarty: unknown setting; did you mean 'clarity'"):
        Grid(find_document(str(benchmark)), {"judges.clarty": {}}).settings()


def test_a_judge_may_bring_its_own_small_engine(tmp_path):
    PluginFiles((PluginFile("length.py", LOCAL_JUDGE),)).load()
    step = judge_step(store := Store(tmp_path), Judges(), "length", ["a b c", ""])
    run_step(step, store)
    assert [row["words"] for row in read_verdicts(store, step)] == [3, 0]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('judge("clarity")', 'judge("url")', "cannot name a judge"),
        ('judge("clarity")', 'judge("tone")', "has a judge named 'tone' already"),
        ("instructions =", "prompts =", "`instructions` or a `local` engine"),
        ("follows: L", "error: L", "every verdict has a field 'error'"),
    ],
)
def test_a_faulty_judge_is_refused_as_its_file_loads(old, new, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        PluginFiles((PluginFile("clarity.py", PLUGIN.replace(old, new)),)).load()
