"""The judge of IDIO-TONE."""

import json
from collections.abc import Sequence
from typing import Any, ClassVar

from pydantic import Field

from idiomgrid import Checkpoint, Judge, LocalJudge, Scoring, Settings, judge
from idiomgrid.builtin.explain.records import TONES, Tone
from idiomgrid.builtin.explain.tone import set_f1

HYPOTHESES = {tone: f"This expresses {tone.lower()}." for tone in TONES}
MULTILINGUAL_NLI = Checkpoint(id="joeddav/xlm-roberta-large-xnli")
_SAMPLING = {"temperature": 0.6, "max_tokens": 4096}


class NliJudge(LocalJudge):
    """Asks an NLI model which tones a text entails."""

    engine: str = "nli"
    model: Checkpoint = MULTILINGUAL_NLI
    threshold: float = Field(default=0.5, gt=0, le=1)
    """A tone is kept if its probability is at least this share of the best tone's."""
    per_judge = ("threshold",)

    def load(self) -> Any:
        from idiomgrid.builtin.judges.encoders import NliModel

        return NliModel(self)


class Tones(Settings):
    tones: list[Tone] = Field(max_length=len(TONES))


class ToneItem(Settings):
    explanation: Judge.Text
    tones: list[Tone] | None = Field(default=None, description="Gold tones, for `score`.")


@judge("tone")
class ToneJudge(Judge):
    """The tones that each explanation conveys and, where gold tones are sent, their set F1."""

    Answer, form = Tones, '{"tones": [...]}'
    shown = ("explanation",)
    of_nothing: ClassVar = {"tones": []}
    engine, local, wording = "nli", NliJudge, HYPOTHESES
    defaults: ClassVar = {
        "openai": _SAMPLING,
        "vllm": _SAMPLING | {"model": "deepseek-ai/DeepSeek-R1-Distill-Qwen-14B"},
    }
    route, Item, score_names = "/v1/idio-tone", ToneItem, ("score",)
    instructions = """\
Someone has explained an idiom. Going by their explanation alone, which tones does the idiom carry?

Humor: it is playful, or meant to amuse.
Ridicule: it mocks or scorns a person or a way of behaving.
Affection: it shows love, warmth or closeness.
Aspiration: it is about ambition, effort, hope or success.
Fear: it is about danger or worry, or gives a warning.
Sorrow: it is about loss, hardship or regret.
Deception: it is about lies, tricks or false appearances.

Name each tone that clearly applies, and no other."""

    def likeness(self, one: Tones, other: Tones) -> float:
        return set_f1(one.tones, other.tones)

    def vote(self, answers: Sequence[Tones]) -> Judge.Fields:
        chosen = super().vote(answers)["tones"]
        return {"tones": [tone for tone in TONES if tone in chosen]}

    def read(self, model: Any, settings: NliJudge, cases: Sequence[Judge.Case]) -> list[Judge.Fields]:
        def verdict(row: list[float]) -> Judge.Fields:
            shares, least = dict(zip(TONES, row, strict=True)), settings.threshold * max(row)
            raw = json.dumps({tone: round(share, 4) for tone, share in shares.items()})
            return {"tones": [tone for tone, share in shares.items() if share >= least], "raw": raw}

        return list(map(verdict, model.shares([text for (text,) in cases], list(HYPOTHESES.values()))))

    def scores(self, item: ToneItem, verdict: Any, scoring: Scoring) -> Judge.Fields:
        if item.tones is None or verdict.error:
            return {}
        return {"score": set_f1(verdict.tones, item.tones) if item.explanation.strip() else 0.0}
