"""Answers that need no model. They are scored like any system's, to show what a score is worth."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from idiomgrid.data.records import Record
from idiomgrid.data.splits import Partition
from idiomgrid.data.text import canonical
from idiomgrid.data.words import words
from idiomgrid.spec.base import digest

Partitions = Sequence[Partition[Any]]
Said = dict[str, str]
"""A record's id to the answer. A record for which a baseline has none is left out."""

CONSTANT_SAMPLE = 250
"""The constant is the best of this many training answers, against each other."""
NEAREST_AT_ONCE = 128


@dataclass(frozen=True)
class TextBaseline:
    """A way to answer without a model. A task lists its own in `text_baselines`."""

    meaning: str
    """What it answers with, for reports."""
    ignores_input: bool
    """It then counts towards every metric's floor, and otherwise only towards a strict one."""
    answers: Callable[[Partitions], Said]
    """Given each fold's rows, it returns each evaluated record's answer by id. It may leave records out."""

    @classmethod
    def of_field(cls, name: str, meaning: str) -> "TextBaseline":
        """The baseline that answers with one attribute of each record."""
        return cls(meaning, False, partial(field_of, name))


def evaluated(partitions: Partitions) -> list[Any]:
    return sorted((record for part in partitions for record in part.evaluated), key=lambda record: record.id)


def _seeded(records: Sequence[Any]) -> list[Any]:
    return sorted(records, key=lambda record: digest(record.id))


def _rouge_l(first: Sequence[str], others: Sequence[Sequence[str]]) -> list[float]:
    """By the bit-parallel longest common subsequence, since the library would take a minute over all these pairs."""
    places: dict[str, int] = defaultdict(int)
    for place, word in enumerate(first):
        places[word] |= 1 << place
    every, scores = (1 << len(first)) - 1, []
    for other in others:
        unmatched = every
        for word in filter(places.__contains__, other):
            hits = unmatched & places[word]
            unmatched = ((unmatched + hits) | (unmatched - hits)) & every
        scores.append(2 * (len(first) - unmatched.bit_count()) / max(len(first) + len(other), 1))
    return scores


def _most_typical(records: Sequence[Any]) -> list[Any]:
    """A sample of the records, by the mean ROUGE-L of their gold answer against the others'."""
    sample = _seeded(records)[:CONSTANT_SAMPLE]
    golds = [words(canonical(record.description)) for record in sample]
    totals = [sum(_rouge_l(gold, golds[:place] + golds[place + 1 :])) for place, gold in enumerate(golds)]
    return [sample[place] for place in np.argsort(np.negative(totals), kind="stable")]


def constant(partitions: Partitions) -> Said:
    """Without a training set it is chosen among the evaluated records, and none gets its own gold."""
    said = {}
    for partition in partitions:
        best = _most_typical(partition.train or partition.evaluated)[:2]
        for record in partition.evaluated:
            others = [other for other in best if other.id != record.id]
            if others:
                said[record.id] = others[0].description
    return said


def _deranged(records: Sequence[Any], group_of: dict[str, str]) -> Said:
    """Groups lie together on a ring, and each record takes the answer that is a largest group further on."""
    ring = sorted(_seeded(records), key=lambda record: digest(group_of[record.id]))
    step = max(Counter(group_of[record.id] for record in ring).values())
    pairs = zip(ring, ring[step:] + ring[:step], strict=True)
    return {record.id: other.description for record, other in pairs if group_of[record.id] != group_of[other.id]}


def shuffled(partitions: Partitions) -> Said:
    """From an unrelated record, of the same language where there is one."""
    records = evaluated(partitions)
    group_of = dict(zip([record.id for record in records], Record.groups(records), strict=True))
    said = _deranged(records, group_of)
    for language in {record.language for record in records}:
        said |= _deranged([record for record in records if record.language == language], group_of)
    return said


def field_of(name: str, partitions: Partitions) -> Said:
    return {record.id: text for record in evaluated(partitions) if (text := getattr(record, name, None))}


def nearest(partitions: Partitions) -> Said:
    """By the cosine of TF-IDF weighted character n-grams, which need no word boundaries."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    said: Said = {}
    for partition in partitions:
        train = _seeded([record for record in partition.train if getattr(record, "text", None)])
        if not train:
            continue
        vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), dtype=np.float32)
        known = vectorizer.fit_transform(canonical(record.text) for record in train).T.tocsr()
        for start in range(0, len(partition.evaluated), NEAREST_AT_ONCE):
            asked = partition.evaluated[start : start + NEAREST_AT_ONCE]
            cosines = (vectorizer.transform(canonical(record.text or "") for record in asked) @ known).toarray()
            said |= {record.id: train[row.argmax()].description for record, row in zip(asked, cosines, strict=True)}
    return said


TEXT_BASELINES = {
    "constant": TextBaseline("one answer for every item, the best on train", True, constant),
    "shuffled": TextBaseline("another test item's gold answer", True, shuffled),
    "echo": TextBaseline.of_field("text", "the item's own words"),
    "nearest": TextBaseline("the gold answer of the most similar item in train", False, nearest),
}
"""Those of every task whose answers are texts."""
