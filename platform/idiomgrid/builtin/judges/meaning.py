"""The judge of `same_meaning`."""

import json
from collections.abc import Sequence
from statistics import fmean
from typing import Annotated, Any, ClassVar

from pydantic import Field, ValidationInfo

from idiomgrid.api.judge import Case, Fields, Judge, Text, Verdict, judge
from idiomgrid.builtin.judges.clauses import figurative_part
from idiomgrid.builtin.judges.iv import CHAT_MODEL
from idiomgrid.builtin.judges.tone import NliJudge
from idiomgrid.spec.base import Settings
from idiomgrid.spec.judges import AUTO, JudgeSettings, VllmJudge, hosting

UNRELATED_MEANINGS = (
    "A person who repairs bicycles for a living.",
    "A wooden box in which tools are kept.",
    "To walk to the station every morning.",
    "A bad smell from a blocked drain, which causes trouble.",
    "A good, warm bath that is enjoyed after a swim.",
    "A situation in which two trains arrive at the same time.",
)
"""No idiom means these. An answer that follows from one of them, such as "something bad", fits any idiom."""
VAGUE = 0.5
"""An answer is too vague if an unrelated meaning more likely entails it than not."""
_SAMPLING = {"temperature": 0.0, "max_tokens": 64}

Gold = Annotated[Text, Field(pattern=r"\S")]


class Agreement(Settings):
    same: bool


class MeaningItem(Settings):
    prediction: Text
    meaning: Gold | Annotated[list[Gold], Field(min_length=1, max_length=16)] = Field(
        description="The gold meaning, or several, of which the best counts."
    )

    @property
    def meanings(self) -> list[str]:
        return [self.meaning] if isinstance(self.meaning, str) else self.meaning


@judge("meaning")
class MeaningJudge(Judge):
    """Whether each prediction says what its gold meaning says.

    `score` is an NLI model's probability that it does, or the share of a chat model's samples that say so.
    """

    Answer, form = Agreement, '{"same": true} or {"same": false}'
    shown, Item = ("prediction", "meaning"), MeaningItem
    vote_fields: ClassVar = {"score": float}
    of_nothing: ClassVar = {"same": False, "score": 0.0}
    engine, local, wording = "nli", NliJudge, UNRELATED_MEANINGS
    defaults: ClassVar = {"nli": {"threshold": 0.9}, "openai": _SAMPLING, "vllm": _SAMPLING | {"model": CHAT_MODEL}}
    instructions = """Someone has explained an idiom (`answer`). Does that agree with its true meaning (`reference`)?

They agree if a reader of the answer would use the idiom as the reference describes, whatever the wording or language.
The answer may leave out a small detail, and may give a word-for-word translation beside the meaning.

They do not agree if the answer gives the opposite, another meaning, or only what the words say one by one; if it is so
vague that it fits many idioms; or if it offers several meanings and settles on none."""

    def cases(self, prediction: str, item: Any) -> list[Case]:
        return [(prediction, gold) for gold in item.meanings]

    def best(self, verdicts: Sequence[Any]) -> Verdict:
        """A failure counts unless another gold meaning is the same."""
        return max(verdicts, key=lambda verdict: (bool(verdict.same), bool(verdict.error), verdict.score or 0))

    def quoted(self, case: Case) -> Any:
        return {"answer": case[0], "reference": case[1]}

    def vote(self, answers: Sequence[Agreement]) -> Fields:
        return {**super().vote(answers), "score": fmean(answer.same for answer in answers)}

    def read(self, model: Any, settings: NliJudge, cases: Sequence[Case]) -> list[Fields]:
        """A right answer says more than the gold, and so entails it, or says less, and so follows from it."""
        shown = [(figurative_part(answer), figurative_part(gold)) for answer, gold in cases]
        pairs = [(answer, gold) for answer, gold in shown if any(map(str.isalnum, answer))]
        entails = model.entailments([*pairs, *((gold, answer) for answer, gold in pairs)])
        # Most answers fail both ways, and are spared the second pass.
        doubted = [pair for pair in pairs if entails[pair[::-1]] >= settings.threshold > entails[pair]]
        vague = model.entailments([(meaning, answer) for answer, _ in doubted for meaning in UNRELATED_MEANINGS])

        def verdict(answer: str, gold: str) -> Fields:
            found = {"entails_gold": entails[answer, gold], "follows_from_gold": (follows := entails[gold, answer])}
            if (answer, gold) in doubted:
                unrelated = found["follows_from_unrelated"] = max(vague[each, answer] for each in UNRELATED_MEANINGS)
                follows = 1 - unrelated if unrelated >= VAGUE else follows
            score = max(entails[answer, gold], follows)
            raw = json.dumps({name: round(probability, 4) for name, probability in found.items()})
            return {"same": score >= settings.threshold, "score": score, "raw": raw}

        return [verdict(*pair) if pair in pairs else self.of_nothing for pair in shown]

    def settings(self, written: Any, info: ValidationInfo) -> JudgeSettings | None:
        """By default it shares a model that is hosted anyway, so it adds no download, GPU or paid call unasked."""
        hosts = [host for role in ("iv", "tone") if isinstance(host := info.data.get(role), NliJudge | VllmJudge)]
        if written == AUTO:
            written = {} if hosts and not info.data.get("url") else None
        if isinstance(written, dict) and "model" not in written:
            for host in hosts:
                if written.get("engine", host.engine) == host.engine:
                    reasons = isinstance(host, VllmJudge) and host.reasoning_parser
                    room_to_reason = host.model_dump(include={"temperature", "max_tokens"}) if reasons else {}
                    return super().settings(hosting(host) | room_to_reason | written, info)
        return super().settings(written, info)
