"""The answer in a model's reply. Local models, endpoints and files of predictions are all read here."""

import re
from collections.abc import Sequence

REASONING_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",  # Mistral
    "<|channel>thought": "<channel|>",  # Gemma 4
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    # These three write the answer as a message of its own, so its heading ends the reasoning.
    "<|channel|>analysis": "<|channel|>final<|message|>",  # gpt-oss
    "to=self<|message|>": "to=user<|message|>",  # Muse
    "<|content_thinking|>": "<|content_text|>",  # Inkling
}
"""How a block of reasoning opens, to how it closes."""

_CLOSING = re.compile("|".join(map(re.escape, REASONING_TAGS.values())))
# What is left of gpt-oss's channels once their special tokens have been dropped. No space follows a channel's name.
_BARE_CHANNELS = re.compile(r"\s*(?:analysis.*)?assistantfinal", re.DOTALL)
_BARE_ANALYSIS = re.compile(r"\s*analysis[A-Z]")
_END_OF_MESSAGE = re.compile(r"(?:<\|return\|>|<\|end\|>|<turn\|>)\s*$")


def without_reasoning(reply: str, *, opened: bool = False) -> str | None:
    """What follows the reasoning, or None if that never ended.

    A chat template may write the opening tag itself, so a reply need not have one; `opened` says that it did.
    """
    channels = _BARE_CHANNELS.match(reply)
    if channels:
        return reply[channels.end() :].strip()
    *reasoning, answer = _CLOSING.split(reply)
    if (opened and not reasoning) or answer.lstrip().startswith(tuple(REASONING_TAGS)) or _BARE_ANALYSIS.match(answer):
        return None
    return (_END_OF_MESSAGE.sub("", answer) if reasoning else answer).strip()


def closing(prompt: str) -> str:
    """What ends a block of reasoning that a chat template has left open; otherwise nothing."""
    return "".join(f"\n{end}\n\n" for start, end in REASONING_TAGS.items() if prompt.rstrip().endswith(start))


def before_stop(text: str, stop: Sequence[str]) -> str:
    return text[: min((text.index(one) for one in stop if one in text), default=len(text))]
