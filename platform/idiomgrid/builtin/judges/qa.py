"""The literal translation and the meaning, by extractive question answering."""

import json
from itertools import permutations

import torch
from transformers import AutoModelForQuestionAnswering

from idiomgrid.builtin.judges.clauses import Clause, clauses
from idiomgrid.errors import InputError
from idiomgrid.judges.engines.small import SmallEngine
from idiomgrid.judges.prompts import QUESTIONS
from idiomgrid.judges.verdicts import IvVerdict
from idiomgrid.spec.judges import QaJudge, Role

MOST_CLAUSES = 100


class QaEngine(SmallEngine):
    """Such models answer in a few words, so this one only chooses: which clause holds each answer."""

    def __init__(self, role: Role, judge: QaJudge) -> None:
        super().__init__(AutoModelForQuestionAnswering, judge.model)
        if not any(name.endswith("ForQuestionAnswering") for name in self.model.config.architectures or ()):
            raise InputError(f"judges.{role}.model: {judge.model.id} was not trained for question answering")

    def read(self, *case: str) -> IvVerdict:
        [text] = case
        candidates = clauses(text)[:MOST_CLAUSES]
        if not candidates:
            return IvVerdict(literal="", meaning="")
        passages = [_trimmed(text[start:end]) for start, end in candidates]
        if len(passages) == 1:
            # The model cannot say "no answer", and here it has nothing to choose from.
            if "literal" in text[: candidates[0].start].lower():
                return IvVerdict(literal=passages[0].removesuffix("."), meaning="")
            return IvVerdict(literal="", meaning=passages[0])
        literal, meaning = (self._support(QUESTIONS[part], text, candidates) for part in ("literal", "meaning"))
        first, second = max(permutations(range(len(passages)), 2), key=lambda pair: literal[pair[0]] + meaning[pair[1]])
        raw = json.dumps({"clauses": passages, "literal": literal, "meaning": meaning}, ensure_ascii=False)
        return IvVerdict(literal=passages[first].removesuffix("."), meaning=passages[second], raw=raw)

    def _support(self, questions: tuple[str, ...], text: str, candidates: list[Clause]) -> list[float]:
        """For each clause, the log of the weight of all answers inside it, summed over the question's wordings."""
        inputs = self.encode(list(questions), [text] * len(questions), return_offsets_mapping=True)
        token_ends = inputs.pop("offset_mapping")[..., 1]
        in_text = torch.tensor([[part == 1 for part in inputs.sequence_ids(row)] for row in range(len(questions))])
        output = self.model(**inputs)
        logits = torch.stack([output.start_logits, output.end_logits])
        outside = (~in_text | (token_ends <= start) | (token_ends > end) for start, end in candidates)
        return [float(logits.masked_fill(mask, -1e4).logsumexp(-1).sum()) for mask in outside]


def _trimmed(passage: str) -> str:
    passage = passage.strip().rstrip(",;*")
    return passage.rstrip(".)") if passage.count(")") > passage.count("(") else passage
