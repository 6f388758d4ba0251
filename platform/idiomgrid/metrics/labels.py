"""Entailment labels: reading one from a model's answer, and the statistics of accuracy and macro-F1."""

import re
from collections.abc import Sequence
from typing import get_args

from idiomgrid.data.records import Label
from idiomgrid.metrics.base import Statistics

LABELS: tuple[Label, ...] = get_args(Label)
SIGNATURES = dict.fromkeys(("accuracy", "macro_f1"), "label:first word|unreadable:wrong")

_ANSWER = re.compile(
    r"""[\W_]* (?:(?:label|answer)[\W_]+)?
    (?:(?P<entailment>entail(?:ment|s|ed))|(?P<contradiction>contradict(?:ion|s|ed))) (?![^\W_])
    (?![\W_]*(?:(?:or|and)\W+(?:entail|contradict))|\s*/\s*(?:entail|contradict))
    [\s.,:;!*_\-–—]* (?:explanation[*_]*:[\s*_]*)?""",
    re.IGNORECASE | re.VERBOSE,
)


def read_answer(text: str) -> tuple[str | None, str]:
    """The label that an answer opens with, and the explanation after it. Without one, all of it is explanation."""
    match = _ANSWER.match(text)
    return (match.lastgroup, text[match.end() :]) if match else (None, text)


def statistics(predicted: Sequence[str | None], golds: Sequence[str]) -> dict[str, list[Statistics]]:
    pairs = list(zip(predicted, golds, strict=True))
    return {
        "accuracy": [[float(label == gold)] for label, gold in pairs],
        "macro_f1": [
            [float(label == gold == known) for known in LABELS]
            + [float((label, gold).count(known)) for known in LABELS]
            for label, gold in pairs
        ],
    }
