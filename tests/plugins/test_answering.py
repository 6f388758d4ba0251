"""Methods that answer in their own way, and a back end, from the files that docs/extending.md shows."""

import json

import pyarrow.parquet as pq
import pytest
import torch
import transformers as hf

import idiomgrid
from idiomgrid.engine.scoring.stored import read_summary
from idiomgrid.store.artifacts import Store
from tests import grids
from tests.admire_files import WORDS, release
from tests.judges.scripted import completion, scripted_endpoint

QUESTIONS = "context,option1,option2,answer,split\naaaa aaaa,aaaa,zzzz,option1,test\nzzzz zzzz,aaaa,zzzz,option2,test\n"


@pytest.fixture
def run(tmp_path, tiny_settings):
    (tmp_path / "questions.csv").write_text(QUESTIONS)

    def run(plugin, action=grids.run_here, **settings):
        choice = {"task": "choice", "data": {"path": "questions.csv"}, "models": tiny_settings["models"]}
        own = {"plugins": [f"{plugin}.py"], "variants": [plugin], "scoring": {"metrics": ["accuracy"]}}
        (tmp_path / "b.yaml").write_text(json.dumps(choice | own | settings))
        return action(tmp_path / "b.yaml", tmp_path / "store")

    return run


def test_explaining_and_then_choosing_equals_plain_transformers(tmp_path, tiny_settings, run):
    cell = run("paraphrase_first")["paraphrase_first"]
    [folder] = tiny_settings["models"]
    tokenizer, model = hf.AutoTokenizer.from_pretrained(folder), hf.AutoModelForCausalLM.from_pretrained(folder)

    def ids(text):
        return tokenizer.apply_chat_template([{"role": "user", "content": text}], add_generation_prompt=True).input_ids

    file = Store(tmp_path / "store").open(cell.score.inputs["predictions"].key) / "predictions.parquet"
    found = {row["id"]: row["log_probability"] for row in pq.read_table(file).to_pylist()}
    for question in cell.source.dataset.records:
        asked = ids(f"Say in plain words: {question.context}")
        written = model.generate(torch.tensor([asked]), max_new_tokens=24)[0, len(asked) :]
        words = tokenizer.decode(written, skip_special_tokens=True).strip().partition("\n")[0].strip()
        prompt = ids(f"{question.context}\nThat is: {words}\nSo:")
        for option, value in zip(question.options, found[question.id], strict=True):
            own = tokenizer.encode(option)
            logits = model(torch.tensor([prompt + own])).logits[0, len(prompt) - 1 : -1].detach()
            assert value == pytest.approx(logits.log_softmax(-1)[range(len(own)), own].sum().item(), abs=1e-3)


def test_a_gloss_comes_from_the_users_file_which_is_in_the_hash(tmp_path, run):
    (tmp_path / "two.csv").write_text("idiom,language,meaning,split\nnight owl,en,up late,test\nold hat,en,dull,test")
    (tmp_path / "glosses.csv").write_text("night owl,a late riser")
    with scripted_endpoint(lambda body: completion(body["messages"][-1]["content"].split("\n")[0])) as url:
        settings = {
            "task": "explain",
            "data": {"path": "two.csv"},
            "models": [{"id": "echo", "base_url": url}],
            "options": {"dictionary": {"glosses": "glosses.csv"}},
            "scoring": {"metrics": ["chrf"], "baselines": "none"},
        }
        for gloss in ("a late riser", "one who stays up"):
            (tmp_path / "glosses.csv").write_text(f"night owl,{gloss}")
            answers = grids.predictions(tmp_path / "store", run("dictionary", **settings)["dictionary"])
            assert sorted(answers.values()) == sorted([f"Entry: {gloss}", "Entry: none"])
            assert not run("dictionary", grids.to_do, **settings)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("[[0, 1]]", "gave 1 answers for 2 items"),
        ("[[0, 1, 2] for item in items]", r"for item \w+: .* each of the 2 options"),
        ("['AB' for item in items]", r"gave 'AB' for item \w+"),
        ("[[0, float('nan')] for item in items]", "finite number"),
        ("[[item.answer, 0.5] for item in items]", "answer gives the answer away"),
    ],
)
def test_a_method_that_answers_wrongly_fails_its_cell(tmp_path, run, answer, message):
    (tmp_path / "odd.py").write_text(
        "import idiomgrid\n@idiomgrid.method('odd')\nclass Odd(idiomgrid.GenerativeMethod):\n    trains = False\n"
        f"    def answer(self, items, model, options):\n        return {answer}\n"
    )
    with pytest.raises(idiomgrid.StepError, match=f"(?s)the method odd.*{message}"):
        run("odd")


def test_a_back_end_is_added_in_one_file_and_is_redone_when_it_changes(tmp_path, run):
    settings = {"models": [{"id": "letters", "engine": "bigrams"}], "variants": ["zero_shot"]}
    cell = run("bigrams", **settings)["zero_shot"]
    assert read_summary(Store(tmp_path / "store"), cell.score.key).scores["accuracy"] == 1
    assert not run("bigrams", grids.to_do, **settings)
    file = tmp_path / "bigrams.py"
    file.write_text(file.read_text().replace("+ 0.1", "+ 0.2"))
    assert "likelihoods" in run("bigrams", grids.to_do, **settings)


@pytest.mark.parametrize(
    ("model", "variant", "message"),
    [
        ({}, "finetune", "cannot take finetune, which is trained"),
        ({}, "hybrid_moe", "cannot take hybrid_moe, which needs soft tokens"),
        ({"api_key_env": "KEY"}, "zero_shot", "the engine bigrams has no setting api_key_env"),
        ({"engine": "bigram"}, "zero_shot", "did you mean 'bigrams'"),
    ],
)
def test_a_model_that_cannot_do_what_a_cell_needs_is_refused(tmp_path, run, model, variant, message):
    (tmp_path / "questions.csv").write_text(QUESTIONS + "yyyy,yyyy,zzzz,option1,train")
    with pytest.raises(idiomgrid.InputError, match=message):
        run("bigrams", grids.planned, models=[{"id": "letters", "engine": "bigrams"} | model], variants=[variant])


def test_a_metric_has_the_model_score_its_own_answer(tmp_path, run):
    (tmp_path / "one.csv").write_text("idiom,language,meaning,split\nowl,en,up late,test")
    settings = {"task": "explain", "data": {"path": "one.csv"}, "prompt": "{text}", "variants": ["zero_shot"]}
    settings |= {"plugins": ["bigrams.py", "confidence.py"], "models": [{"id": "letters", "engine": "bigrams"}]}
    cell = run("confidence", scoring={"metrics": ["confidence"]}, **settings)["zero_shot"]
    summary = read_summary(Store(tmp_path / "store"), cell.score.key)
    # The model repeats its prompt, whose two pairs of letters it has each seen once.
    expected = (1.1 / 102) ** 2
    assert summary.scores["confidence"] == pytest.approx(expected)
    assert summary.panels[0].rows == [pytest.approx([expected] * 2)]


def test_a_ranker_orders_the_captions(tmp_path, run):
    settings = {"task": "admire", "data": {"path": str(release(tmp_path / "admire"))}, "scoring": {"metrics": ["top1"]}}
    cell = run("shared_words", **settings)["shared_words"]
    orders = grids.predictions(tmp_path / "store", cell)
    counts = []
    for row in (row for row in cell.source.dataset.records if row.id in orders):
        captions = {one.name: one.caption for one in row.candidates}
        counts.append(
            [sum(word in row.sentence and word in captions[name] for word in WORDS) for name in orders[row.id]]
        )
    assert any(len(set(own)) > 1 for own in counts)
    assert all(own == sorted(own, reverse=True) for own in counts)


def test_a_ranker_learns_from_the_training_rows(tmp_path, run):
    settings = {"task": "admire", "data": {"path": str(release(tmp_path / "admire"))}, "scoring": {"metrics": ["top1"]}}
    cell = run("usual_length", **settings)["usual_length"]
    orders, rows = grids.predictions(tmp_path / "store", cell), cell.source.dataset.records
    lengths = {row.id: {one.name: len(one.caption) for one in row.candidates} for row in rows}
    best = [lengths[row.id][row.order[0]] for row in rows if row.language == "en" and row.part in ("train", "dev")]
    distances = [[abs(lengths[id][name] - sum(best) / len(best)) for name in order] for id, order in orders.items()]
    assert any(len(set(own)) > 1 for own in distances)
    assert all(own == sorted(own) for own in distances)
