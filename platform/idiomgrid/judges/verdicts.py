"""What a judge says of one text."""

from typing import Protocol

from pydantic import BaseModel

from idiomgrid.data.records import Tone
from idiomgrid.spec.judges import Role


class Verdict(BaseModel):
    raw: str = ""
    """What the judge itself gave: a chat model's reply, or a small model's probabilities."""
    error: str | None = None
    """Why there is no verdict. The other fields are then null."""


class ToneVerdict(Verdict):
    tones: list[Tone] | None = None


class IvVerdict(Verdict):
    literal: str | None = None
    meaning: str | None = None


VERDICTS: dict[Role, type[Verdict]] = {"tone": ToneVerdict, "iv": IvVerdict}
OF_NOTHING: dict[Role, Verdict] = {"tone": ToneVerdict(tones=[]), "iv": IvVerdict(literal="", meaning="")}
"""An empty text gets these without a judge being asked, so that silence cannot go missing from a model's score."""


class UnavailableError(Exception):
    """The judge cannot answer now, but may soon."""


class Engine(Protocol):
    async def judge(self, text: str) -> Verdict: ...
