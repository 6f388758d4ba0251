"""Tones by zero-shot natural language inference."""

import json

from transformers import AutoModelForSequenceClassification

from idiomgrid.errors import InputError
from idiomgrid.judges.engines.small import SmallEngine
from idiomgrid.judges.prompts import HYPOTHESES
from idiomgrid.judges.verdicts import ToneVerdict
from idiomgrid.spec.judges import NliJudge, Role


class NliEngine(SmallEngine):
    def __init__(self, role: Role, judge: NliJudge) -> None:
        super().__init__(AutoModelForSequenceClassification, judge.model)
        labels = {name.lower(): index for name, index in self.model.config.label2id.items()}
        if "entailment" not in labels:
            raise InputError(f"judges.{role}.model: {judge.model.id} has no entailment label, so it is no NLI model")
        self._entailment = labels["entailment"]
        self._threshold = judge.threshold

    def read(self, text: str) -> ToneVerdict:
        logits = self.model(**self.encode([text] * len(HYPOTHESES), list(HYPOTHESES.values()))).logits
        shares = dict(zip(HYPOTHESES, logits[:, self._entailment].softmax(0).tolist(), strict=True))
        least = self._threshold * max(shares.values())
        return ToneVerdict(
            tones=[tone for tone, share in shares.items() if share >= least],
            raw=json.dumps({tone: round(share, 4) for tone, share in shares.items()}),
        )
