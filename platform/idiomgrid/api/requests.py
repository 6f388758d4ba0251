"""What a model can be asked. A request is a frozen value, so the runner can tell that two are the same."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from idiomgrid.api.model import LogLikelihood, Part, Prompt, PromptLike


@dataclass(frozen=True, init=False)
class Generate:
    """Asks for a text. The response is a `Reply`.

    Args:
        prompt: A `Prompt`, a text, or a list of texts and pictures' paths.
        max_new_tokens: Default: the benchmark's `generation.max_new_tokens`.
        temperature: Default: the one that the benchmark gives the model.
        stop: The reply ends before the first of these texts.
        optional: If the prompt is too long for the model, the reply is empty, and the cell does not fail.
        sample: Tells apart the samples of one prompt. The runner numbers them itself.
        schema: For a model behind a server: the reply is JSON that fits this pydantic model. If none can be had, the
            reply is empty, its `refusal` says why, and the cell does not fail.
    """

    prompt: Prompt
    max_new_tokens: int | None
    temperature: float | None
    stop: tuple[str, ...]
    optional: bool
    sample: int
    schema: type[BaseModel] | None

    def __init__(
        self,
        prompt: PromptLike,
        max_new_tokens: int | None = None,
        temperature: float | None = None,
        stop: Sequence[str] = (),
        optional: bool = False,
        sample: int = 0,
        schema: type[BaseModel] | None = None,
    ) -> None:
        stops = (stop,) if isinstance(stop, str) else tuple(stop)
        _set(self, prompt=Prompt.of(prompt), max_new_tokens=max_new_tokens, temperature=temperature, stop=stops)
        _set(self, optional=optional, sample=sample, schema=schema)


@dataclass(frozen=True, init=False)
class Likelihood:
    """Asks for the summed log-probability of a continuation. The response is a float.

    Args:
        prompt: A `Prompt`, a text, or a list of texts and pictures' paths.
        continuation: The text to score, with the space that joins it to the prompt.
        cut_to_fit: The continuation is cut to what the model's context holds after each of these prompts.
    """

    prompt: Prompt
    continuation: str
    cut_to_fit: tuple[Prompt, ...]

    def __init__(self, prompt: PromptLike, continuation: str, cut_to_fit: Sequence[Prompt] = ()) -> None:
        if not isinstance(continuation, str):
            raise TypeError(f"a continuation must be a text, not {continuation!r:.60}")
        _set(self, prompt=Prompt.of(prompt), continuation=continuation, cut_to_fit=tuple(cut_to_fit))


@dataclass(frozen=True)
class PairScore:
    """Asks an encoder how well an option, which is a text or a picture, fits a prompt. The response is a float."""

    prompt: Prompt
    option: Part


Request = Generate | Likelihood | PairScore


@dataclass(frozen=True)
class Call:
    """A request, with the model's response to it."""

    request: Request
    response: Any


class ScoredText(LogLikelihood):
    """A log-likelihood as a method gets it. It knows its continuation, so a metric can divide by that text's length."""

    text: str

    @classmethod
    def of(cls, value: LogLikelihood, text: str) -> Self:
        scored = cls(value, value.per_token)
        scored.text = text
        return scored


class PairScorer(ABC):
    """An encoder, as a back end opens it. It answers `PairScore` as a `Model` answers the other requests."""

    batch_size: int | None = 64
    """As in `Model`."""

    @abstractmethod
    def score_pairs(self, pairs: Sequence[tuple[Prompt, Part]]) -> Sequence[float]:
        """A number for each prompt and option, the higher the better they fit."""

    def close(self) -> None:  # noqa: B027
        """Frees whatever it holds."""


@dataclass(frozen=True)
class Abilities:
    """What a model can do on its back end. A cell that needs more is refused when it is planned."""

    trains: bool = False
    """It runs the weights that `plan.weights` trains."""
    builds: bool = False
    """A method may change its layers, or give it soft tokens."""
    likelihoods: bool = True
    pictures: bool = False
    is_encoder: bool = False
    """It answers `PairScore`, and no other request."""


def prompt_text(prompt: Prompt) -> str:
    """A prompt for people to read: its system prompt, shots and parts, without the model's chat template."""
    turns = [prompt.system] if prompt.system else []
    for asked, answer in prompt.shots:
        turns.append(f"{prompt_text(Prompt.of(asked))}\n{answer.strip()}")
    turns.append("".join(map(part_text, prompt.parts)) + prompt.opening)
    return "\n\n".join(turns)


def part_text(part: Part) -> str:
    """A text as it is, and a mark in place of a picture."""
    return "<picture>" if isinstance(part, Path) else part


def _set(request: object, **values: object) -> None:
    for name, value in values.items():
        object.__setattr__(request, name, value)
