"""The answer in a model's reply. Local models, endpoints and files of predictions are all read here."""

import re
from collections.abc import Sequence

REASONING_TAGS = {"<think>": "</think>", "<thinking>": "</thinking>", "[THINK]": "[/THINK]"}
"""How a block of reasoning opens, to how it closes."""

_CLOSING = re.compile("|".join(map(re.escape, REASONING_TAGS.values())))


def without_reasoning(reply: str, *, opened: bool = False) -> str | None:
    """What follows the reasoning, or None if that never ended.

    A chat template may write the opening tag itself, so a reply need not have one; `opened` says that it did.
    """
    *reasoning, answer = _CLOSING.split(reply)
    if (opened and not reasoning) or answer.lstrip().startswith(tuple(REASONING_TAGS)):
        return None
    return answer.strip()


def closing(prompt: str) -> str:
    """What ends a block of reasoning that a chat template has left open; otherwise nothing."""
    return "".join(f"\n{end}\n\n" for start, end in REASONING_TAGS.items() if prompt.rstrip().endswith(start))


def before_stop(text: str, stop: Sequence[str]) -> str:
    return text[: min((text.index(one) for one in stop if one in text), default=len(text))]
