"""One reply as it is generated: which token comes next, and when the reply is complete."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from idiomgrid.data.replies import REASONING_TAGS, before_stop, without_reasoning
from idiomgrid.models.backbones.prompter import Prompter
from idiomgrid.models.interface import Reply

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
        self._random = torch.Generator().manual_seed(self.seed)
        self._reasoning, self._answer_start, self._stopped = self.decoding.in_reasoning, 0, False

    def sample(self, logits: Tensor) -> int:
        """Each reply draws from a generator of its own, so its batch does not decide it."""
        probabilities = (logits.float().cpu() / self.decoding.temperature).softmax(-1)
        return int(torch.multinomial(probabilities, 1, generator=self._random))

    def add(self, token: int) -> None:
        if token in self.stop_tokens:
            self.done = self._stopped = True
            return
        self.tokens.append(token)
        self._follow_reasoning()
        count, decoding = len(self.tokens) - self._answer_start, self.decoding
        if decoding.stop and not self._reasoning:
            answer = self.prompter.decode(self.tokens[self._answer_start :]).lstrip()
            self._stopped = any(one in answer for one in decoding.stop)
        limit = decoding.max_reasoning_tokens if self._reasoning else decoding.max_new_tokens
        self.done = self._stopped or count >= limit or len(self.tokens) >= self.room

    def _follow_reasoning(self) -> None:
        if self._reasoning:
            if without_reasoning(self.prompter.decode(self.tokens[-_TAG_TOKENS:]), opened=True) is not None:
                self._reasoning, self._answer_start = False, len(self.tokens)
        elif 0 < self._answer_start == len(self.tokens) - 1 < self.decoding.max_reasoning_tokens:
            # The blank line after the reasoning is not yet the answer.
            self._answer_start += self.prompter.decode(self.tokens[-1:]).isspace()
        elif not self._answer_start and len(self.tokens) <= _TAG_TOKENS:
            self._reasoning = self.prompter.decode(self.tokens).lstrip().startswith(tuple(REASONING_TAGS))

    def reply(self) -> Reply:
        answer = without_reasoning(self.prompter.decode(self.tokens), opened=self.decoding.in_reasoning)
        if answer is None:
            return Reply(refusal=f"its reasoning had not come to an answer after {len(self.tokens)} tokens")
        return Reply(before_stop(answer, self.decoding.stop).strip(), cut_off=not self._stopped)


def extend(hypotheses: Sequence[Hypothesis], logits: Tensor) -> Tensor:
    """Adds a token to each row that is not done, and gives the tokens."""
    tokens = logits.argmax(-1).tolist()
    for row, hypothesis in enumerate(hypotheses):
        if not hypothesis.done:
            tokens[row] = hypothesis.sample(logits[row]) if hypothesis.decoding.temperature else tokens[row]
            hypothesis.add(tokens[row])
    return torch.tensor(tokens, device=logits.device)
