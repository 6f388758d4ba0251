"""One runner answers what tasks, metrics and methods ask. The back end here writes down all that reaches it."""

import json
from collections import Counter

import pytest

from idiomgrid.cluster.connection import connect
from idiomgrid.cluster.runner import Runner
from idiomgrid.engine.scoring.stored import read_items, read_summary
from idiomgrid.pipeline.plan import register
from idiomgrid.pipeline.preflight import writable_store
from idiomgrid.plugins import PluginFiles
from idiomgrid.store import progress
from tests import grids

BACKEND = """
import json
from pathlib import Path

import idiomgrid

FOLDER = Path({folder!r})


def note(*entry):
    with (FOLDER / "log").open("a") as log:
        print(json.dumps(entry), file=log)


def text_of(prompt):
    prompt = idiomgrid.Prompt.of(prompt)
    text = " ".join([*(picture.name for picture in prompt.pictures), *prompt.texts])
    if (FOLDER / "poison").exists() and (FOLDER / "poison").read_text() in text:
        raise RuntimeError("poisoned")
    return text


class Counting(idiomgrid.Model):
    batch_size = 2

    def __init__(self, name):
        self.name = name
        note("load", name)

    def generate(self, prompts, **options):
        for text in list(map(text_of, prompts)):
            note("generate", self.name, text)
        return [text_of(prompt).upper()[::-1] for prompt in prompts]

    def loglikelihood(self, pairs):
        note("call", self.name, len(pairs))
        for prompt, continuation in pairs:
            note("likelihood", self.name, text_of(prompt), continuation)
        # A short text is likelier as a whole, and a long one for each character.
        return [-5.0 - len(continuation) for _, continuation in pairs]


@idiomgrid.backend("counting")
class CountingBackend(idiomgrid.Backend):
    runs_on = "driver"
    takes = ("temperature",)

    def abilities(self, entry):
        return idiomgrid.Abilities(pictures=True)

    def open(self, job):
        return Counting(job.settings.model)
"""


@pytest.fixture(autouse=True)
def forget_plugins():
    yield
    PluginFiles().load()


class Project:
    def __init__(self, folder):
        self.folder, self.store = folder, writable_store(str(folder / "store"))
        (folder / "counting.py").write_text(BACKEND.format(folder=str(folder)))
        grids.corpus(folder, rows=4)
        for name, words in {"first": "abc", "second": "cde", "third": "fgh"}.items():
            rows = [f"{word},about {word * 3},no,a long yes {word},B,test" for word in words]
            (folder / f"{name}.csv").write_text("\n".join(["id,context,option1,option2,answer,split", *rows]))

    def run(self, plugin="", **settings):
        """Through the scheduler. Gives the cells, and the failures' messages."""
        (self.folder / "own.py").write_text(f"import idiomgrid\n{plugin}")
        (self.folder / "log").write_text("")
        usual = {
            "task": "choice",
            "data": {"path": "first.csv", "language": "en"},
            "plugins": ["counting.py", "own.py"],
        }
        usual |= {"models": [{"id": "m", "engine": "counting"}], "variants": ["zero_shot"]}
        (self.folder / "b.yaml").write_text(json.dumps(usual | settings))
        cells = grids.planned(self.folder / "b.yaml", self.folder / "store")
        register(cells, self.store)
        for cell in cells:
            cell.source.import_into(self.store)
        return cells, list(map(str, Runner(self.store).complete(cells).values()))

    def log(self, *kinds):
        entries = map(json.loads, (self.folder / "log").read_text().splitlines())
        return [tuple(entry[1:]) for entry in entries if entry[0] in kinds]

    def summary(self, cell):
        return read_summary(self.store, cell.score.key)

    def items(self, cell):
        return {item["id"]: item for item in read_items(self.store, cell.score.key).to_pylist()}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


SUITE = {name: {"data.path": f"{name}.csv"} for name in ("first", "second", "third")}


def test_a_suite_with_floors_loads_each_model_once_and_asks_nothing_twice(project):
    rows = [f"what is it,no,a long yes {at},B,test,images/{at}.png" for at in range(3)]
    (project.folder / "pictured.csv").write_text("\n".join(["context,option1,option2,answer,split,image", *rows]))
    conditions = SUITE | {
        "pictured": {"data.path": "pictured.csv"},
        "replies": {"choice.format": "generate"},
        "pmi": {"scoring.headline": "accuracy_pmi"},
        "worded": {"choice.other_prompts": ["So: {context}"]},
    }
    models = [{"id": name, "engine": "counting"} for name in ("one", "two")]
    cells, failures = project.run(models=models, conditions=conditions)
    assert not failures
    assert sorted(project.log("load")) == [("one",), ("two",)]
    asked = Counter(project.log("likelihood", "generate"))
    assert max(asked.values()) == 1
    # Eight distinct questions; the options alone; a second wording; three pictures, and the same without them.
    assert sum(len(entry) == 3 and entry[0] == "one" for entry in asked) == 16 + 9 + 6 + 6 + 4
    floors = {cell.cell.settings.name.partition("/")[2]: project.summary(cell).baselines for cell in cells}
    assert "options_only" in floors["second"] and "no_picture" in floors["pictured"]
    assert project.run(models=models, conditions=conditions)[1] == project.log("load") == []


def test_a_model_that_gives_no_means_has_no_accuracy_mean(project):
    [cell], _ = project.run(scoring={"headline": "accuracy_mean"})
    summary = project.summary(cell)
    assert "each token" in summary.omitted["accuracy_mean"] and summary.headline == "accuracy"


def test_a_step_s_likelihoods_go_in_one_call(project):
    project.run(scoring={"baselines": "none"})
    assert project.log("call") == [("m", 6)]


WAITING = """
import time

@idiomgrid.backend("waiting")
class WaitingBackend(CountingBackend):
    runs_on, uses_torch = "worker", False

    def prepare(self, model, job):
        if job.step.name == "likelihoods":
            for _ in range(600):
                scored = list(FOLDER.glob("store/artifacts/score-*/*/items.parquet"))
                if scored:
                    break
                time.sleep(0.1)
            note("scored", len(scored))
"""


def test_one_set_is_scored_while_the_model_goes_on_with_the_next(project):
    with (project.folder / "counting.py").open("a") as file:
        file.write(WAITING)
    conditions = {name: SUITE[name] for name in ("first", "third")}
    cells, failures = project.run(models=[{"id": "m", "engine": "waiting"}], conditions=conditions)
    assert (failures, project.log("scored"), len(project.log("load"))) == ([], [(1,)], 1)
    assert all(project.store.has(cell.score.key) for cell in cells)


ON_A_WORKER = """
@idiomgrid.backend("remote")
class RemoteBackend(CountingBackend):
    runs_on, uses_torch = "worker", False
"""


@pytest.mark.slow
def test_on_ray_one_worker_answers_a_suite_and_goes_on_after_a_bad_item(project):
    with (project.folder / "counting.py").open("a") as file:
        file.write(ON_A_WORKER)
    (project.folder / "poison").write_text("about ddd")
    with connect():
        cells, [failure] = project.run(models=[{"id": "m", "engine": "remote"}], conditions=SUITE)
    assert "poisoned" in failure
    assert [project.store.has(cell.score.key) for cell in cells] == [True, False, True]
    assert len(project.log("load")) == 2, "once, and again after the failure"


def test_a_bad_item_fails_its_own_set_and_no_other(project):
    (project.folder / "poison").write_text("about ddd")
    cells, [failure] = project.run(conditions=SUITE)
    assert "the engine counting, on one of the items" in failure and "poisoned" in failure
    assert [project.store.has(cell.score.key) for cell in cells] == [True, False, True]
    assert max(Counter(project.log("likelihood")).values()) <= 2


def test_a_failed_step_goes_on_from_its_saved_parts(project, monkeypatch):
    monkeypatch.setattr(progress, "SAVE_SECONDS", 0)
    rows = [f"{'x' * size}{'q' * (size == 1)},en,sense {size},test" for size in range(1, 7)]
    (project.folder / "idioms.csv").write_text("\n".join(["idiom,language,meaning,split", *rows]))
    settings = {"task": "explain", "data": {"path": "idioms.csv"}, "prompt": "{text}", "scoring": {"metrics": ["chrf"]}}
    (project.folder / "poison").write_text("xq")
    assert project.run(**settings)[1]
    first = project.log("generate")
    (project.folder / "poison").unlink()
    [cell], failures = project.run(**settings)
    assert (failures, len(first), len(project.log("generate"))) == ([], 4, 2)
    assert all(item["prediction"] == item["text"].upper()[::-1] for item in project.items(cell).values())


SAMPLING = """
@idiomgrid.method("vote")
class Vote(idiomgrid.GenerativeMethod):
    trains = False

    def answer(self, items, model, options):
        model.generate([item.prompt for item in items for _ in range(3)])
        return [[0, 1]] * len(items)
"""


@pytest.mark.parametrize(("temperature", "times"), [(0, 1), (0.7, 3)])
def test_a_repeat_is_another_sample_only_above_temperature_zero(project, temperature, times):
    models = [{"id": "m", "engine": "counting", "temperature": temperature}]
    project.run(SAMPLING, models=models, variants=["vote"])
    assert list(Counter(project.log("generate")).values()) == [times] * 3


TRANSLATING = """
@idiomgrid.method("translate")
class Translate(idiomgrid.GenerativeMethod):
    trains = False

    def answer(self, items, model, options):
        english = model.generate([f"Translate: {item.context}" for item in items])
        pairs = [[(text, f" {option}") for option in item.options] for text, item in zip(english, items)]
        return [RETURNED for each in pairs]
"""


def test_a_method_s_calls_are_kept_with_their_items_and_its_likelihoods_get_every_rule(project):
    plugin = TRANSLATING.replace("RETURNED", "model.loglikelihood(each)")
    [cell], _ = project.run(plugin, variants=["translate"], scoring={"metrics": ["accuracy", "accuracy_norm"]})
    assert project.summary(cell).scores == {"accuracy": 0, "accuracy_norm": 1}
    for name, item in project.items(cell).items():
        translation = f"Translate: about {name * 3}".upper()[::-1]
        assert [
            (call["prompt"], call["reply"], call["continuation"], call["log_likelihood"]) for call in item["calls"]
        ] == [
            (f"Translate: about {name * 3}", translation, None, None),
            (translation, None, " no", -8),
            (translation, None, f" a long yes {name}", -18),
        ]


def test_a_method_s_other_numbers_get_no_rule_of_likelihoods(project):
    plugin = TRANSLATING.replace("RETURNED", "[2 * value for value in model.loglikelihood(each)]")
    [cell], _ = project.run(plugin, variants=["translate"])
    summary = project.summary(cell)
    assert "accuracy_norm" not in summary.scores and "likelihoods" in summary.omitted["accuracy_norm"]


ASKING_METRIC = """
class OwnAnswer(idiomgrid.Inquiry):
    generates, reads_predictions = False, True

    def requests(self, record, items):
        return [idiomgrid.Likelihood(items.prompts.of(record), items.predictions[record.id] + "!")]

    def read(self, record, calls, items):
        return {"value": calls[0].response}


@idiomgrid.metric("confidence", textual=False, range=(None, 0))
class Confidence(idiomgrid.Metric):
    def plan(self, request):
        return idiomgrid.Needs(asks={"own": OwnAnswer()})

    def statistics(self, answers):
        return [[result["value"]] for result in answers.results("own")]
"""


def test_a_metric_asks_the_model_about_its_own_answers(project):
    scoring = {"metrics": ["accuracy", "confidence"], "baselines": "none"}
    [cell], _ = project.run(ASKING_METRIC, scoring=scoring)
    assert project.summary(cell).scores["confidence"] == -5 - len("no!")
    assert len(project.log("load")) == 1
    [cell], _ = project.run(ASKING_METRIC.replace('"!"', '"!!"'), scoring=scoring)
    assert project.summary(cell).scores["confidence"] == -5 - len("no!!")
    assert len(project.log("likelihood")) == 3, "the predictions are not made again"


ASKING_TASK = """
class Row(idiomgrid.Record):
    context: str
    text = description = property(lambda self: self.context)


class Asking(idiomgrid.Inquiry):
    def requests(self, record, items):
        return {requests}

    def follow_up(self, record, calls, items):
        return {follow_up}

    def read(self, record, calls, items):
        return {read}


@idiomgrid.task("own")
class Own(idiomgrid.GenerativeTask):
    record_type, metrics = Row, ("chrf",)

    def default_prompt(self, dataset):
        return "{{text}}"

    def inquiry(self, cell, dataset):
        return Asking()
"""
SOUND = {
    "requests": "[idiomgrid.Generate(record.context)]",
    "follow_up": "[idiomgrid.Generate(calls[0].response)] * (len(calls) == 1)",
    "read": "{'prediction': calls[-1].response.lower()}",
}


def test_a_task_asks_in_rounds(project):
    [cell], failures = project.run(ASKING_TASK.format(**SOUND), task="own")
    assert not failures
    summary = project.summary(cell)
    assert summary.scores["chrf"] == pytest.approx(100)
    assert summary.example == ["about aaa", "AAA TUOBA"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"requests": "[record.context]"}, "which is no Generate"),
        ({"requests": "idiomgrid.Generate('?')"}, "in place of a list of requests"),
        ({"requests": "[idiomgrid.Likelihood('?', 3)]"}, "must be a text"),
        ({"follow_up": "[idiomgrid.Generate('?')]"}, "after 16 rounds"),
        ({"read": "calls[0].response"}, "no dictionary"),
        ({"read": "{'answer': 'x'}"}, "without a `prediction`"),
        ({"read": "{'prediction': calls[0]}"}, "not plain texts"),
        ({"read": "calls[5]"}, "IndexError"),
    ],
)
def test_a_task_that_asks_or_reads_wrongly_fails_its_cell_and_is_named_with_the_item(project, fault, message):
    _, [failure] = project.run(ASKING_TASK.format(**SOUND | fault), task="own")
    assert "the task own" in failure and "item a" in failure and message in failure


REPORTING = """
@idiomgrid.metric("lengths", glossary={"Brevity": "How short the picks are."})
class Lengths(idiomgrid.Metric):
    def statistics(self, answers):
        return [[len(text)] for text in answers.predictions]

    def panels(self, answers):
        return [idiomgrid.Panel(title="Brevity", columns=["items"], rows=[[len(answers.records)]])]


@idiomgrid.method("watched")
class Watched(idiomgrid.GenerativeMethod):
    trains = False

    def diagnose(self, items, model):
        return {"seen": idiomgrid.Panel(title="Seen", columns=["id"], rows=[[item.id] for item in items])}
"""


def test_a_metric_and_a_method_add_panels_and_terms(project):
    [cell], _ = project.run(REPORTING, variants=["watched"], scoring={"metrics": ["lengths"]})
    PluginFiles().load()
    summary = project.summary(cell)
    assert [(panel.title, panel.rows) for panel in summary.panels] == [
        ("Seen", [["a"], ["b"], ["c"]]),
        ("Brevity", [[3]]),
    ]
    assert summary.terms == {"Brevity": "How short the picks are."}
