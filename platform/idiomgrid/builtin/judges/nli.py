"""Tones, and sameness of meaning, by zero-shot natural language inference."""

import json
from copy import copy

from transformers import AutoModelForSequenceClassification

from idiomgrid.builtin.judges.clauses import figurative_part
from idiomgrid.errors import InputError
from idiomgrid.judges.engines.small import SmallEngine
from idiomgrid.judges.prompts import HYPOTHESES, UNRELATED_MEANINGS
from idiomgrid.judges.verdicts import OF_NOTHING, MeaningVerdict, ToneVerdict, Verdict
from idiomgrid.spec.judges import NliJudge, Role

VAGUE = 0.5
"""An answer is too vague if an unrelated meaning more likely entails it than not."""


class NliEngine(SmallEngine):
    def __init__(self, role: Role, judge: NliJudge) -> None:
        super().__init__(AutoModelForSequenceClassification, judge.model)
        labels = {name.lower(): index for name, index in self.model.config.label2id.items()}
        if "entailment" not in labels:
            raise InputError(f"judges.{role}.model: {judge.model.id} has no entailment label, so it is no NLI model")
        self._entailment = labels["entailment"]
        self._role, self._threshold = role, judge.threshold

    def sibling(self, role: Role, judge: NliJudge) -> "NliEngine":
        """Another judge on the same model."""
        other = copy(self)
        other._role, other._threshold = role, judge.threshold
        return other

    def read(self, *case: str) -> Verdict:
        return self._meaning(*case) if self._role == "meaning" else self._tones(*case)

    def _tones(self, text: str) -> ToneVerdict:
        logits = self.model(**self.encode([text] * len(HYPOTHESES), list(HYPOTHESES.values()))).logits
        shares = dict(zip(HYPOTHESES, logits[:, self._entailment].softmax(0).tolist(), strict=True))
        least = self._threshold * max(shares.values())
        return ToneVerdict(
            tones=[tone for tone, share in shares.items() if share >= least],
            raw=json.dumps({tone: round(share, 4) for tone, share in shares.items()}),
        )

    def _meaning(self, prediction: str, gold: str) -> Verdict:
        """A right answer says more than the gold, and so entails it, or says less, and so follows from it."""
        answer, gold = figurative_part(prediction), figurative_part(gold)
        if not any(map(str.isalnum, answer)):
            return OF_NOTHING["meaning"]
        entails, follows = self._entailments([answer, gold], [gold, answer])
        found = {"entails_gold": entails, "follows_from_gold": follows}
        # Most answers fail both ways, and are spared this pass.
        if follows >= self._threshold > entails:
            unrelated = max(self._entailments(list(UNRELATED_MEANINGS), [answer] * len(UNRELATED_MEANINGS)))
            found["follows_from_unrelated"] = unrelated
            follows = 1 - unrelated if unrelated >= VAGUE else follows
        score = max(entails, follows)
        raw = json.dumps({name: round(probability, 4) for name, probability in found.items()})
        return MeaningVerdict(same=score >= self._threshold, score=score, raw=raw)

    def _entailments(self, premises: list[str], hypotheses: list[str]) -> list[float]:
        return self.model(**self.encode(premises, hypotheses)).logits.softmax(1)[:, self._entailment].tolist()
