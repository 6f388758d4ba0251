"""One reply as it is generated: which token comes next, and when the reply is complete."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import torch
from torch import Tensor

from idiomgrid.api.model import Reply
from idiomgrid.data.replies import REASONING_TAGS, before_stop, without_reasoning
from idiomgrid.models.hf.backbones.prompter import Prompter

# No tag, with the white space before it, takes more tokens, even one byte at a time.
_TAG_TOKENS = 16


@dataclass(frozen=True)
class Decoding:
    max_new_tokens: int
    max_reasoning_tokens: int = 0
    temperature: float = 0.0
    stop: Sequence[str] = ()
    in_reasoning: bool = False
    """The prompt ends inside a block of reasoning."""


@dataclass
class Hypothesis:
    decoding: Decoding
    prompter: Prompter
    stop_tokens: set[int]
    room: float
    """The tokens that the context has left."""
    seed: int = 0
    tokens: list[int] = field(default_factory=list)
    done: bool = False

    def __post_init__(self) -> None:
        self._random: torch.Generator | None = None
        self._reasoning = self.decoding.in_reasoning
        self._may_begin_reasoning = not self._reasoning
        self._answer_start = 0
        self._stopped = False

    def draw_noise(self, noise: Tensor) -> None:
        """Each reply draws from a generator of its own, so its batch does not decide it."""
        if self._random is None:
            self._random = torch.Generator(noise.device).manual_seed(self.seed)
        noise.exponential_(generator=self._random)

    def add(self, token: int) -> None:
        """A GPU waits while this runs for every row, so the text is decoded only where a token may decide something."""
        if token in self.stop_tokens:
            self.done = self._stopped = True
            return
        self.tokens.append(token)
        self._follow_reasoning()
        decoding = self.decoding
        if not self._reasoning and self._may_have_ended(decoding.stop):
            answer = self.prompter.decode(self.tokens[self._answer_start :]).lstrip()
            self._stopped = any(one in answer for one in decoding.stop)
        count = len(self.tokens) - self._answer_start
        limit = decoding.max_reasoning_tokens if self._reasoning else decoding.max_new_tokens
        self.done = self._stopped or count >= limit or len(self.tokens) >= self.room

    def _follow_reasoning(self) -> None:
        if self._reasoning:
            if self._may_have_ended(REASONING_TAGS.values()) and self._has_closed_reasoning():
                self._reasoning, self._answer_start = False, len(self.tokens)
        elif 0 < self._answer_start == len(self.tokens) - 1 < self.decoding.max_reasoning_tokens:
            # The blank line after the reasoning is not yet the answer.
            self._answer_start += _text_of(self.prompter, self.tokens[-1]).isspace()
        elif self._may_begin_reasoning:
            text = self.prompter.decode(self.tokens).lstrip()
            self._reasoning = text.startswith(tuple(REASONING_TAGS))
            is_part_of_a_tag = not self._reasoning and any(tag.startswith(text) for tag in REASONING_TAGS)
            self._may_begin_reasoning = is_part_of_a_tag and len(self.tokens) < _TAG_TOKENS

    def _has_closed_reasoning(self) -> bool:
        return without_reasoning(self.prompter.decode(self.tokens[-_TAG_TOKENS:]), opened=True) is not None

    def _may_have_ended(self, texts: Collection[str]) -> bool:
        """Whether the last token may hold the last character of one of the texts."""
        if not texts:
            return False
        piece = _text_of(self.prompter, self.tokens[-1])
        # Alone, a part of a character reads as U+FFFD, and SentencePiece drops a token's leading space.
        return "\ufffd" in piece or any(text[-1:] in f" {piece}" for text in texts)

    def reply(self) -> Reply:
        answer = self.prompter.answer_in(self.tokens, opened=self.decoding.in_reasoning)
        if answer is None:
            return Reply(refusal=f"its reasoning had not come to an answer after {len(self.tokens)} tokens")
        return Reply(before_stop(answer, self.decoding.stop).strip(), cut_off=not self._stopped)


@lru_cache(maxsize=2**16)
def _text_of(prompter: Prompter, token: int) -> str:
    return prompter.decode([token])


def extend(hypotheses: Sequence[Hypothesis], logits: Tensor) -> Tensor:
    """Adds a token to each row that is not done, and gives the tokens."""
    temperature = hypotheses[0].decoding.temperature
    tokens = _sample(hypotheses, logits.float() / temperature) if temperature else logits.argmax(-1)
    for hypothesis, token in zip(hypotheses, tokens.tolist(), strict=True):
        if not hypothesis.done:
            hypothesis.add(token)
    return tokens


def _sample(hypotheses: Sequence[Hypothesis], logits: Tensor) -> Tensor:
    """As `torch.multinomial` does, which cannot take a generator for each row: the greatest probability over noise."""
    noise = torch.empty_like(logits)
    for hypothesis, row in zip(hypotheses, noise, strict=True):
        hypothesis.draw_noise(row)
    return (logits.softmax(-1) / noise).argmax(-1)
