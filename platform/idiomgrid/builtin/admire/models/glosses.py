"""A frozen language model says what each idiom means."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from idiomgrid.api.model import Prompt
from idiomgrid.spec.base import Checkpoint, Settings
from idiomgrid.spec.generative import Generation, PromptLayout
from idiomgrid.spec.training import Precision

BATCH_SIZE = 50
"""Each new token reads all the weights once, however many phrases share it."""


class Glossing(Settings):
    language_model: Checkpoint
    precision: Precision


def write_glosses(settings: Glossing, phrases: Sequence[str], run: Callable[..., Any]) -> dict[str, str]:
    """The model does not see the sentence: the figurative meaning is wanted also where the use is literal."""
    from idiomgrid.models.folders import template_text
    from idiomgrid.models.hf.model import LocalModel

    checkpoint, layout = settings.language_model, PromptLayout(continues_prompt=True)
    model = LocalModel.pretrained(checkpoint, settings.precision, layout, Generation(batch_size=BATCH_SIZE))
    system = "You explain idioms." if "{" in template_text(checkpoint) else None
    # The answer is begun for the model, so that it writes the meaning and nothing before it.
    prompts = {
        one: Prompt((f'What does "{one}" mean as an idiom?',), system, opening=f' Figuratively, "{one}" refers to')
        for one in sorted(set(phrases), key=lambda phrase: (len(phrase), phrase))
    }
    texts = run(prompts, lambda part: model.generate(part, max_new_tokens=24), "glosses", BATCH_SIZE)
    return {phrase: first_sentence(text) for phrase, text in texts.items()}


def first_sentence(text: str) -> str:
    return re.split(r'(?<=[.!?])["”]?\s|\n', text.strip())[0]
