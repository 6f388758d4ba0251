"""What a chat API replies, and whether that is an answer."""

import re
from collections import Counter
from typing import Any, TypeVar

from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError

from idiomgrid.data.replies import REASONING_TAGS, without_reasoning
from idiomgrid.models.endpoint.http import RequestError

T = TypeVar("T", bound=BaseModel)

UNFINISHED = "the reasoning was cut off before the answer; reasoning_tokens sets its limit"
EMPTY = "the reply has no content"
FILTERED = "the server's content filter withheld the answer"


class Completion(BaseModel):
    """A reply as it is stored."""

    content: str
    """With the reasoning, unless the server set that apart."""
    cut_off: bool
    refusal: str | None = None
    reasoned_apart: bool = False
    had_room: bool = False
    """The request's limit left room for reasoning."""
    answer_tokens: float = 0
    usage: dict[str, int] = {"requests": 1, "unmetered": 1}
    """Of this request and of the earlier ones for the same prompt. `unmetered` requests gave no counts of tokens."""

    @property
    def reasoned(self) -> bool:
        return self.reasoned_apart or without_reasoning(self.content) != self.content.strip()

    @property
    def lacks_opening_tag(self) -> bool:
        """The chat template wrote it, so this model's reasoning looks like an answer until it ends."""
        return any(end in self.content and start not in self.content for start, end in REASONING_TAGS.items())

    def problem(self, opened: bool = False) -> str | None:
        """Why this is no answer. `opened`: the model's other replies lack their opening tag."""
        answer = without_reasoning(self.content, opened=opened and self.cut_off)
        if self.refusal:
            return self.refusal
        if answer is None or (self.cut_off and (not answer or (self.reasoned and not self.had_room))):
            return UNFINISHED
        return None if answer else EMPTY

    def may_be_curtailed(self, limit: int, reasons: bool) -> bool:
        """A cut-off reply that was stored without a count may have been ended by a filter, or by hidden reasoning."""
        return self.cut_off and not self.answer_tokens and (reasons or len(self.content.encode()) < 2 * limit)

    def rank(self) -> tuple[int, ...]:
        """Of the stored replies to one prompt, the highest counts."""
        usable, checked = not self.problem(), bool(self.answer_tokens or self.refusal)
        return usable and not self.cut_off, checked, self.had_room and self.cut_off, usable, self.usage["requests"]

    def after(self, earlier: "Completion | None") -> "Completion":
        """With the cost of an earlier attempt."""
        return (
            self.model_copy(update={"usage": dict(Counter(self.usage) + Counter(earlier.usage))}) if earlier else self
        )

    def answer(self, limit: int) -> tuple[str, bool]:
        """The answer within its own limit of tokens, and whether it was cut off."""
        text = without_reasoning(self.content) or ""
        if self.answer_tokens <= limit:
            return text, self.cut_off
        # The model's tokenizer is unknown, so the cut is placed by proportion. A word takes at least one token.
        words = re.findall(r"\s*\S+", text[: max(1, int(len(text) * limit / self.answer_tokens))])
        return "".join(words[:limit]), True

    def parsed(self, schema: type[T]) -> T:
        if self.cut_off:
            raise RequestError("the reply was cut off")
        # The answer follows the reasoning, and either may quote the closing tag.
        ends = re.finditer("|".join(map(re.escape, REASONING_TAGS.values())), self.content)
        for start in (0, *(tag.end() for tag in ends)):
            answer = self.content[start:].strip().removeprefix("```").removeprefix("json").removesuffix("```")
            try:
                return schema.model_validate_json(answer)
            except ValidationError as error:
                problem = error.errors()[0]
        raise RequestError(f"the answer does not fit the schema: {problem['msg']}")


class _Message(BaseModel):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    reasoning: str | None = Field(default=None, validation_alias=AliasChoices("reasoning_content", "reasoning"))


class _Usage(BaseModel):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    reasoning: int | None = Field(None, validation_alias=AliasPath("completion_tokens_details", "reasoning_tokens"))


class _Response(BaseModel):
    choices: list[dict[str, Any]] = Field(min_length=1)
    message: _Message = Field(default=_Message(), validation_alias=AliasPath("choices", 0, "message"))
    usage: _Usage | None = None


def read_completion(raw: str, had_room: bool = False) -> Completion:
    try:
        response = _Response.model_validate_json(raw)
    except ValidationError:
        raise RequestError("the reply is not a chat completion", raw) from None
    message, usage, end = response.message, response.usage or _Usage(), str(response.choices[0].get("finish_reason"))
    if end in ("abort", "error", "insufficient_system_resource"):
        raise RequestError(f"the server broke off its reply ({end})", raw)
    content, reasoning = message.content or str(response.choices[0].get("text") or ""), message.reasoning or ""
    if isinstance(content, list):
        reasoning += "".join(str(part["thinking"]) for part in content if "thinking" in part)
        content = "".join(str(part.get("text", "")) for part in content if part.get("type") == "text")
    # Some providers count reasoning in the total only.
    spent = max(usage.completion_tokens, usage.total_tokens - usage.prompt_tokens)
    hidden, answer = usage.reasoning or spent - usage.completion_tokens, without_reasoning(content) or ""
    size = len(answer.encode(errors="replace"))
    tokens = spent - hidden if hidden else spent * size / max(len((reasoning + content).encode(errors="replace")), 1)
    refusal = message.refusal and f"the model refused: {message.refusal[:200]!r}"
    return Completion(
        content=content,
        cut_off=end in ("length", "model_length"),
        refusal=refusal or (FILTERED if end.startswith("content_filter") else None),
        reasoned_apart=bool(hidden or reasoning.strip()),
        had_room=had_room,
        usage={
            "requests": 1,
            **({"prompt_tokens": usage.prompt_tokens, "completion_tokens": spent} if spent else {"unmetered": 1}),
        },
        # A count above one token a byte includes reasoning that the server does not show.
        answer_tokens=max(len(answer.split()), tokens if tokens <= size else 0),
    )
