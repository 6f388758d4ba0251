"""How a chat template leads from a question to its answer. Importing this does not import torch."""

from dataclasses import dataclass
from functools import cache
from typing import Self

from idiomgrid.data.replies import closing

# Some templates write today's date, which would change results from day to day.
FIXED_DATE = "{% macro strftime_now(format) %}26 Jul 2024{% endmacro %}{{ '' }}"
"""Goes before a template's source."""


@dataclass(frozen=True)
class TurnOpening:
    """What stands between a template's prompt for generating and the first word of an answer."""

    opens_reasoning: bool
    """The prompt ends inside a block of reasoning."""
    to_answer: str
    """The markup that skips the reasoning, such as `</think>` or gpt-oss's final channel. It is part of the prompt."""
    gap: str
    """White space before the answer, which tokenisers join to its first word. It is part of the answer."""
    closes_itself: bool = False
    """The template writes `to_answer` itself."""

    @classmethod
    def between(cls, question: str, answered: str) -> Self:
        """From one chat as the template writes it for generating, and as it writes it up to a given answer."""
        is_open = bool(closing(question))
        # Some templates leave the block of reasoning out of a finished turn, though the model always sees one.
        bridge = answered.removeprefix(question) if answered.startswith(question) else ""
        if bridge.strip():
            return cls(is_open, bridge, "", closes_itself=True)
        return cls(is_open, closing(question), bridge)


@cache
def opening_of(template: str) -> TurnOpening | None:
    """From a template's source alone, without its tokenizer. None if the template refuses the simplest chat."""
    from jinja2 import TemplateError
    from transformers.utils.chat_template_utils import render_jinja_template

    def render(*contents: object) -> str:
        chat = [{"role": role, "content": said} for role, said in zip(("user", "assistant"), contents, strict=False)]
        options = {"add_generation_prompt": len(chat) == 1, "enable_thinking": False, "bos_token": "", "eos_token": ""}
        return render_jinja_template([chat], chat_template=FIXED_DATE + template, **options)[0][0]

    answer = "\ue001"
    as_parts = [[{"type": "text", "text": text}] for text in ("?", answer)]
    for question, reply in (("?", answer), as_parts):
        try:
            answered = render(question, reply)
        except (TemplateError, TypeError):
            continue
        if answer in answered:
            return TurnOpening.between(render(question), answered.partition(answer)[0])
    return None
