"""What tasks, judges, glosses and plug-ins may ask of a model, whatever runs it. Importing this loads no torch."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

Part = str | Path
"""A text, or a picture's file."""


@dataclass(frozen=True)
class Prompt:
    """A prompt in full. A bare text, or a list of texts and pictures, stands for one without the rest."""

    parts: tuple[Part, ...]
    system: str | None = None
    shots: tuple[tuple["PromptLike", str], ...] = ()
    """Earlier prompts with their answers."""
    subject: str | None = None
    """The item's figurative words, for a model that also reads them through soft tokens. Default: the last text."""
    opening: str = ""
    """The first words of the answer, which the model continues. Not every back end can."""

    def __post_init__(self) -> None:
        # Prompts are keys of caches, so they hold no list.
        shots = tuple((asked if isinstance(asked, str) else Prompt.of(asked), answer) for asked, answer in self.shots)
        object.__setattr__(self, "shots", shots)
        object.__setattr__(self, "parts", tuple(self.parts))

    @classmethod
    def of(cls, prompt: "PromptLike") -> "Prompt":
        """Makes a Prompt of a text, or of a list of texts and pictures' paths. A Prompt stays as it is."""
        if isinstance(prompt, Prompt):
            return prompt
        parts = [prompt] if isinstance(prompt, str | PathLike) else prompt
        return cls(tuple(part if isinstance(part, str) else Path(part) for part in parts))

    @staticmethod
    def quoted(value: Any) -> str:
        """Untrusted text for a prompt: JSON, in which nothing can close the quotation or spell a control token."""
        return json.dumps(value, ensure_ascii=False).replace("<", "\\u003c")

    @property
    def texts(self) -> list[str]:
        """The parts that are texts, in order."""
        return [part for part in self.parts if isinstance(part, str)]

    @property
    def pictures(self) -> list[Path]:
        """The parts that are pictures, in order."""
        return [part for part in self.parts if isinstance(part, Path)]

    @property
    def all_pictures(self) -> list[Path]:
        """Those of its shots, and then its own."""
        return [picture for asked, _ in self.shots for picture in Prompt.of(asked).pictures] + self.pictures

    def without_pictures(self) -> "Prompt":
        """The same prompt with only its texts, in its shots too."""
        shots = tuple(
            (asked if isinstance(asked, str) else Prompt.of(asked).without_pictures(), answer)
            for asked, answer in self.shots
        )
        return replace(self, parts=tuple(self.texts), shots=shots)


PromptLike = str | Sequence[Part] | Prompt


class Reply(str):
    """A generated text, without the model's reasoning."""

    cut_off: bool
    """The limit of tokens ended it."""
    refusal: str | None
    """Why the model gave no answer each time that it was asked. The text is then empty."""

    def __new__(cls, text: str = "", cut_off: bool = False, refusal: str | None = None) -> Self:
        reply = super().__new__(cls, text)
        reply.cut_off, reply.refusal = cut_off, refusal
        return reply

    @classmethod
    def of(cls, text: str) -> "Reply":
        """Makes a Reply of a plain text. A Reply stays as it is."""
        return text if isinstance(text, Reply) else cls(text)


class LogLikelihood(float):
    """A continuation's summed log-probability."""

    per_token: float | None
    """The mean over the tokens of the prompt's last text and of the continuation, where the back end knows it."""

    def __new__(cls, total: float, per_token: float | None = None) -> Self:
        value = super().__new__(cls, total)
        value.per_token = per_token
        return value


class Model(ABC):
    """Give it many prompts at once: a back end batches them, and computes what they share only once."""

    batch_size: int | None = None
    """How many items a step has it answer between two saves of its progress. None: all."""
    has_chat_template: bool | None = None
    """Whether its prompts go through a chat template. Only `language_model` tells."""

    @abstractmethod
    def generate(
        self,
        prompts: Sequence[PromptLike],
        *,
        max_new_tokens: int = 128,
        temperature: float | None = None,
        stop: Sequence[str] = (),
    ) -> Sequence[str]:
        """A text for each prompt, up to the first stop string. Ours are instances of Reply.

        Reasoning is left out, and does not count against `max_new_tokens`. The temperature defaults to the one that
        the benchmark gives the model. Raises StepError if an answer is missing.
        """

    @abstractmethod
    def loglikelihood(self, pairs: Sequence[tuple[PromptLike, str]]) -> Sequence[float]:
        """For each prompt and continuation, the continuation's summed log-probability. Ours are LogLikelihoods.

        With a chat template the continuation opens the model's turn, less its leading space, after any reasoning block
        is closed. Without one, a task whose answers continue the prompt has the two joined exactly as they are given,
        and any other task has the continuation on a line of its own.
        """

    def text(self, prompt: PromptLike, continuation: str | None = None) -> str | None:
        """The prompt as the model reads it, with its chat template and any continuation. None if that is unknown."""
        return None

    def fitted(self, continuation: str, prompts: Sequence[PromptLike]) -> str:
        """As much of the continuation as the model's context holds after each of the prompts."""
        return continuation

    def close(self) -> None:  # noqa: B027
        """Frees whatever it holds."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()
