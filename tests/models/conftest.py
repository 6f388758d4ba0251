from functools import cache, partial

import pytest

from idiomgrid.spec.base import Checkpoint
from tests import tiny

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
}


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """The tiny checkpoint of a given name, written once."""
    return cache(lambda name: Checkpoint(id=WRITERS[name](tmp_path_factory.mktemp(name))))
