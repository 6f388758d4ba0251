"""The judge of `understood` and `same_meaning`."""

import json
from collections.abc import Sequence
from statistics import fmean
from typing import Annotated, Any, ClassVar

from pydantic import Field, model_validator

from idiomgrid import UNHASHED, Checkpoint, Judge, LocalJudge, Settings, judge
from idiomgrid.builtin.judges import understanding
from idiomgrid.builtin.judges.iv import CHAT_MODEL
from idiomgrid.builtin.judges.tone import MULTILINGUAL_NLI

_SAMPLING = {"temperature": 0.0, "max_tokens": 64}

Gold = Annotated[Judge.Text, Field(pattern=r"\S")]


class SmallMeaningJudge(LocalJudge):
    """Sets an answer against the gold, the literal translation and the idiom, by embeddings and an NLI model."""

    engine: str = "nli"
    model: Checkpoint = Checkpoint(id="MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli")
    """The NLI model."""
    multilingual_model: Checkpoint | None = MULTILINGUAL_NLI
    """The NLI model for texts that are not English, loaded only if there are any. Where you set `model`, it defaults
    to none, and yours reads every language."""
    encoder: Checkpoint = Checkpoint(id="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    """The sentence encoder. The judge's limits were chosen for this one."""
    threshold: float = Field(default=0.75, gt=0, le=1)
    """The least probability with which the answer must agree with the gold."""
    # Each pass of DeBERTa has a fixed cost of about a hundred tokens, and most answers need no pass at all.
    batch_size: Annotated[int, UNHASHED] = Field(default=32, gt=0)
    """How many answers it reads at once."""

    @model_validator(mode="before")
    @classmethod
    def _own_model_reads_all(cls, value: Any) -> Any:
        if isinstance(value, dict) and "model" in value:
            return {"multilingual_model": None, **value}
        return value

    def load(self) -> Any:
        from idiomgrid.builtin.judges.encoders import MeaningModels

        return MeaningModels(self)


class Agreement(Settings):
    same: bool


class MeaningItem(Settings):
    prediction: Judge.Text
    meaning: Gold | Annotated[list[Gold], Field(min_length=1, max_length=16)] = Field(
        description="The gold meaning, or several, of which any will do. A line break also parts two of them."
    )
    literal: Judge.Text | None = Field(default=None, description="The literal translation, which earns nothing.")
    idiom: Judge.Text | None = Field(default=None, description="The idiom, whose repetition earns nothing.")

    @property
    def meanings(self) -> list[str]:
        return [self.meaning] if isinstance(self.meaning, str) else self.meaning


@judge("meaning")
class MeaningJudge(Judge):
    """Whether each prediction gives its idiom's meaning.

    `score` is an NLI model's probability that it agrees with the gold, or the share of a chat model's samples that say
    so. `mentioned` is also true if the meaning is only one of several guesses, which a chat model is not asked. The
    small judge gives its `reason`.
    """

    Answer, form = Agreement, '{"same": true} or {"same": false}'
    shown, Item = ("prediction", "meaning", "literal", "idiom"), MeaningItem
    vote_fields: ClassVar = {"score": float, "mentioned": bool, "reason": str}
    of_nothing: ClassVar = {"same": False, "score": 0.0, "mentioned": False, "reason": "it is empty"}
    engine, local = "nli", SmallMeaningJudge
    wording = (understanding.VERSION, understanding.LIMITS._asdict(), understanding.EMPTY_PHRASES)
    defaults: ClassVar = {"openai": _SAMPLING, "vllm": _SAMPLING | {"model": CHAT_MODEL}}
    borrows_from = ("iv", "tone")
    instructions = """Someone has explained an idiom (`answer`). Does that agree with its true meaning (`reference`)?
If the reference has several lines, each is a true meaning, and any one will do. You may also be shown the `idiom` and
its word-for-word translation (`literal`), which is not its meaning.

They agree if a reader of the answer would use the idiom as the reference describes, whatever the wording or language.
The answer may leave out a small detail, and may give a word-for-word translation or an example beside the meaning.

They do not agree if the answer gives the opposite or another meaning; if it denies the true meaning; if it only repeats
the idiom, or says in any wording what its words literally describe; if it is so vague that it fits many idioms; or if
it lists several different meanings, even with the true one among them."""

    def cases(self, prediction: str, item: Any) -> list[Judge.Case]:
        """One case holds all the gold meanings, or an answer that gives each of them would look like a list."""
        literal, idiom = (getattr(item, name, None) or "" for name in ("literal", "idiom"))
        return [(prediction, "\n".join(item.meanings), literal, idiom)]

    def quoted(self, case: Judge.Case) -> Any:
        named = zip(("answer", "reference", "literal", "idiom"), case, strict=True)
        return {name: text for name, text in named if text}

    def vote(self, answers: Sequence[Agreement]) -> Judge.Fields:
        same = super().vote(answers)["same"]
        return {"same": same, "score": fmean(answer.same for answer in answers), "mentioned": same}

    def read(self, model: Any, settings: SmallMeaningJudge, cases: Sequence[Judge.Case]) -> list[Judge.Fields]:
        examinations = [
            understanding.Examination(answer, list(filter(str.strip, golds.split("\n"))), literal, idiom)
            for answer, golds, literal, idiom in cases
        ]
        return [
            {
                "same": finding.score >= settings.threshold,
                "score": finding.score,
                "mentioned": finding.score >= settings.threshold or finding.among_others,
                "reason": finding.reason,
                "raw": json.dumps({"read": finding.statement}, ensure_ascii=False),
            }
            for finding in understanding.examine(model, examinations, settings.threshold)
        ]
