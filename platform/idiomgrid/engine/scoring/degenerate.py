"""Warnings about answers whose score, however high, is not the score of a working model."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from idiomgrid.api.metrics.answers import Answers
from idiomgrid.data.scripts import main_script
from idiomgrid.data.text import match_key

NOTICEABLE_SHARE = 0.1
FEWEST_REPEATS = 3
"""Two equal answers may be two right answers to synonyms."""


def warnings(answers: Answers) -> list[str]:
    total = len(answers.records)
    counts = {
        "are empty": sum(not (row["prediction"].strip() or row.get("refusal")) for row in answers.rows),
        "were cut off; raise generation.max_new_tokens": sum(bool(row.get("cut_off")) for row in answers.rows),
        "are copies of another item's gold answer in train": sum(_copied(answers)),
        "are in another script than the gold": sum(_in_wrong_script(answers)),
    }
    found = [
        f"{count} of {total} answers {what}" for what, count in counts.items() if count >= NOTICEABLE_SHARE * total
    ]
    return [*_collapsed(answers), *found]


def _gist(record: Any, text: str) -> str:
    """A collapsed model may still vary what it says before this part."""
    return match_key(record.answer_parts(text)[-1])


def _collapsed(answers: Answers) -> Iterator[str]:
    """Set against the gold, which may itself be a few labels."""
    said = Counter(filter(None, map(_gist, answers.records, answers.texts)))
    golds = Counter(_gist(record, record.gold_texts[0]) for record in answers.records)
    total, commonest = said.total(), max(said.values(), default=0)
    few = 2 * len(said) <= min(len(golds), total)
    dominant = commonest >= max(total / 3, 2 * max(golds.values()))
    if commonest >= FEWEST_REPEATS and (few or dominant):
        texts = "all the same" if len(said) == 1 else f"only {len(said)} different texts, one of them {commonest} times"
        yield f"the answers have collapsed: {total} are {texts}"


def _copied(answers: Answers) -> Iterator[bool]:
    said = {record.id: _gist(record, text) for record, text in zip(answers.records, answers.texts, strict=True)}
    for partition in answers.partitions:
        taught = {_gist(record, record.gold_texts[0]) for record in partition.train} - {""}
        # Where the gold answers are a few labels, every answer is one of them.
        if 2 * len(taught) > len(partition.train):
            for record in partition.evaluated:
                own = {_gist(record, gold) for gold in record.gold_texts}
                yield said[record.id] in taught and said[record.id] not in own


def _in_wrong_script(answers: Answers) -> Iterator[bool]:
    for text, record in zip(answers.texts, answers.records, strict=True):
        scripts = {main_script(part) for gold in record.gold_texts for part in record.answer_parts(gold)}
        yield any(scripts) and main_script(text) not in {None, *scripts}
