"""Letters, rotations, pictures, priors and several prompts, against plain transformers."""

import json
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
import transformers as hf
from PIL import Image

from idiomgrid.api.metrics.answers import Answers
from idiomgrid.api.metrics.registry import METRICS
from idiomgrid.builtin.choice.letters import INSTRUCTION
from idiomgrid.builtin.choice.orders import as_shown
from idiomgrid.builtin.choice.protocol import ChoiceProtocol
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.choice.task import Choice
from idiomgrid.engine.scoring.stored import read_summary
from idiomgrid.errors import InputError
from idiomgrid.store.artifacts import Store
from tests import grids, tiny
from tests.admire_files import siglip
from tests.judges.scripted import completion, scripted_endpoint
from tests.tasks.choice.test_choice_task import WORDS, by_transformers, lettered, picture

LETTERS = {"choice": {"format": "letters"}}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.causal_lm(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def vlm(tmp_path_factory):
    return tiny.smolvlm(tmp_path_factory.mktemp("vlm"))


def table(folder, turn=0, pictures=False):
    """Each word's right option is the word in capitals. `turn` rotates the options."""
    folder.mkdir(exist_ok=True)
    lines = ["id,context,option1,option2,option3,answer,pair,split,image"]
    for at, word in enumerate(WORDS):
        Image.fromarray(np.random.default_rng(at).integers(0, 255, (32, 32, 3), np.uint8)).save(folder / f"{word}.png")
        options = np.roll(
            [WORDS[at - at % 2].upper(), WORDS[at - at % 2 + 1].upper(), "nothing at all"], turn * (at + 1)
        )
        cells = [word, f"Like {word}", *options, word.upper(), at // 2, "test" if at < 6 else "train"]
        lines.append(",".join(map(str, [*cells, f"{word}.png" * pictures])))
    (folder / "items.csv").write_text("\n".join(lines))
    return folder


def run(folder, **settings):
    data = {"path": "items.csv", "split": {"validation": 0}}
    content = {"task": "choice", "variants": ["zero_shot"], "data": data} | settings
    (folder / "mine.yaml").write_text(json.dumps(content))
    [cell], store = grids.run_here(folder / "mine.yaml", folder / "store").values(), Store(folder / "store")
    rows = pq.read_table(store.open(cell.score.inputs["predictions"].key) / "predictions.parquet").to_pylist()
    questions = {question.id: question for question in cell.source.dataset.records}
    return read_summary(store, cell.score.key), [(questions[row["id"]], row) for row in rows]


def text_of(question, order):
    return "\n".join(
        [question.context, *(f"{'ABC'[n]}. {question.options[at]}" for n, at in enumerate(order)), INSTRUCTION]
    )


@torch.no_grad()
def letter_scores(vlm, parts):
    """The log-probabilities of the replies "Answer: A", "Answer: B" and "Answer: C"."""
    processor, network = hf.AutoProcessor.from_pretrained(vlm), hf.AutoModelForImageTextToText.from_pretrained(vlm)
    content = [{"type": "text", "text": part} if isinstance(part, str) else {"type": "image"} for part in parts]
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    pictures = [Image.open(part) for part in parts if not isinstance(part, str)] or None
    found, as_given = [], {"do_image_splitting": False, "do_resize": False, "return_tensors": "pt"}
    for reply in (f" Answer: {letter}" for letter in "ABC"):
        inputs = processor(text=text + reply, images=pictures, **as_given)
        each = network(**inputs).logits[0, :-1].log_softmax(-1).gather(1, inputs.input_ids[0, 1:, None])
        found.append(each[-len(processor.tokenizer.tokenize(reply)) :].sum().item())
    return found


@pytest.mark.slow
def test_lettered_picture_questions_agree_with_plain_transformers_in_every_rotation(tmp_path, vlm):
    summary, rows = run(table(tmp_path, pictures=True), models=[vlm], **LETTERS)
    right = {"seen": [], "unseen": []}
    for question, row in rows:
        assert [trial["order"] for trial in row["trials"]] == [[0, 1, 2], [1, 2, 0], [2, 0, 1]]
        for trial in row["trials"]:
            order, text = trial["order"], text_of(question, trial["order"])
            expected = letter_scores(vlm, [picture(tmp_path, question.image), text])
            assert [trial["log_probability"][at] for at in order] == pytest.approx(expected, abs=1e-3)
            right["seen"].append(order[np.argmax(expected)] == question.answer)
            right["unseen"].append(order[np.argmax(letter_scores(vlm, [text]))] == question.answer)
    assert summary.scores["accuracy"] == pytest.approx(np.mean(right["seen"]))
    assert summary.baselines["no_picture"].scores["accuracy"] == pytest.approx(np.mean(right["unseen"]))
    assert "options_only" not in summary.baselines
    assert summary.baselines["longest"].scores["accuracy"] == 0
    assert "accuracy_norm" not in summary.scores


@pytest.fixture
def pictures_as_options(monkeypatch):
    """Each question gets a second picture, and pictures for its options."""
    read = Choice.read

    def pictured(self, *arguments, **options):
        dataset = read(self, *arguments, **options)
        names = sorted(dataset.pictures)
        changes = [
            {"more_images": (names[at - 1],), "option_images": tuple(np.roll(names, at)[:3].tolist())}
            for at in range(12)
        ]
        return replace(
            dataset, records=[one.model_copy(update=new) for one, new in zip(dataset.records, changes, strict=True)]
        )

    monkeypatch.setattr(Choice, "read", pictured)


def test_several_pictures_and_pictures_as_options(tmp_path, vlm, pictures_as_options):
    summary, [(question, row), *_] = run(table(tmp_path, pictures=True), models=[vlm])
    own, options = ([picture(tmp_path, name) for name in names] for names in (question.images, question.option_images))
    parts = [*own, f"{question.context}\nA. ", options[1], "\nB. ", options[2], "\nC. ", options[0], f"\n{INSTRUCTION}"]
    assert np.roll(row["trials"][1]["log_probability"], -1) == pytest.approx(letter_scores(vlm, parts), abs=1e-3)
    assert set(summary.baselines) == {"chance", "majority", "options_only"}


@torch.no_grad()
def test_a_dual_encoder_takes_them_too(tmp_path, pictures_as_options):
    folder = siglip(tmp_path / "siglip")
    _, [(question, row), *_] = run(table(tmp_path, pictures=True), models=[folder], **LETTERS)
    shown = [Image.open(picture(tmp_path, name)) for name in question.picture_names]
    pixels = hf.AutoProcessor.from_pretrained(folder)(images=shown, return_tensors="pt")
    vectors = torch.nn.functional.normalize(
        hf.AutoModel.from_pretrained(folder).get_image_features(**pixels).pooler_output
    )
    assert row["scores"] == pytest.approx((vectors[2:] @ vectors[:2].mean(0)).tolist(), abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"choice": {"format": "continuation"}}, "cannot continue"), ({"shots": 1}, "set shots to 0")],
)
def test_what_pictures_as_options_rule_out(tmp_path, vlm, pictures_as_options, settings, cause):
    with pytest.raises(InputError, match=cause):
        run(table(tmp_path, pictures=True), models=[vlm], **settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        LETTERS | {"shots": 2},
        {"prompt": "{options}\n{context}:", "chat": False},
        {"scoring": {"headline": "accuracy_pmi"}},
    ],
)
def test_rotating_the_options_changes_no_score(tmp_path, model, settings):
    (first, rows), (second, turned) = (
        run(table(tmp_path / str(turn), turn), models=[model], **settings) for turn in (0, 1)
    )
    assert first.scores == pytest.approx(second.scores)
    assert any(one.options != other.options for (one, _), (other, _) in zip(rows, turned, strict=True))
    for (one, row), (other, again) in zip(rows, turned, strict=True):
        numbers = dict(zip(other.options, again["log_probability"], strict=True))
        assert row["log_probability"] == pytest.approx([numbers[option] for option in one.options], abs=1e-3)


def test_a_local_model_replies_as_plain_transformers_does(tmp_path, model):
    _, rows = run(table(tmp_path), models=[model], choice={"format": "generate"}, generation={"max_new_tokens": 3})
    tokenizer, network = hf.AutoTokenizer.from_pretrained(model), hf.AutoModelForCausalLM.from_pretrained(model)
    question, row = rows[0]
    for trial in row["trials"]:
        chat = [{"role": "user", "content": text_of(question, trial["order"])}]
        ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt").input_ids
        written = network.generate(ids, max_new_tokens=3, do_sample=False)[0, ids.shape[1] :]
        assert trial["reply"] == tokenizer.decode(written, skip_special_tokens=True).strip()


def knowing_unless_last(body):
    """Right but where the right option is C or, under the second wording, B too."""
    text, letters = lettered(body)
    right = letters[text.split()[1].upper()]
    return completion("A" if right == "C" or (right == "B" and "Pick" in text) else f"I would choose {right}.")


def test_an_endpoint_is_asked_in_every_rotation_and_wording(tmp_path):
    choice = {"format": "letters", "other_prompts": ["{context} \n{options}\nPick one."]}
    with scripted_endpoint(knowing_unless_last) as url:
        summary, _ = run(
            table(tmp_path), models=[{"id": "served", "base_url": url, "likelihoods": False}], choice=choice
        )
    assert (summary.scores["accuracy"], summary.scores["circular_accuracy"]) == (pytest.approx(0.5), 0)
    assert "Accuracy is over 2 prompts: 0.667, 0.333 (spread 0.333)" in summary.notes
    assert summary.scores["pair_accuracy"] == pytest.approx((1 / 3 + 0) / 2)


def test_several_prompts_are_the_mean_of_each_alone_and_reuse_its_work(tmp_path, model):
    prompts, settings = ["{context}", "{context}, that is"], {"models": [model], "chat": False}
    alone = [run(table(tmp_path), prompt=prompt, **settings)[0].scores for prompt in prompts]
    left = grids.to_do(tmp_path / "mine.yaml", tmp_path / "store", **{"choice.other_prompts": prompts[:1]})
    assert "likelihoods" not in left and "likelihoods of all prompts" in left
    together = run(tmp_path, choice={"other_prompts": prompts[1:]}, **settings)[0].scores
    assert together == pytest.approx({key: (alone[0][key] + alone[1][key]) / 2 for key in alone[0]})


def test_circular_accuracy_needs_every_rotation_of_a_wording():
    question = Question(id="1", language="en", context="c", options=("x", "y"), answer=0)
    replies = {(0, (0, 1)): "A", (0, (1, 0)): "B", (1, (0, 1)): "A", (1, (1, 0)): "A"}
    row = {"trials": [{"prompt": prompt, "order": order, "reply": reply} for (prompt, order), reply in replies.items()]}
    found = [METRICS[name].statistics(Answers([question], [row])) for name in ("choice/accuracy", "circular_accuracy")]
    assert found == [[[0.75]], [[0.5]]]


def test_training_examples_put_the_right_option_in_every_place():
    questions = [
        Question(id="", language="en", context=str(at), options=("r", "x", "y"), answer=0) for at in range(300)
    ]
    shown = [as_shown(question, ChoiceProtocol(rotates=True)) for question in questions]
    assert {one.description for one in shown} == {"r"}
    assert min(np.bincount([one.answer for one in shown])) > 80
    task, protocol = Choice(), {"rotates": True, "lettered": True}
    for question in questions[:9]:
        assert f"{task.target(question, protocol).strip()}. r" in task.prompt_fields(question, protocol)["options"]


def test_pmi_subtracts_the_option_s_likelihood_without_the_item(tmp_path, model):
    summary, rows = run(table(tmp_path), models=[model], chat=False, scoring={"headline": "accuracy_pmi"})
    right = []
    for question, row in rows:
        prior = [by_transformers(model, "", "Answer:", f" {option}")[0] for option in question.options]
        right.append(np.argmax(np.subtract(row["log_probability"], prior)) == question.answer)
    assert summary.scores["accuracy_pmi"] == pytest.approx(np.mean(right))


def test_a_liking_for_one_label_cancels_by_the_train_rows(tmp_path, model):
    labels, lines = ["figuratively", "no"], ["id,context,option1,option2,answer,split"]
    contexts = [f"{one} {other}" for one in WORDS[:6] for other in WORDS[6:]]
    lines += [
        f"{at},{text},{','.join(labels)},{labels[at % 2]},{'test' if at % 3 else 'train'}"
        for at, text in enumerate(contexts)
    ]
    (tmp_path / "items.csv").write_text("\n".join(lines))
    summary, rows = run(tmp_path, models=[model], chat=False, scoring={"headline": "accuracy_pmi"})
    assert {row["prediction"] for _, row in rows} == {"no"}
    prior = np.mean(
        [[by_transformers(model, "", text, f" {label}")[0] for label in labels] for text in contexts[::3]], 0
    )
    picks = np.argmax([row["log_probability"] for _, row in rows] - prior, axis=1)
    assert 0.2 < picks.mean() < 0.8
    assert summary.scores["accuracy_pmi"] == pytest.approx(np.mean(picks == [question.answer for question, _ in rows]))
    assert not summary.warnings


def test_lettered_training_teaches_a_letter_after_the_options(tmp_path, model):
    def mass(**settings):
        rows = run(table(tmp_path), models=[model], scoring={"baselines": "none"}, **LETTERS, **settings)[1]
        return np.mean([np.exp(trial["log_probability"]).sum() for _, row in rows for trial in row["trials"]])

    training = {"epochs": 8, "batch_size": 6, "learning_rate": 0.01}
    assert mass(variants=["finetune"], training=training) > 5 * mass()
