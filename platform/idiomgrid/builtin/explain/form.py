"""The `form` baseline, which sees only an idiom's length and ending. What it gets above 0.5, grammar still earns."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from idiomgrid import Partition
from idiomgrid.builtin.explain.decoys import word_count
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.text import match_key

NAME = "form"
MEANING = "a guess from the idiom's length and ending alone, learnt on train"

_ENDING = 2
_FEW = 3
"""Fewer train items than this say nothing of their kind."""
_PRIOR_WEIGHT = 5


class _Form(NamedTuple):
    language: str
    ending: str | None = None
    length: int | None = None


def _band(text: str) -> int:
    """Bands of length, each about 1.4 times the last."""
    return round(2 * math.log2(max(word_count(text), 1)))


def _forms(record: Idiom) -> list[_Form]:
    """From the narrowest kind that the idiom belongs to, to the widest."""
    language, ending, length = record.language, match_key(record.idiom)[-_ENDING:], _band(record.idiom)
    return [
        _Form(language, ending, length),
        _Form(language, ending),
        _Form(language, None, length),
        _Form(language),
    ]


def _opening(meaning: str) -> str:
    return match_key(meaning.partition(" ")[0])


class FormModel:
    """How a meaning opens and how long it is, given how its idiom ends and how long that is."""

    def __init__(self, train: Sequence[Idiom]) -> None:
        openings = Counter(_opening(record.meaning) for record in train)
        self._common = {word for word, count in openings.items() if count >= _FEW}
        self._all = sorted(record.meaning for record in train)
        self._meanings: dict[_Form, list[str]] = defaultdict(list)
        self._counts: Counter[tuple[_Form, Hashable]] = Counter()
        self._answers: dict[_Form, str] = {}
        for record in train:
            features = self._features(record.meaning)
            for form in _forms(record):
                self._meanings[form].append(record.meaning)
                self._counts.update((form, feature) for feature in features)

    def _features(self, meaning: str) -> tuple[Hashable, ...]:
        return _opening(meaning) if _opening(meaning) in self._common else None, _band(meaning)

    def log_likelihood(self, record: Idiom, meaning: str) -> float:
        """Naive Bayes over the ending and the length, each smoothed towards the whole language."""
        _, ending, length, language = _forms(record)
        total = 0.0
        for feature in self._features(meaning):
            prior = (self._counts[language, feature] + 1) / (len(self._meanings[language]) + 2)
            for form in (ending, length):
                seen = self._counts[form, feature] + _PRIOR_WEIGHT * prior
                total += math.log(seen / (len(self._meanings[form]) + _PRIOR_WEIGHT))
        return total

    def answer(self, record: Idiom) -> str:
        """The most typical meaning of the train idioms that look most like this one."""
        forms = _forms(record)
        if forms[0] not in self._answers:
            alike = next((self._meanings[form] for form in forms if len(self._meanings[form]) >= _FEW), self._all)
            self._answers[forms[0]] = max(sorted(alike), key=lambda meaning: self.log_likelihood(record, meaning))
        return self._answers[forms[0]]


def guesses(partitions: Sequence[Partition]) -> dict[str, str]:
    """Each evaluated record's id, to the answer of the model of its own fold. Empty without train rows."""
    said: dict[str, str] = {}
    for partition in partitions:
        if partition.train:
            model = FormModel(partition.train)
            said |= {record.id: model.answer(record) for record in partition.evaluated}
    return said


def form_models(records: Sequence[Idiom], partitions: Sequence[Partition]) -> list[FormModel] | None:
    """For each record, the model of its own fold's train rows. None where there are no such rows."""
    if not partitions or not all(partition.train for partition in partitions):
        return None
    by_id: dict[str, FormModel] = {}
    for partition in partitions:
        by_id |= dict.fromkeys((record.id for record in partition.evaluated), FormModel(partition.train))
    return [by_id[record.id] for record in records]
