"""How a choice is put to a language model."""

from dataclasses import asdict, dataclass
from typing import Any, Self

StoredProtocol = dict[str, Any] | None
"""A ChoiceProtocol as the engine hashes it, and hands it back."""


@dataclass(frozen=True)
class ChoiceProtocol:
    """The defaults are a trimmed prompt, a space, and the option's text."""

    as_typed: bool = False
    """The prompt begins or ends with white space, which is kept."""
    lettered: bool = False
    """The answer is an option's letter, and not its text."""
    rotates: bool = False
    """The prompt shows the options, so each question is asked in every rotation."""
    keeps_references: bool = False
    """Some question has an option that refers to others, and is therefore not asked in every order."""
    separator: str | None = None
    """What stands before the answer, in place of a space."""
    unspaced_after: str | None = None
    """Some question is in a script without spaces. This is what the prompt has after its last field."""

    @classmethod
    def of(cls, stored: StoredProtocol) -> Self:
        """From the form in which steps keep it."""
        return cls(**stored or {})

    def stored(self) -> StoredProtocol:
        """Only what differs from the defaults, so that a new field outdates no training."""
        return {name: value for name, value in asdict(self).items() if value not in (None, False)} or None
