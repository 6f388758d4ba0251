"""The Model interface on transformers, against transformers itself."""

import pytest
import torch
import transformers as hf

from idiomgrid.api.model import Prompt
from idiomgrid.errors import InputError
from idiomgrid.models.hf.model import LocalModel
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Generation, PromptLayout
from tests.models.support import noise

CONTINUING = PromptLayout(chat=False, continues_prompt=True)


def opened(checkpoint, layout=None, **generation):
    return LocalModel.pretrained(checkpoint, "fp32", layout or PromptLayout(), Generation(**generation))


@torch.no_grad()
def plain_likelihood(model, ids, count, **inputs):
    logits = model(torch.tensor([ids]), **inputs).logits[0, -count - 1 : -1]
    return logits.log_softmax(-1)[range(count), ids[-count:]].sum().item()


@pytest.mark.parametrize(
    ("prompt", "continuation", "read", "scored"),
    [
        ("ตาดี", "ไกล", "ตาดี", "ไกล"),
        ("Question:\n", "yes", "Question:\n", "yes"),
        ("Answer:", " a cat", "Answer:", " a cat"),
        ("Answer: ", "a cat", "Answer:", " a cat"),
    ],
)
def test_without_a_template_prompt_and_continuation_are_joined_as_typed(checkpoint, prompt, continuation, read, scored):
    folder = checkpoint("base_lm")
    tokenizer, plain = hf.AutoTokenizer.from_pretrained(folder.id), hf.AutoModelForCausalLM.from_pretrained(folder.id)
    ids = tokenizer.encode(read + scored)
    count = len(ids) - len(tokenizer.encode(read))
    [found] = opened(folder, CONTINUING).loglikelihood([(prompt, continuation)])
    assert found == pytest.approx(plain_likelihood(plain, ids, count), abs=1e-4)
    assert found.per_token == pytest.approx(plain_likelihood(plain, ids, len(ids) - 1) / (len(ids) - 1), abs=1e-4)


@pytest.mark.parametrize("family", ["smolvlm", "llava", "gemma3_chat", "qwen", "llava_next"])
def test_pictures_between_texts_are_read_as_transformers_reads_them(checkpoint, tmp_path, family):
    pictures = [noise(40, 40, 1), noise(60, 36, 2)]
    files = [tmp_path / "a.png", tmp_path / "b.png"]
    for picture, file in zip(pictures, files, strict=True):
        picture.save(file)
    folder = checkpoint(family)
    model, prompt = opened(folder), ["First:", files[0], "Second:", files[1], "Which?"]
    found, swapped = model.loglikelihood([(prompt, "x"), (["First:", files[1], "Second:", files[0], "Which?"], "x")])

    prompter, processor = model.network.prompter, hf.AutoProcessor.from_pretrained(folder.id)
    text = prompter.text(prompt, "x")
    assert text.index("First:") < text.index("Second:") < text.index("Which?")
    inputs = prompter.family.process(
        processor, text, pictures, False, add_special_tokens=prompter.adds_special_tokens(text)
    )
    plain, ids = hf.AutoModelForImageTextToText.from_pretrained(folder.id), inputs.pop("input_ids")[0].tolist()
    assert found == pytest.approx(
        plain_likelihood(plain, ids, len(prompter.answer_ids(prompt, "x")), **inputs), abs=1e-4
    )
    assert found != swapped


def test_a_family_that_takes_one_picture_refuses_two(checkpoint, tmp_path):
    noise(40, 40).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="takes only one"):
        opened(checkpoint("paligemma")).generate([[tmp_path / "a.png", tmp_path / "a.png", "Which?"]])


@pytest.mark.parametrize("family", ["chat_lm", "t5"])
def test_samples_differ_from_each_other_but_not_with_their_batch(checkpoint, family):
    prompts, options = ["Why?", "Why?", "How so, then?"], {"max_new_tokens": 12, "temperature": 2.0}
    together, alone = (opened(checkpoint(family), batch_size=size).generate(prompts, **options) for size in (16, 1))
    assert together == alone
    assert together[0] != together[1]


def test_samples_follow_the_models_probabilities(checkpoint):
    model = opened(checkpoint("base_lm"), CONTINUING, batch_size=400)
    [best] = model.generate(["x"], max_new_tokens=1)
    cold, hot = (model.generate(["x"] * 400, max_new_tokens=1, temperature=heat) for heat in (1e-3, 5))
    assert set(cold) == {best}
    assert len(set(hot)) > 50


def test_a_stop_string_ends_an_answer(reasoning_model):
    [reply] = opened(Checkpoint(id=reasoning_model)).generate(["over the moon"], stop=["hap", "space"])
    assert (reply, reply.cut_off) == ("very", False)


def test_reasoning_is_no_part_of_an_answer_and_does_not_use_up_its_allowance(reasoning_model):
    model = opened(Checkpoint(id=reasoning_model))
    [whole], [cut] = (model.generate(["over the moon"], max_new_tokens=limit) for limit in (11, 4))
    assert (whole, whole.cut_off, cut, cut.cut_off) == ("very happy", False, "very", True)


def test_reasoning_that_never_ends_is_no_answer(reasoning_model):
    [reply] = opened(Checkpoint(id=reasoning_model), reasoning_tokens=6).generate(["over the moon"])
    assert reply == ""
    assert "reasoning" in reply.refusal


def test_an_open_block_of_reasoning_is_closed_before_an_answer(reasoning_model):
    model = opened(Checkpoint(id=reasoning_model))
    prompter = model.network.prompter
    (asked, _), (answer, _) = prompter.show(prompter.example("over the moon", "very happy"))
    assert (asked.partition("assistant\n")[2], answer) == ("<think>\n\n</think>\n\n", "very happy<|im_end|>")
    right, thought = model.loglikelihood([("over the moon", " very happy"), ("over the moon", " Is it space?")])
    assert right > thought


def test_a_begun_answer_is_continued(reasoning_model):
    prompter = opened(Checkpoint(id=reasoning_model)).network.prompter
    assert prompter.text(Prompt(("Why?",), opening="It is"), may_reason=True).endswith("</think>\n\nIt is")


def test_a_local_folder_that_differs_from_the_pinned_one_is_refused(checkpoint):
    ours, other = checkpoint("chat_lm"), checkpoint("base_lm")
    assert opened(Checkpoint(id=ours.id, revision=ours.folder_revision()))
    with pytest.raises(InputError, match="Every node needs the same files"):
        opened(Checkpoint(id=other.id, revision=ours.folder_revision()))
