import json
import subprocess
import sys

import pandas as pd
import pytest

from idiomgrid.cli import main
from idiomgrid.errors import InputError, StepError
from idiomgrid.pipeline.score_files import score
from idiomgrid.plugins import PluginFiles
from tests import tiny
from tests.judges.scripted import completion, faithful, judged_text, scripted_endpoint

GOLD = pd.DataFrame(
    {
        "idiom": ["hit the sack", "break the ice", "spill the beans"],
        "language": "en",
        "meaning": ["to go to bed", "to ease a first meeting", "to reveal a secret"],
        "split": ["train", "train", "test"],
    }
)
PRED = pd.DataFrame({"idiom": GOLD.idiom, "prediction": [*GOLD.meaning[:2], "cooking"]})


@pytest.fixture
def command(tmp_path, capsys):
    def run(*arguments, gold=GOLD, pred=PRED):
        gold.to_csv(tmp_path / "gold.csv", index=False)
        pred.to_csv(tmp_path / "pred.csv", index=False)
        files = ["--gold", str(tmp_path / "gold.csv"), "--pred", str(tmp_path / "pred.csv")]
        return main(["score", "explain", *files, *arguments]), *capsys.readouterr()

    yield run
    PluginFiles().load()


def test_it_says_which_rows_it_scored_and_warns_of_train(command):
    status, out, err = command("--metrics", "rougeL", "--json")
    assert (status, json.loads(out)) == (0, {"rougeL": pytest.approx(2 / 3)})
    assert "scored 3 rows (2 train, 1 test)" in err
    assert "warning: 2 of the 3 scored rows are in the train split" in err

    status, out, err = command("--metrics", "rougeL", "--json", "--split", "test")
    assert (status, json.loads(out), err) == (0, {"rougeL": 0}, "scored 1 row (1 test)\n")

    status, _, err = command("--metrics", "rougeL", "--split", "dev")
    assert (status, "has no prediction for the validation split" in err) == (2, True)


def test_an_encoder_that_cannot_read_the_meanings_is_warned_of_and_marked(command, tmp_path):
    tiny.bert(tmp_path / "bert")
    settings = ["--metrics", "rougeL,bertscore", "--set", f"scoring.bertscore.model={tmp_path / 'bert'}"]
    _, out, err = command(*settings, gold=GOLD.assign(meaning=["सो जाना", "झिझक मिटाना", "भेद खोलना"]))
    assert [line.endswith("!") for line in out.splitlines()] == [False, True]
    assert all(part in err for part in ("Devanagari", "scoring.bertscore.model"))
    assert "!" not in command(*settings)[1]


def test_a_benchmarks_plugins_are_loaded(command, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from idiomgrid.api.metrics.registry import metric\nmetric('letters')(lambda prediction, item: len(prediction))"
    )
    (tmp_path / "mine.yaml").write_text("{plugins: [mine.py], models: [org/model], variants: [zero_shot]}")
    _, out, _ = command("--benchmark", str(tmp_path / "mine.yaml"), "--metrics", "letters", "--split", "test", "--json")
    assert json.loads(out) == {"letters": len("cooking")}


def test_dataframes_are_scored_and_checked_as_files_are():
    with pytest.warns(UserWarning, match="train split"):
        assert score("explain", GOLD, PRED.set_index("idiom"), ["rougeL"]) == {"rougeL": pytest.approx(2 / 3)}
    assert score("explain", GOLD, PRED, ["rougeL"], split="test").notes == ["scored 1 row (1 test)"]
    with pytest.raises(InputError, match=r"^pred \(DataFrame\).*spill the beans"):
        score("explain", GOLD, PRED[::2].assign(idiom=["hit the sack", "spill the beans!?x"]), ["rougeL"])
    with pytest.raises(InputError, match=r"idio_tone cannot be scored: judges\.tone is not set"):
        score("explain", GOLD.assign(tones="Fear"), PRED, ["rougeL", "idio_tone"], set={"judges.tone": None})


def chat_judges(base_url, **changes):
    judge = {"engine": "openai", "base_url": base_url, "model": "scripted", "samples": 1, "retries": 0} | changes
    return {f"judges.{role}": judge for role in ("meaning", "tone", "iv")}


def test_judged_metrics_need_no_leaderboard_and_leave_no_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gold, pred = GOLD.assign(split="test", tones="Fear"), PRED.assign(prediction=[*GOLD.meaning[:2], "Fear"])
    with scripted_endpoint(faithful) as base_url:
        scores = score("explain", gold, pred, ["understood", "idio_tone"], set=chat_judges(base_url))
    assert scores == pytest.approx({"understood": 2 / 3, "idio_tone": 1 / 3})
    assert "model:scripted" in scores.signatures["understood"]
    assert list(tmp_path.iterdir()) == []


def test_by_default_only_the_headline_is_judged(tmp_path):
    asked, encoder = [], tiny.bert(tmp_path / "bert")
    with scripted_endpoint(lambda body: asked.append(judged_text(body)) or faithful(body)) as base_url:
        changes = chat_judges(base_url) | {"scoring.match.model": encoder, "scoring.bertscore.model": encoder}
        scores = score("explain", GOLD.assign(split="test", tones="Fear", literal="words"), PRED, set=changes)
    assert (next(iter(scores)), scores["understood"]) == ("understood", pytest.approx(2 / 3))
    assert {"answer": "cooking", "reference": "to reveal a secret", "literal": "words", "idiom": GOLD.idiom[2]} in asked
    assert len(asked) == 3 and scores["same_meaning"] == scores["understood"]
    assert any("idio_tone left out" in note and "name the metric" in note for note in scores.notes)


def test_a_missing_verdict_is_warned_of_and_a_judge_that_is_down_gives_no_score():
    def script(body):
        return completion("Dunno") if judged_text(body)["answer"] == "cooking" else faithful(body)

    gold = GOLD.assign(split="test")
    with scripted_endpoint(script) as base_url, pytest.warns(UserWarning, match="leaves out 1 answers"):
        assert score("explain", gold, PRED, ["understood"], set=chat_judges(base_url)) == {"understood": 1}
    with pytest.raises(StepError, match="gave no verdict on 3 of 3"):
        score("explain", gold, PRED, ["understood"], set=chat_judges(base_url))
    with pytest.raises(InputError, match=r"understood cannot be scored: .*no such model folder"):
        score("explain", gold, PRED, ["understood"], set={"judges.meaning.model": "./absent"})


@pytest.mark.parametrize(
    ("meaning", "prediction", "metric"),
    [
        ("to end a friendship\nto leave no way back", "to leave no way back to end a friendship", "rougeLsum"),
        (["to end a friendship", "to leave no way back"], "to leave no way back", "rougeL"),
    ],
)
def test_line_breaks_and_several_meanings_reach_the_metrics(meaning, prediction, metric):
    gold = pd.DataFrame([{"idiom": "burn bridges", "language": "en", "meaning": meaning, "split": "test"}])
    assert score("explain", gold, gold[["idiom"]].assign(prediction=prediction), [metric]) == {metric: 1}


def test_reasoning_in_a_file_of_predictions_is_not_scored():
    pred = PRED.assign(prediction=[f"<think>Perhaps cooking.</think>\n{meaning}" for meaning in GOLD.meaning])
    assert score("explain", GOLD.assign(split="test"), pred, ["rougeL"]) == {"rougeL": 1}

    labels = ["Entailment", "Contradiction"]
    claims = pd.DataFrame({"id": ["a", "b"], "premise": "It was short.", "hypothesis": ["Time flew.", "Time crawled."]})
    claims = claims.assign(label=labels, explanation="So it is.", split="test")
    said = [f"Label: {wrong}\n</think>\n{right}. So it is." for right, wrong in zip(labels, labels[::-1], strict=True)]
    pred = pd.DataFrame({"id": claims.id, "prediction": said})
    assert score("entail", claims, pred, ["accuracy", "rougeL"]) == {"accuracy": 1, "rougeL": 1}


def test_scoring_choices_imports_no_slow_library(tmp_path):
    (tmp_path / "gold.csv").write_text("id,language,context,option1,option2,answer\na,en,Time flew.,short,long,short")
    (tmp_path / "pred.csv").write_text("id,prediction\na,short")
    program = """import sys, idiomgrid, idiomgrid.engine.scoring.work
print(idiomgrid.score("choice", "gold.csv", "pred.csv")["accuracy"], *sys.modules)"""
    accuracy, *modules = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).split()
    assert accuracy == "1.0"
    assert not {"torch", "transformers", "ray", "sklearn", "scipy", "nltk", "sacrebleu", "mlflow"} & set(modules)
