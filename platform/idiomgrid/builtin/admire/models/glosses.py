"""A frozen language model says what each idiom means."""

import re
from collections.abc import Sequence
from typing import Any

from idiomgrid.spec.base import Checkpoint, Settings
from idiomgrid.spec.training import Precision

MAX_NEW_TOKENS = 24
BATCH_SIZE = 50
"""Each new token reads all the weights once, however many phrases share it."""
_SYSTEM = "You explain idioms."
_QUESTION = 'What does "{}" mean as an idiom?'
_OPENING = 'Figuratively, "{}" refers to'


class Glossing(Settings):
    language_model: Checkpoint
    precision: Precision


def write_glosses(settings: Glossing, phrases: Sequence[str], run: Any) -> dict[str, str]:
    """The model does not see the sentence: the figurative meaning is wanted also where the use is literal."""
    from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

    from idiomgrid.models.device import DTYPES, default_device

    checkpoint, precision = settings.language_model, settings.precision
    tokenizer = AutoTokenizer.from_pretrained(checkpoint.id, padding_side="left", **checkpoint.loading)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model: Any = AutoModelForCausalLM.from_pretrained(checkpoint.id, dtype=DTYPES[precision], **checkpoint.loading)
    model.to(default_device()).eval()
    # A checkpoint's own settings may sample, or penalise repeating the phrase.
    ends = model.generation_config.eos_token_id
    model.generation_config = GenerationConfig(
        max_new_tokens=MAX_NEW_TOKENS, do_sample=False, eos_token_id=ends, pad_token_id=tokenizer.pad_token_id
    )

    def write(part: list[str]) -> list[str]:
        prompts = [prompt(tokenizer, phrase) for phrase in part]
        batch = tokenizer(prompts, padding=True, add_special_tokens=not tokenizer.chat_template, return_tensors="pt")
        ids, mask = batch.input_ids.to(model.device), batch.attention_mask.to(model.device)
        written = model.generate(input_ids=ids, attention_mask=mask)[:, ids.shape[1] :]
        return [first_sentence(text) for text in tokenizer.batch_decode(written, skip_special_tokens=True)]

    return dict(
        run({one: one for one in sorted(set(phrases), key=lambda x: (len(x), x))}, write, "glosses", BATCH_SIZE)
    )


def prompt(tokenizer: Any, phrase: str) -> str:
    """The answer is begun for the model, so that it writes the meaning and nothing before it."""
    for token in tokenizer.all_special_tokens:
        phrase = phrase.replace(token, " ")
    question, opening = _QUESTION.format(phrase), _OPENING.format(phrase)
    if not tokenizer.chat_template:
        return f"{question} {opening}"
    turns = {"system": _SYSTEM, "user": question, "assistant": opening}
    chat = [{"role": role, "content": content} for role, content in turns.items()]
    return tokenizer.apply_chat_template(chat, tokenize=False, continue_final_message=True)


def first_sentence(text: str) -> str:
    return re.split(r'(?<=[.!?])["”]?\s|\n', text.strip())[0]
