"""The words with which a model is asked for an option's letter."""

from collections.abc import Sequence
from dataclasses import replace

from idiomgrid import Prompt
from idiomgrid.builtin.choice.answers import LETTERS

INSTRUCTION = "Reply with the letter of the best option alone."
CUE = "Answer:"
"""Stands before a scored letter. A model that opens its replies so has no useful likelihood for a bare one."""
WHICH_FOLLOWS = "Which of these follows best from the text above? Reply with its letter alone."
_ASK_AGAIN = "Your reply does not say which one option you chose. Give only its letter."


def lettered(options: Sequence[str]) -> str:
    """The options as a list, each on one line after its letter."""
    return "\n".join(f"{letter}. {' '.join(option.split())}" for letter, option in zip(LETTERS, options, strict=False))


def asked_again(prompt: Prompt, reply: str) -> Prompt:
    """The next turn after a reply that names no option. It repeats the question, as shots lose their pictures."""
    first_turn = ("\n".join(prompt.texts), reply)
    first_text = prompt.parts.index(prompt.texts[0])
    parts = list(prompt.parts)
    parts[first_text] = f"{_ASK_AGAIN}\n\n{parts[first_text]}"
    return replace(prompt, parts=tuple(parts), shots=(*prompt.shots, first_turn))
