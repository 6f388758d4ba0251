"""The judge of IV."""

import json
from collections.abc import Sequence
from itertools import permutations
from typing import Any, ClassVar

from pydantic import Field

from idiomgrid import Checkpoint, InputError, Judge, LocalJudge, Scoring, Settings, judge
from idiomgrid.builtin.explain.iv import scores_of_item
from idiomgrid.builtin.judges.clauses import Clause, clauses

QUESTIONS = {
    "literal": (
        "What is the literal translation?",
        "What does it say literally, word for word?",
        "What is it literally?",
    ),
    "meaning": ("What is the meaning?", "What is the figurative meaning?", "What does it refer to?"),
}
MOST_CLAUSES = 100
CHAT_MODEL = "Qwen/Qwen2.5-VL-7B-Instruct"
_SAMPLING = {"temperature": 0.7, "max_tokens": 512, "samples": 5}


class QaJudge(LocalJudge):
    """Finds the literal translation and the meaning with an extractive question-answering model."""

    engine: str = "qa"
    model: Checkpoint = Checkpoint(id="distilbert/distilbert-base-cased-distilled-squad")

    def load(self) -> Any:
        from idiomgrid.builtin.judges.encoders import QaModel

        return QaModel(self)


class Reading(Settings):
    literal: str
    meaning: str


class IvItem(Settings):
    description: Judge.Text
    idiom: Judge.Text | None = Field(default=None, description="With `image`, for `iv_visual`.")
    literal: Judge.Text | None = Field(default=None, description="The gold literal translation, for `iv_literal`.")
    meaning: Judge.Text | None = Field(default=None, description="The gold meaning, for `iv_meaning`.")
    image: str | None = Field(default=None, description="A picture's file in base64, of up to 4096 × 4096 pixels.")


@judge("iv")
class IvJudge(Judge):
    """The literal translation and meaning that each description gives, and each term of IV whose gold is sent."""

    Answer, form = Reading, '{"literal": "...", "meaning": "..."}'
    shown = ("description",)
    of_nothing: ClassVar = {"literal": "", "meaning": ""}
    engine, local, wording = "qa", QaJudge, QUESTIONS
    defaults: ClassVar = {"openai": _SAMPLING, "vllm": _SAMPLING | {"model": CHAT_MODEL}}
    Item, score_names = IvItem, ("iv", "iv_literal", "iv_visual", "iv_meaning")
    instructions = """Someone has described an idiom. Copy two things out of their description.

literal: what they say the idiom's words mean when translated one by one.
meaning: what they say people mean when they use it.

Keep to their wording, and leave out labels and lead-ins. Do not correct them or add what you know of the idiom.
Where the description lacks one of the two, give an empty string for it."""

    def likeness(self, one: Reading, other: Reading) -> float:
        from sacrebleu import sentence_chrf

        pairs = ((one.literal, other.literal), (one.meaning, other.meaning))
        return sum(100.0 if ours == theirs else sentence_chrf(ours, [theirs]).score for ours, theirs in pairs)

    def read(self, model: Any, settings: QaJudge, cases: Sequence[Judge.Case]) -> list[Judge.Fields]:
        """Such models answer in a few words, so this one only chooses: which clause holds each answer."""
        candidates = {text: clauses(text)[:MOST_CLAUSES] for (text,) in cases}
        choices = {text: found for text, found in candidates.items() if len(found) > 1}
        literal, meaning = (model.support(questions, choices) for questions in QUESTIONS.values())
        return [self._chosen(text, candidates[text], literal.get(text, []), meaning.get(text, [])) for (text,) in cases]

    def _chosen(self, text: str, candidates: list[Clause], literal: list[float], meaning: list[float]) -> Judge.Fields:
        passages = [_trimmed(text[start:end]) for start, end in candidates]
        if len(passages) < 2:
            # The model cannot say "no answer", and here it has nothing to choose from.
            if passages and "literal" in text[: candidates[0].start].lower():
                return {"literal": passages[0].removesuffix("."), "meaning": ""}
            return {"literal": "", "meaning": "".join(passages)}
        first, second = max(permutations(range(len(passages)), 2), key=lambda pair: literal[pair[0]] + meaning[pair[1]])
        raw = json.dumps({"clauses": passages, "literal": literal, "meaning": meaning}, ensure_ascii=False)
        return {"literal": passages[first].removesuffix("."), "meaning": passages[second], "raw": raw}

    def check(self, item: IvItem) -> None:
        try:
            if item.image is not None:
                self.picture(item.image)
        except InputError as error:
            raise InputError(f"image: {error}") from None

    def scores(self, item: IvItem, verdict: Any, scoring: Scoring) -> Judge.Fields:
        return scores_of_item(item, verdict, self.picture(item.image) if item.image else None, scoring)


def _trimmed(passage: str) -> str:
    passage = passage.strip().rstrip(",;*")
    return passage.rstrip(".)") if passage.count(")") > passage.count("(") else passage
