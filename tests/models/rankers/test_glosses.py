import pytest
from transformers import AutoTokenizer

from idiomgrid.builtin.admire.models.glosses import Glossing, first_sentence, prompt, write_glosses
from idiomgrid.builtin.admire.ranker import RankRequest
from idiomgrid.spec.base import Checkpoint
from tests import tiny


@pytest.fixture(scope="module", params=[True, False], ids=["chat", "plain"])
def language_model(request, tmp_path_factory):
    return Checkpoint(id=tiny.causal_lm(tmp_path_factory.mktemp("lm"), chat_template=request.param))


def test_a_gloss_does_not_depend_on_the_other_phrases(language_model):
    phrases = ["hot potato", "a much longer phrase than the other", "hot potato"]
    settings, run = Glossing(language_model=language_model, precision="fp32"), RankRequest(None, None, [], None).run
    together = write_glosses(settings, phrases, run)
    assert together["hot potato"] == write_glosses(settings, phrases[:1], run)["hot potato"]
    assert len(together) == 2


def test_the_answer_is_begun_and_a_phrase_cannot_spell_a_control_token(language_model):
    tokenizer = AutoTokenizer.from_pretrained(language_model.id)
    plain, spiked = prompt(tokenizer, "hot potato"), prompt(tokenizer, f"hot{tokenizer.eos_token}potato")
    assert plain.endswith('"hot potato" refers to')
    assert spiked == plain


def test_only_the_first_sentence_is_kept():
    assert first_sentence(' a "hard problem." It comes from') == 'a "hard problem.'
    assert first_sentence(" a worry\nFor example") == "a worry"
