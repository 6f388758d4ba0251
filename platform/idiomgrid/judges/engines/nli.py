"""Tones, and sameness of meaning, by zero-shot natural language inference."""

import json
from copy import copy

from transformers import AutoModelForSequenceClassification

from idiomgrid.errors import InputError
from idiomgrid.judges.engines.small import SmallEngine
from idiomgrid.judges.prompts import HYPOTHESES
from idiomgrid.judges.verdicts import MeaningVerdict, ToneVerdict, Verdict
from idiomgrid.spec.judges import NliJudge, Role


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

    def _meaning(self, prediction: str, gold: str) -> MeaningVerdict:
        logits = self.model(**self.encode([prediction, gold], [gold, prediction])).logits
        forward, backward = logits.softmax(1)[:, self._entailment].tolist()
        score = min(forward, backward)
        raw = json.dumps({"entails_gold": round(forward, 4), "entailed_by_gold": round(backward, 4)})
        return MeaningVerdict(same=score >= self._threshold, score=score, raw=raw)
