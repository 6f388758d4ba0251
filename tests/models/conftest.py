from functools import cache, partial

import pytest

from idiomgrid.spec.base import Checkpoint
from tests import tiny, tiny_current

WRITERS = {
    "smolvlm": tiny.smolvlm,
    "llava": tiny.llava,
    "blip2": tiny.blip2,
    "paligemma": tiny.paligemma,
    "gemma3": tiny.gemma3,
    "gemma3_chat": partial(tiny.gemma3, chat_template=True),
    "qwen": tiny.qwen,
    "chat_lm": tiny.causal_lm,
    "base_lm": partial(tiny.causal_lm, chat_template=False),
    "short_lm": partial(tiny.causal_lm, chat_template=False, positions=32),
    "t5": tiny.t5,
    "llava_next": tiny.llava_next,
    "bert": tiny.bert,
    "vit": tiny.vit,
    "qwen3_vl": tiny_current.qwen3_vl,
    "qwen3_5": tiny_current.qwen3_5,
    "gemma4": tiny_current.gemma4,
    "gemma4_two_way": partial(tiny_current.gemma4, looks_ahead="vision"),
    "internvl": tiny_current.internvl,
    "aya_vision": tiny_current.aya_vision,
    "onevision": tiny_current.onevision,
    "smolvlm2": tiny_current.smolvlm2,
    "mistral3": tiny_current.mistral3,
    "ovis2": tiny_current.ovis2,
    "mllama": tiny_current.mllama,
    **{name: partial(tiny_current.text_model, model_type=name) for name in tiny_current.TEXT_MODELS},
}


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """The tiny checkpoint of a given name, written once."""
    return cache(lambda name: Checkpoint(id=WRITERS[name](tmp_path_factory.mktemp(name))))
