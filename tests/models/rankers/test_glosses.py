import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

from idiomgrid.builtin.admire.models.glosses import Glossing, first_sentence, write_glosses
from idiomgrid.spec.base import Checkpoint
from tests import tiny


@pytest.fixture(scope="module", params=[True, False], ids=["chat", "plain"])
def language_model(request, tmp_path_factory):
    return Checkpoint(id=tiny.causal_lm(tmp_path_factory.mktemp("lm"), chat_template=request.param))


def at_once(prompts, work, unit, batch_size):
    return dict(zip(prompts, work(list(prompts.values())), strict=True))


def test_a_gloss_does_not_depend_on_the_other_phrases(language_model):
    phrases = ["hot potato", "a much longer phrase than the other", "hot potato"]
    settings, run = Glossing(language_model=language_model, precision="fp32"), at_once
    together = write_glosses(settings, phrases, run)
    assert together["hot potato"] == write_glosses(settings, phrases[:1], run)["hot potato"]
    assert len(together) == 2


def test_a_gloss_is_what_transformers_writes_after_the_answer_s_first_words(language_model):
    tokenizer = AutoTokenizer.from_pretrained(language_model.id)
    question, opening = 'What does "hot potato" mean as an idiom?', 'Figuratively, "hot potato" refers to'
    text, turns = f"{question} {opening}", {"system": "You explain idioms.", "user": question, "assistant": opening}
    if tokenizer.chat_template:
        chat = [{"role": role, "content": content} for role, content in turns.items()]
        text = tokenizer.apply_chat_template(chat, tokenize=False, continue_final_message=True)
    ids = tokenizer(text, add_special_tokens=not tokenizer.chat_template, return_tensors="pt").input_ids
    written = AutoModelForCausalLM.from_pretrained(language_model.id).generate(ids, max_new_tokens=24, do_sample=False)
    expected = first_sentence(tokenizer.decode(written[0, ids.shape[1] :], skip_special_tokens=True))
    settings, run = Glossing(language_model=language_model, precision="fp32"), at_once
    assert expected and write_glosses(settings, ["hot potato"], run) == {"hot potato": expected}


def test_only_the_first_sentence_is_kept():
    assert first_sentence(' a "hard problem." It comes from') == 'a "hard problem.'
    assert first_sentence(" a worry\nFor example") == "a worry"
