"""Accuracy and macro-F1 of entailment labels."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from idiomgrid import Answers, Baseline, Metric, Statistics, metric
from idiomgrid.builtin.entail.parsing import read_answer
from idiomgrid.builtin.entail.records import Label

LABELS: tuple[Label, ...] = get_args(Label)


def _right(label: str | None, gold: str) -> list[float]:
    return [float(label == gold)]


def _f1_counts(label: str | None, gold: str) -> list[float]:
    hits = [float(label == gold == known) for known in LABELS]
    return hits + [float((label, gold).count(known)) for known in LABELS]


def _labels(answers: Answers) -> list[str | None]:
    return [read_answer(prediction)[0] for prediction in answers.predictions]


@metric("macro_f1", label="Macro-F1", meaning="The mean of the labels' F1.", aggregator="macro_f1", count=_f1_counts)
@metric("accuracy", label="Accuracy", meaning="The share of answers with the right label.", count=_right, leads=True)
@dataclass(frozen=True, kw_only=True)
class LabelMetric(Metric):
    count: Callable[[str | None, str], list[float]]
    reads: tuple[str, ...] = ("label",)
    version: int = 2

    def statistics(self, answers: Answers) -> list[Statistics]:
        return self._counted(answers.once(_labels), answers)

    def signature(self, answers: Answers) -> str:
        return "label:first, last or on its own line|unreadable:wrong"

    def baselines(self, answers: Answers) -> Mapping[str, Baseline]:
        commonest = answers.chosen_on_train("label", lambda labels: Counter(sorted(labels)).most_common(1)[0][0])
        expected = {gold: np.mean([self.count(label, gold) for label in LABELS], axis=0).tolist() for gold in LABELS}
        return {
            "majority": Baseline.majority(self._counted(commonest, answers)),
            "chance": Baseline.chance([expected[claim.label] for claim in answers.records]),
        }

    def unread(self, answers: Answers) -> list[list[bool]]:
        return [[label is None] for label in answers.once(_labels)]

    def _counted(self, labels: Sequence[str | None], answers: Answers) -> list[Statistics]:
        return [self.count(label, claim.label) for label, claim in zip(labels, answers.records, strict=True)]
