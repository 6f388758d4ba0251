"""A frozen language model says what each idiom means."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from idiomgrid import Checkpoint, Prompt, Settings, language_model

BATCH_SIZE = 50
"""Each new token reads all the weights once, however many phrases share it."""
MAX_NEW_TOKENS = 24


class Glossing(Settings):
    language_model: Checkpoint
    precision: Literal["fp32", "bf16"]


def write_glosses(
    settings: Glossing, phrases: Sequence[str], in_parts: Callable[..., Mapping[str, str]]
) -> dict[str, str]:
    """Each phrase's gloss. The model sees no sentence: the figurative meaning is wanted also where the use is literal.

    Args:
        in_parts: As `Job.in_parts`.
    """
    model = language_model(settings.language_model, settings.precision, BATCH_SIZE)
    system = "You explain idioms." if model.has_chat_template else None
    prompts = {}
    for phrase in sorted(set(phrases), key=lambda phrase: (len(phrase), phrase)):
        # The answer is begun for the model, so that it writes the meaning and nothing before it.
        opening = f' Figuratively, "{phrase}" refers to'
        prompts[phrase] = Prompt((f'What does "{phrase}" mean as an idiom?',), system, opening=opening)
    texts = in_parts(prompts, lambda batch: model.generate(batch, max_new_tokens=MAX_NEW_TOKENS), "glosses", BATCH_SIZE)
    return {phrase: first_sentence(text) for phrase, text in texts.items()}


def first_sentence(text: str) -> str:
    """The text up to the first end of a sentence or of a line."""
    return re.split(r'(?<=[.!?])["”]?\s|\n', text.strip())[0]
