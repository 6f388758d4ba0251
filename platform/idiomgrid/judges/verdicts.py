"""What a judge is shown, and what it says."""

from collections.abc import Sequence
from typing import Protocol

from pydantic import BaseModel

from idiomgrid.builtin.explain.records import Tone
from idiomgrid.spec.judges import Role

Case = tuple[str, ...]
"""What a judge is shown: a prediction, and for the meaning judge one gold meaning after it."""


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


class MeaningVerdict(Verdict):
    same: bool | None = None
    score: float | None = None
    """From 0 to 1: an NLI model's probability, or the share of a chat model's samples that say so."""


VERDICTS: dict[Role, type[Verdict]] = {"tone": ToneVerdict, "iv": IvVerdict, "meaning": MeaningVerdict}
OF_NOTHING: dict[Role, Verdict] = {
    "tone": ToneVerdict(tones=[]),
    "iv": IvVerdict(literal="", meaning=""),
    "meaning": MeaningVerdict(same=False, score=0.0),
}
"""An empty text gets these without a judge being asked, so that silence cannot go missing from a model's score."""


def best(verdicts: Sequence[Verdict]) -> Verdict:
    """Of one prediction against several gold meanings. A failure counts unless another meaning is the same."""
    return max(verdicts, key=lambda v: (bool(getattr(v, "same", 0)), bool(v.error), getattr(v, "score", 0) or 0))


class UnavailableError(Exception):
    """The judge cannot answer now, but may soon."""


class Engine(Protocol):
    async def judge(self, *case: str) -> Verdict: ...
