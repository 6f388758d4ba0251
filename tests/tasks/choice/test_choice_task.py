"""The choice task, from a benchmark file to its scores, with each step run in this process."""

import json
import re

import pyarrow.parquet as pq
import pytest
import torch
import transformers as hf
from PIL import Image
from sklearn.metrics import f1_score

from idiomgrid.api.metrics.answers import Answers
from idiomgrid.api.metrics.registry import METRICS
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.engine.scoring.stored import read_summary
from idiomgrid.errors import InputError, StepError
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.plan import Planner, missing_steps
from idiomgrid.pipeline.preflight import writable_store
from idiomgrid.store.files import file_digest
from idiomgrid.store.steps import run_step
from tests import tiny
from tests.judges.scripted import completion, scripted_endpoint

WORDS = ["oak", "fog", "iron", "jelly", "stone", "mist", "steel", "cloud", "rock", "smoke", "brick", "steam"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.causal_lm(tmp_path_factory.mktemp("model"))


def planned(folder, **settings):
    lines = ["context,option1,option2,answer,pair,topic,split,image"]
    for at, word in enumerate(WORDS):
        Image.new("RGB", (32, 32), (20 * at, 255 - 20 * at, 0)).save(folder / f"{word}.png")
        picture = f"{word}.png" if settings.get("pictures") else ""
        split = "test" if at < 6 else "train"
        lines.append(f"Like {word},It is firm,It is weak and thin,{'AB'[at % 2]},{at // 2},{word[0]},{split},{picture}")
    (folder / "items.csv").write_text("\n".join(lines), encoding="utf-8")
    data = {"path": "items.csv", "split": {"validation": 0}} | settings.pop("data", {})
    (folder / "mine.yaml").write_text(
        json.dumps({"task": "choice", "variants": ["zero_shot"], "data": data} | settings)
    )
    store = writable_store(str(folder / "store"))
    [cell] = Planner(store, ask_hub=False).plan(Grid(find_document(str(folder / "mine.yaml"))).cells())
    return cell, store


def run(folder, **settings):
    """The summary, and each question with its row of the predictions."""
    cell, store = planned(folder, **settings)
    cell.source.import_into(store)
    for step in missing_steps(cell, store):
        run_step(step, store)
    rows = pq.read_table(store.open(cell.score.inputs["predictions"].key) / "predictions.parquet").to_pylist()
    questions = {question.id: question for question in cell.source.dataset.records}
    return read_summary(store, cell.score.key), [(questions[row["id"]], row) for row in rows]


def picture(folder, name):
    """The file of a record's picture, which is named after its content."""
    return next(file for file in folder.rglob("*.png") if name == f"picture-{file_digest(file)[:16]}")


@torch.no_grad()
def by_transformers(model, before, prompt, option):
    """The option's summed log-probability, and the mean of all that follows `before`."""
    tokenizer, network = hf.AutoTokenizer.from_pretrained(model), hf.AutoModelForCausalLM.from_pretrained(model)
    ids = torch.tensor(tokenizer.encode(before + prompt + option))
    each = network(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])[:, 0]
    own = each[max(len(tokenizer.encode(before)) - 1, 0) :]
    return each[len(tokenizer.encode(before + prompt)) - 1 :].sum().item(), own.mean().item()


def test_options_continue_the_prompt_after_a_space(tmp_path, model):
    summary, rows = run(tmp_path, models=[model], chat=False, prompt="{topic}: {context}.")
    right = []
    for question, row in rows:
        prompt = f"{question.columns['topic']}: {question.context}."
        sums, means = zip(*(by_transformers(model, "", prompt, f" {one}") for one in question.options), strict=True)
        assert row["log_probability"] == pytest.approx(sums, abs=1e-3)
        assert row["mean_log_probability"] == pytest.approx(means, abs=1e-4)
        right.append(means[question.answer] > means[1 - question.answer])
    assert summary.scores["accuracy_mean"] == pytest.approx(sum(right) / 6)
    assert summary.headline == "accuracy"
    # Twins have the same options, so without the context one of them is right and the other wrong.
    assert summary.baselines["options_only"].scores["accuracy"] == 0.5
    assert summary.baselines["options_only"].scores["pair_accuracy"] == 0
    assert summary.baselines["chance"].scores["pair_accuracy"] == 0.25


def test_shots_are_earlier_turns_and_no_part_of_the_mean(tmp_path, model):
    _, rows = run(tmp_path, models=[model], shots=1)
    question, row = rows[0]
    turn = "<|im_start|>user\nLike {}<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>\n<|im_start|>user\n"
    prompt = f"{question.context}<|im_end|>\n<|im_start|>assistant\n"
    shots = [turn.format(WORDS[at], question.options[at % 2]) for at in range(6, 12)]
    possible = [by_transformers(model, shot, prompt, question.options[0]) for shot in shots]
    found = (row["log_probability"][0], row["mean_log_probability"][0])
    assert sum(found == pytest.approx(one, abs=1e-4) for one in possible) == 1


def test_the_example_shows_the_chat_template_and_what_is_scored(tmp_path, model):
    summary, [(question, _), *_] = run(tmp_path, models=[model], scoring={"baselines": "none"})
    prompt = f"<|im_start|>user\n{question.context}<|im_end|>\n<|im_start|>assistant\n"
    assert summary.example == [f"{prompt}«{option}»" for option in question.options]


def test_cross_validation_scores_every_row_once(tmp_path, model):
    summary, rows = run(tmp_path, models=[model], shots=2, data={"cross_validation": 2})
    assert sorted(question.context for question, _ in rows) == sorted(f"Like {word}" for word in WORDS)
    assert summary.items == 12


@pytest.mark.slow
@pytest.mark.parametrize("family", ["smolvlm", "llava_next"])
def test_the_picture_matters(tmp_path, family):
    settings = {"models": [getattr(tiny, family)(tmp_path / "vlm")], "pictures": {"tiling": False}}
    _, own = run(tmp_path, **settings)
    _, others = run(tmp_path, **settings, evaluation={"shuffle_pictures": True})
    for (_, first), (_, second) in zip(own, others, strict=True):
        assert first["log_probability"] != pytest.approx(second["log_probability"], abs=1e-4)


@pytest.mark.slow
def test_training_teaches_the_right_option_with_soft_tokens_too(tmp_path, model):
    encoders = {"image": tiny.vit(tmp_path / "vit"), "text": tiny.bert(tmp_path / "bert")}
    settings = {"models": [model], "chat": False, "signal_encoders": encoders, "hybrid_moe": {"expert_width": 7}}
    training = {"epochs": 12, "batch_size": 6, "learning_rate": 0.01}
    _, before = run(tmp_path, **settings)
    summary, after = run(tmp_path, **settings, variants=["hybrid_moe"], training=training)
    for (question, untrained), (_, trained) in zip(before, after, strict=True):
        assert trained["log_probability"][question.answer] > untrained["log_probability"][question.answer] + 5
    assert summary.baselines["options_only"].scores["accuracy"] == 0.5, "no signal of the item may reach it"


def test_a_prompt_cannot_hold_the_answer(tmp_path, model):
    with pytest.raises(InputError, match="is the answer"):
        planned(tmp_path, models=[model], prompt="{context} {answer}")


def lettered(body):
    content = body["messages"][-1]["content"]
    text = content if isinstance(content, str) else content[-1]["text"]
    return text, {option: letter for letter, option in re.findall(r"^([A-Z])\. (.*)$", text, re.MULTILINE)}


def knowing(body):
    text, letters = lettered(body)
    firm = WORDS.index(text.split()[1]) % 2 == 0
    return completion(f"The answer is {letters['It is firm' if firm else 'It is weak and thin']}.")


@pytest.mark.parametrize(
    ("script", "accuracy", "pairs"),
    [(knowing, 1, 1), (lambda _: completion("A"), 0.5, 0), (lambda _: completion("A hard one."), 0, 0)],
)
def test_an_endpoint_answers_by_letter_in_both_orders(tmp_path, script, accuracy, pairs):
    with scripted_endpoint(script) as url:
        summary, _ = run(tmp_path, models=[{"id": "served", "base_url": url}], shots=1)
    assert (summary.scores["accuracy"], "accuracy_mean" in summary.scores) == (accuracy, False)
    assert "letter" in summary.signatures["accuracy"]
    assert summary.scores["pair_accuracy"] == pairs
    assert summary.warnings == ["the answers have collapsed: 12 of 12 are option 1"] * (accuracy == 0.5)
    assert (summary.unread, summary.replies) == (12 if accuracy == 0 else 0, 12)


def questions(*rows):
    return [
        Question(id=str(at), language="en", context=str(at), options=options, answer=answer, pair=str(at // 2))
        for at, (options, answer) in enumerate(rows)
    ]


def value(name, records, rows):
    return METRICS[name].value(METRICS[name].statistics(Answers(records, rows)))


def test_each_rule_by_hand():
    records = questions(*[(("ab", "abcdef"), answer) for answer in (0, 0, 0, 1)])
    sums, means = [[-2, -3], [-2, -9], [-4, -3], [-4, -3]], [[-2, -1], [-2, -1], [-2, -1], [-2, -1]]
    rows = [{"log_probability": one, "mean_log_probability": other} for one, other in zip(sums, means, strict=True)]
    names = ("choice/accuracy", "accuracy_norm", "accuracy_mean", "pair_accuracy")
    assert [value(name, records, rows) for name in names] == [0.75, 0.5, 0.25, 0.5]
    assert value("choice/macro_f1", records, rows) == pytest.approx(
        f1_score([0, 0, 0, 1], [0, 0, 1, 1], average="macro")
    )


@pytest.mark.parametrize("answer", [0, 1])
def test_a_tie_never_favours_the_gold(answer):
    assert value("choice/accuracy", questions((("x", "y"), answer)), [{"log_probability": [-1.0, -1.0]}]) == 0
    twins = questions((("x", "x", "y"), answer))
    for row in ({"replies": ["A", "B"]}, {"prediction": "x"}, {"log_probability": [-1.0, -1.0, -5.0]}):
        assert value("choice/accuracy", twins, [row]) == 0


def test_predictions_from_elsewhere_name_options_as_answers_do():
    records = questions(*[(("firm", "weak"), 1)] * 4)
    assert value("choice/accuracy", records, [{"prediction": text} for text in ("weak", "B", "firm", "?")]) == 0.5
    with pytest.raises(InputError, match="from 0 or from 1"):
        value("choice/accuracy", records, [{"prediction": "1"}] * 4)


@pytest.mark.optin
def test_gpt2_gets_what_fig_qa_s_own_scoring_gives(tmp_path, real_data):
    changes = {"data.path": str(real_data / "suite"), "models": ["openai-community/gpt2"], "scoring.baselines": "none"}
    store = writable_store(str(tmp_path))
    [cell] = Planner(store, ask_hub=True).plan(Grid(find_document("fig-qa"), changes).cells())
    cell.source.import_into(store)
    for step in missing_steps(cell, store):
        run_step(step, store)
    scores = read_summary(store, cell.score.key).scores
    assert [1094 * scores["accuracy_mean"], 1094 * scores["accuracy"]] == pytest.approx([597, 594], abs=2)


def test_stored_replies_are_read_again_and_their_old_picks_are_not_believed():
    row = {"picks": [None, 0], "replies": ["I would choose B.", "A\n\nThe other choice (B) is too literal."]}
    assert value("choice/accuracy", questions((("firm", "weak"), 1)), [row]) == 1


def test_predictions_from_elsewhere_are_read_as_replies_are():
    texts = ["<think>Is it A?</think>weak", "The best one is B.", "Option A: no. So I pick B", "<think>A?</think> 2"]
    assert value("choice/accuracy", questions(*[(("firm", "weak"), 1)] * 4), [{"prediction": t} for t in texts]) == 1


def test_each_metric_shows_its_own_pick_and_the_headline_s_is_the_prediction():
    answers = Answers(
        questions((("ab", "abcdef"), 0)), [{"log_probability": [-2, -3], "mean_log_probability": [-2, -1]}]
    )
    assert [METRICS[name].predictions(answers) for name in ("choice/accuracy", "accuracy_mean")] == [["ab"], ["abcdef"]]


@pytest.mark.parametrize(
    ("picks", "golds", "expected"),
    [("0101", "0011", "'x'"), ("1111", "0011", "option 2"), ("0011", "0101", None), ("1111", "1111", None)],
)
def test_one_option_or_one_place_for_every_item_is_a_collapse(picks, golds, expected):
    records = questions(*[(("x", "y")[:: 1 - 2 * (at % 2)], int(gold)) for at, gold in enumerate(golds)])
    rows = [{"scores": [pick == "0", pick == "1"]} for pick in picks]
    found = METRICS["choice/accuracy"].warnings(Answers(records, rows))
    assert found == [f"the answers have collapsed: 4 of 4 are {expected}"] * bool(expected)


def test_refused_items_are_counted(tmp_path):
    def script(body):
        return completion("") if "Like oak" in lettered(body)[0] else knowing(body)

    with scripted_endpoint(script) as url:
        with pytest.raises(StepError, match="no answer to 2 of 12"):
            run(tmp_path, models=[{"id": "served", "base_url": url}])
        summary, rows = run(tmp_path, models=[{"id": "served", "base_url": url}])
    assert (summary.refused, [question.context for question, row in rows if row["refusal"]]) == (1, ["Like oak"])


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return tiny.causal_lm(tmp_path_factory.mktemp("plain"), chat_template=False)


def scripts(folder):
    rows = [
        "context,option1,option2,answer,split",
        "他很,高兴,难过,A,test",
        "เขา,ดีใจ,เสียใจ,B,test",
        "ดีใจ,glad,sad,A,test",
    ]
    (folder / "scripts.csv").write_text("\n".join([*rows, "He is,glad,sad,A,test"]), encoding="utf-8")
    return {"path": "scripts.csv"}


@pytest.mark.parametrize(
    ("prompt", "separator", "expected"),
    [
        ("{context}", None, {"他很": "", "เขา": ""}),
        ("{context} means", None, {}),
        ("{context}\n", None, dict.fromkeys(["他很", "เขา", "ดีใจ", "He is"], "")),
        ("{context}", "", dict.fromkeys(["他很", "เขา", "ดีใจ", "He is"], "")),
        ("{context}", " ", {}),
    ],
)
def test_what_stands_between_prompt_and_option(tmp_path, plain, prompt, separator, expected):
    settings = {"prompt": prompt, "choice": {"separator": separator}, "scoring": {"baselines": "none"}}
    _, rows = run(tmp_path, models=[plain], data=scripts(tmp_path), **settings)
    for question, row in rows:
        asked, between = prompt.format(context=question.context), expected.get(question.context, " ")
        sums = [by_transformers(plain, "", asked, between + option)[0] for option in question.options]
        assert row["log_probability"] == pytest.approx(sums, abs=1e-3)


def test_the_separator_enters_a_key_only_where_it_changes_the_result(tmp_path, plain, model):
    def protocol(**settings):
        return planned(tmp_path, **settings)[0].score.inputs["predictions"].settings.protocol

    assert protocol(models=[plain]) is None
    assert protocol(models=[model], data=scripts(tmp_path)) is None
    assert protocol(models=[model], data=scripts(tmp_path), chat=False)
    with pytest.raises(InputError, match="chat: false"):
        protocol(models=[model], choice={"separator": "\n"})


def test_options_are_scored_after_the_reasoning_block_is_closed(tmp_path):
    folder = tiny.causal_lm(tmp_path / "reasoner")
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    tokenizer.chat_template += "{% if add_generation_prompt %}{{ '<think>\n' }}{% endif %}"
    tokenizer.save_pretrained(folder)
    (question, row), *_ = run(tmp_path, models=[folder], scoring={"baselines": "none"})[1]
    prompt = f"<|im_start|>user\n{question.context}<|im_end|>\n<|im_start|>assistant\n<think>\n"
    option = tokenizer.encode(question.options[0])
    ids = torch.tensor(tokenizer.encode(prompt + "\n</think>\n\n") + option)
    logits = hf.AutoModelForCausalLM.from_pretrained(folder)(ids[None]).logits[0, :-1]
    expected = logits.log_softmax(-1).gather(1, ids[1:, None])[-len(option) :].sum().item()
    assert row["log_probability"][0] == pytest.approx(expected, abs=1e-3)


def test_where_a_token_spans_the_join_the_whole_text_is_tokenised(tmp_path, plain):
    """The tiny vocabulary has " the" and " t", so the first option changes the prompt's last two tokens."""
    (tmp_path / "cloze.csv").write_text("context,option1,option2,answer,split\nOver th,e moon,ree,A,test")
    _, [(question, row)] = run(tmp_path, models=[plain], data={"path": "cloze.csv"}, choice={"separator": ""})
    start = by_transformers(plain, "", "", "Over th")[0]
    whole = [by_transformers(plain, "", "", "Over th" + option) for option in question.options]
    assert row["log_probability"] == pytest.approx([total - start for total, _ in whole], abs=1e-3)
    assert row["mean_log_probability"] == pytest.approx([mean for _, mean in whole], abs=1e-4)
