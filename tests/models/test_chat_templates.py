"""Our layout of a chat is the template's own, and reasoning is never scored, for the real templates that TRL ships."""

from importlib.resources import files

import pytest
import transformers as hf
from jinja2 import TemplateError
from trl.chat_template_utils import gemma4_template, gptoss_template

from idiomgrid.api.model import Prompt
from idiomgrid.data.replies import REASONING_TAGS, closing, without_reasoning
from idiomgrid.errors import InputError
from idiomgrid.models.chat import FIXED_DATE, opening_of
from idiomgrid.models.hf.backbones import Prompter
from idiomgrid.models.hf.decoding import Decoding, Hypothesis
from idiomgrid.models.hf.support import layout_of
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Pictures, PromptLayout
from tests import tiny, tiny_current
from tests.models.support import noise

FILES = sorted(file.name for file in (files("trl") / "chat_templates").iterdir())
TEMPLATES = [name.removesuffix(".jinja") for name in FILES if name.endswith(".jinja") and "_training" not in name]
NEED_PARTS = ("idefics", "llava_next", "smolvlm")
"""These read only messages that are lists of parts, as those of a vision model are."""
MARKS = ("<|channel|>", "<|message|>", "<|start|>", "<|end|>", "<|return|>", "<|channel>", "<channel|>", "<turn|>")


def written(folder, template, response_template=None):
    """A prompter needs no weights."""
    tokenizer = tiny._tokenizer(*MARKS, "[THINK]", "[/THINK]", bos_token="<s>", eos_token="</s>")
    tokenizer.chat_template, tokenizer.response_template = tiny_current.real_template(template), response_template
    tokenizer.save_pretrained(folder)
    hf.LlamaConfig(max_position_embeddings=100_000).save_pretrained(folder)
    return Checkpoint(id=str(folder))


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_chat_is_laid_out_as_its_template_does(checkpoint, tmp_path, name):
    prompter = Prompter(written(tmp_path, name), Pictures()) if not name.startswith(NEED_PARTS) else None
    if prompter is None:
        (tmp_path / "chat_template.jinja").write_text(tiny_current.real_template(name))
        for file in ("config.json", "processor_config.json", "tokenizer.json", "tokenizer_config.json"):
            (tmp_path / file).symlink_to(f"{checkpoint('smolvlm').id}/{file}")
        prompter = Prompter(Checkpoint(id=str(tmp_path)), Pictures())

    def own(*turns):
        wrap = (lambda text: [{"type": "text", "text": text}]) if prompter.sees_pictures else str
        return prompter.tokenizer.apply_chat_template(
            [{"role": role, "content": wrap(text)} for role, text in turns],
            chat_template=FIXED_DATE + tiny_current.real_template(name),
            add_generation_prompt=turns[-1][0] == "user",
            enable_thinking=False,
            tokenize=False,
        )

    chat = [("user", "Old hat?"), ("assistant", "Dull."), ("user", "Night owl?")]
    prompt = Prompt(("Night owl?",), shots=(("Old hat?", "Dull."),))
    question = own(*chat)
    assert prompter.text(prompt, may_reason=True) == question
    ours, theirs = prompter.text(prompt, "Up late."), own(*chat, ("assistant", "Up late."))
    if theirs.startswith(question):
        assert theirs.startswith(ours)
    else:  # A finished turn lacks the block of reasoning that the model sees when it answers.
        assert ours == question + closing(question) + "Up late."
    assert prompter.tokenizer.decode(prompter.answer_ids(prompt, "Up late.")).strip() == "Up late."
    assert opening_of(tiny_current.real_template(name)).opens_reasoning == prompter.opens_reasoning

    try:
        assert prompter.text(Prompt(("Why?",), "Be brief."), may_reason=True) == own(
            ("system", "Be brief."), ("user", "Why?")
        )
    except InputError:
        with pytest.raises((TemplateError, AssertionError)):
            assert "Be brief." in own(("system", "Be brief."), ("user", "Why?"))


@pytest.mark.parametrize(
    ("name", "ending", "corrected"),
    [
        ("qwen3_thinking_2507", "assistant\n<think>\n\n</think>\n\nSo.", 1),
        ("glm5_3", "<|assistant|><think></think>So.", 1),
        ("deepseek_r1_distill", "<think>\n\n</think>\n\nSo.", None),
        ("gptoss", "<|start|>assistant<|channel|>final<|message|>So.", None),
    ],
)
def test_reasoning_is_skipped_once_and_only_what_was_wrong_is_redone(tmp_path, name, ending, corrected):
    folder = written(tmp_path, name)
    assert Prompter(folder, Pictures()).text("Why?", "So.").endswith(ending)
    assert layout_of(folder, PromptLayout(), Pictures()).correction == corrected


THOUGHTS = {
    "gptoss": "<|channel|>analysis<|message|>Is it a bird? No.<|end|><|start|>assistant<|channel|>final<|message|>",
    "gemma4": "<|channel>thought\nIs it a bird? No.<channel|>",
    "mistral_medium_3_5": "[THINK]Is it a bird? No.[/THINK]",
}


@pytest.mark.parametrize("name", THOUGHTS)
def test_reasoning_is_not_scored_and_leaves_the_answer_its_tokens(tmp_path, name):
    prompter = Prompter(written(tmp_path, name), Pictures())

    def reply(text, reasoning_tokens):
        hypothesis = Hypothesis(Decoding(12, reasoning_tokens), prompter, {prompter.stop_token}, 1000)
        for token in [*prompter.tokenizer.encode(text), prompter.stop_token]:
            if not hypothesis.done:
                hypothesis.add(token)
        return hypothesis.reply()

    whole, unfinished = (reply(THOUGHTS[name] + "Up late.", tokens) for tokens in (100, 15))
    assert (whole, whole.cut_off) == ("Up late.", False)
    assert (unfinished, bool(unfinished.refusal)) == ("", True)


@pytest.mark.parametrize(("name", "schema"), [("gptoss", gptoss_template), ("gemma4", gemma4_template)])
def test_a_tokenizers_own_parser_reads_a_format_that_we_do_not_know(tmp_path, monkeypatch, name, schema):
    prompter = Prompter(written(tmp_path, name, schema), Pictures())
    monkeypatch.setattr("idiomgrid.models.hf.backbones.prompter.without_reasoning", lambda text, opened: text)
    assert prompter.answer_in(prompter.tokenizer.encode(THOUGHTS[name] + "Up late.")) == "Up late."
    assert prompter.answer_in(prompter.tokenizer.encode(THOUGHTS[name].partition("No.")[0])) is None
    assert prompter.answer_in(prompter.tokenizer.encode("Up late.")) == "Up late."


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        *((f"{start} A or B? {end} B", "B") for start, end in REASONING_TAGS.items()),
        ("analysisThe user asks. A?assistantfinalB", "B"),
        ("analysisThe user asks. A?", None),
        ("<|channel|>analysis<|message|>A?<|end|><|start|>assistant<|channel|>final<|message|>B<|return|>", "B"),
        ("<|channel|>final<|message|>B", "B"),
        ("analysis paralysis: thinking too much", "analysis paralysis: thinking too much"),
        ("thought for the day", "thought for the day"),
    ],
)
def test_a_reply_from_a_server_or_a_file_loses_its_reasoning(reply, answer):
    assert without_reasoning(reply) == answer


@pytest.mark.parametrize("adds_bos", [True, False])
def test_gemma_gets_one_bos_without_its_template(tmp_path, adds_bos):
    folder = Checkpoint(id=tiny_current.gemma4(tmp_path, adds_bos=adds_bos))
    prompter = Prompter(folder, Pictures(), PromptLayout(chat=False))
    for picture in (None, noise(40, 40)):
        ids = prompter.example("Why?", None, picture)["input_ids"].tolist()
        assert (ids[0], ids.count(ids[0])) == (prompter.tokenizer.bos_token_id, 1)


@pytest.mark.parametrize(
    ("family", "text"),
    [
        ("llava", "USER: <image>\nWhich? ASSISTANT: Hm. USER: Say A or B. ASSISTANT:"),
        ("gemma3", "<start_of_image>Which?\nHm.\n\nSay A or B.\n"),
    ],
)
def test_an_earlier_turn_keeps_its_picture(checkpoint, tmp_path, family, text):
    noise(40, 40).save(tmp_path / "owl.png")
    prompter = Prompter(checkpoint(family), Pictures())
    prompt = Prompt(("Say A or B.",), shots=(([tmp_path / "owl.png", "Which?"], "Hm."),))
    assert prompter.text(prompt) == text
    assert len(prompter.example(prompt, None)["pixel_values"]) == 1
