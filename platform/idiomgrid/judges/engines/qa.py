"""The literal translation and the meaning, by extractive question answering."""

import json
import re

import torch
from transformers import AutoModelForQuestionAnswering

from idiomgrid.errors import InputError
from idiomgrid.judges.engines.small import SmallEngine
from idiomgrid.judges.prompts import QUESTIONS
from idiomgrid.judges.verdicts import IvVerdict
from idiomgrid.spec.judges import QaJudge, Role

CLAUSE_END = re.compile(r"[.!?](?=\s|$)|[\n\"“”)]|$")


class QaEngine(SmallEngine):
    """The model says where each answer starts. It was trained on answers of a few words, so each runs on to the end
    of its sentence or quotation, unless the other answer starts first."""

    def __init__(self, role: Role, judge: QaJudge) -> None:
        super().__init__(AutoModelForQuestionAnswering, judge.model)
        if not any(name.endswith("ForQuestionAnswering") for name in self.model.config.architectures or ()):
            raise InputError(f"judges.{role}.model: {judge.model.id} was not trained for question answering")

    def read(self, text: str) -> IvVerdict:
        inputs = self.encode(list(QUESTIONS.values()), [text] * len(QUESTIONS), return_offsets_mapping=True)
        offsets = inputs.pop("offset_mapping")
        output = self.model(**inputs)
        found = {}
        for row, name in enumerate(QUESTIONS):
            inside = torch.tensor([part == 1 for part in inputs.sequence_ids(row)])
            start = int(offsets[row, output.start_logits[row].masked_fill(~inside, -torch.inf).argmax(), 0])
            found[name] = text[start : CLAUSE_END.search(text, start).start()]
        return IvVerdict(**found, raw=json.dumps(found))
