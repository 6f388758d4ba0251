"""Users' own metrics and tasks, through the score step."""

import pytest

from idiomgrid.api.tasks.base import TASKS
from idiomgrid.engine.scoring.stored import headline_of, read_items, read_summary
from idiomgrid.errors import InputError, StepError
from idiomgrid.plugins import PluginFile, PluginFiles
from idiomgrid.store.artifacts import Store
from tests.scoring import ANSWERS, CORPUS, full, idiom, plan, run

PLUGIN_START = "from idiomgrid.api.metrics.base import *\nfrom idiomgrid.api.metrics.registry import metric\n"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def plugin():
    return lambda source: PluginFiles((PluginFile("mine.py", PLUGIN_START + source),)).load()


LENGTH_GAP = """
@metric("length_gap", higher_is_better=False)
def length_gap(prediction, item, scale=1):
    'Words more or fewer than the gold meaning has.'
    return scale * abs(len(prediction.split()) - len(item.meaning.split()))
"""


def test_a_users_metric_is_scored_and_read_without_its_code(store, plugin):
    plugin(LENGTH_GAP)
    step = run(store, CORPUS, ANSWERS, scoring={"metrics": ["length_gap"], "options": {"length_gap": {"scale": 3}}})
    PluginFiles().load()
    summary = read_summary(store, step.key)
    assert (summary.scores, summary.headline) == ({"length_gap": 3 * (2 + 0) / 2}, "length_gap")
    assert summary.baselines["echo"].scores == {"length_gap": 3 * (1 + 1) / 2}
    described = summary.descriptions["length_gap"]
    assert (described.meaning, described.higher_is_better) == ("Words more or fewer than the gold meaning has.", False)


def test_editing_a_metric_redoes_only_scoring(plugin):
    chains = []
    for source in (LENGTH_GAP, LENGTH_GAP.replace("abs(", "2 * abs(")):
        plugin(source)
        step = plan([full("a")], scoring={"metrics": ["length_gap", "idio_tone"]})
        chains.append({(one.key, one.name) for one in step.chain()})
    assert {name for _, name in chains[0] ^ chains[1]} == {"scores", "baselines"}


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ("1 / 0", "raised ZeroDivisionError"),
        ("None", "returned None"),
        ("float('inf')", "returned inf"),
        ("'0.5'", "returned '0.5'"),
        ("[1]", r"returned \[1\]"),
    ],
)
def test_a_faulty_metric_is_named_with_the_item(store, plugin, result, cause):
    plugin(f"metric('faulty')(lambda prediction, item: 1 if item.id == 'd' else {result})")
    with pytest.raises(StepError, match=f"metric 'faulty' {cause}.* item 'e'"):
        run(store, CORPUS, ANSWERS, scoring={"metrics": ["faulty"]})


def test_a_metric_that_refuses_a_baselines_answers_loses_only_that_baseline(store, plugin):
    plugin("metric('fussy')(lambda prediction, item: 1 / (prediction != item.idiom))")
    summary = read_summary(store, run(store, CORPUS, ANSWERS, scoring={"metrics": ["fussy"]}).key)
    assert (summary.scores, list(summary.baselines)) == ({"fussy": 1}, ["constant", "shuffled", "nearest", "form"])
    assert "the echo baseline lacks a score: metric 'fussy' raised" in summary.notes[0]


def test_an_unknown_option_of_a_metric_is_refused_when_planning(plugin):
    plugin(LENGTH_GAP)
    with pytest.raises(InputError, match=r"scoring\.options\.length_gap.*'sclae'"):
        plan(CORPUS, scoring={"metrics": ["length_gap"], "options": {"length_gap": {"sclae": 3}}})
    with pytest.raises(InputError, match="did you mean 'length_gap'"):
        plan(CORPUS, scoring={"metrics": ["length_gap"], "options": {"lenght_gap": {"scale": 3}}})


OPTIONAL = """
from idiomgrid.spec.base import Checkpoint

class Encoded(Metric):
    def plan(self, request):
        return Needs({"encoder": Checkpoint(id="org/encoder")})

metric("encoded", label="Encoded", optional=True)(Encoded)
"""


def test_an_optional_metric_without_its_model_is_left_out_unless_it_is_named(plugin, monkeypatch):
    plugin(OPTIONAL)
    monkeypatch.setattr(type(TASKS["explain"]), "metrics", ("encoded", "rouge1", "rougeL"))
    unavailable = {"org/encoder": "the hub cannot be reached"}
    left_out = plan(CORPUS, unavailable=unavailable).settings
    assert left_out.omitted == {"encoded": "the hub cannot be reached"}
    assert headline_of(left_out.metrics, left_out.headlines) == "rougeL"
    assert plan(CORPUS, unavailable=unavailable, scoring={"metrics": ["encoded"]}).settings.metrics == ("encoded",)


CLASS_METRIC = """
from idiomgrid.spec.base import Settings

@metric("double", Options=None, meaning="Twice.", textual=False)
@metric("scaled")
class Scaled(Metric):
    'The length, scaled.'
    range = (0, None)

    class Options(Settings):
        scale: int = 1

    def statistics(self, answers):
        return [[len(text) * (answers.settings.scale if answers.settings else 2)] for text in answers.texts]

    def predictions(self, answers):
        return [text.upper() for text in answers.texts] if answers.settings else None
"""


@pytest.mark.parametrize("written", [{"scaled": {"scale": 3}}, {"options": {"scaled": {"scale": 3}}}])
def test_a_class_is_a_metric_with_settings_and_a_reading_of_its_own(store, plugin, written):
    plugin(CLASS_METRIC)
    scoring = {"metrics": ["double"], "headline": "scaled", **written}
    step = run(store, [idiom("a")], {"a": "word"}, scoring=scoring)
    summary, [item] = read_summary(store, step.key), read_items(store, step.key).to_pylist()
    assert (summary.scores, summary.headline) == ({"double": 8, "scaled": 12}, "scaled")
    described = summary.descriptions["scaled"]
    assert (described.meaning, described.range) == ("The length, scaled.", (0, None))
    assert (item["prediction"], item["prediction.scaled"], item["prediction.double"]) == ("WORD", "WORD", "word")


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ({"options": {"rougeL": {"stem": True}}}, "scoring.options.rougeL: this metric has no settings"),
        ({"options": {"length_gap": {"scale": 3}}}, "length_gap, which is not scored"),
        ({"options": {"bertscore": {"layers": 2}}}, "bertscore.layers"),
        ({"options": {"bertscore": {"layer": 2}}, "bertscore": {"layer": 3}}, "keep one"),
        ({"headline": "top1"}, "scoring.headline: no metric 'top1'"),
    ],
)
def test_a_setting_that_no_metric_would_read_is_refused(plugin, scoring, message):
    plugin(LENGTH_GAP)
    with pytest.raises((InputError, ValueError), match=message):
        plan(CORPUS, scoring=scoring)


def test_a_function_can_read_a_judges_verdict(store, plugin):
    plugin("metric('tones', judge='tone')(lambda prediction, item, verdict: len(verdict.tones))")

    def judge(role, text):
        return {"tones": None, "error": "cut off"} if text == "fails" else {"tones": ["Fear", "Humor"]}

    step = run(
        store, [idiom("a"), idiom("b")], {"a": "fails", "b": "works"}, judge=judge, scoring={"metrics": ["tones"]}
    )
    summary = read_summary(store, step.key)
    assert (summary.scores, summary.coverage) == ({"tones": 2}, {"tones": 0.5})
    assert summary.descriptions["tones"].judged
    assert "the tone judge" in summary.signatures["tones"]


EDITED_TASK = """
import idiomgrid

class Word(idiomgrid.Record):
    text: str

    @property
    def description(self):
        return self.text

@idiomgrid.task("words")
class Words(idiomgrid.GenerativeTask):
    record_type, metrics = Word, ("rougeL",)

    def default_prompt(self, dataset):
        return "{text}"
"""


def test_editing_a_tasks_gold_scores_the_same_answers_and_baselines_again(store, plugin):
    found = []
    for source in (EDITED_TASK, EDITED_TASK.replace("return self.text", "return self.text + ' three'")):
        plugin(source)
        records = [TASKS["words"].record_type(id="a", language="en", split="test", text="one two")]
        summary = read_summary(store, run(store, records, {"a": "one two"}, task="words").key)
        found += [summary.scores["rougeL"], summary.baselines["echo"].scores["rougeL"]]
    assert found == pytest.approx([1, 1, 0.8, 0.8])
