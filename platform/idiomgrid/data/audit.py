"""Warnings about a whole data set that make scores look better, or mean less, than they should."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.data.checks import some
from idiomgrid.data.records import Record
from idiomgrid.data.text import match_key

MIN_DICE = 0.75
# These bound the work for each row, whatever the size of the data.
_MAX_POSTINGS, _RAREST, _CANDIDATES = 64, 12, 4

_FORM_OF = re.compile(
    r"(\([^)]*\) )?((abstract|verbal) noun|(alternat\w+|obsolete|archaic|dated|short\w*|variant) (form|spelling)"
    r"|synonym|variant|plural|abbreviation|clipping|ellipsis|misspelling|short(?= for)) (of|for) (?!an? )[^:;“\"]+$",
    re.IGNORECASE,
)
_SEE = re.compile(
    r"(?:see also|see|cf\.?|compare|same as|=|→|देखें|देखिए|दे[.०]|দ্র\.|ดูที่|ดู|bk\.|bkz\.):? ?(.+)", re.IGNORECASE
)


def audit(records: Sequence[Record]) -> Iterator[str]:
    if pairs := near_duplicates(records):
        tested = sum(record.split == "test" for record in records)
        where = "another fold" if records[0].fold is not None else "train or validation"
        shown = list(dict.fromkeys(f"{one.text[:60]!r} and {other.text[:60]!r}" for one, other in pairs))
        yield (
            f"{len(pairs)} of {tested} test rows have a near-duplicate in {where} (nearly the same words, or the same "
            f"meaning), which favours trained models: {some(shown)}"
        )
    if pointers := cross_references([record for record in records if isinstance(record, Idiom)]):
        shown = [f"{idiom.idiom!r} is {idiom.meaning[:60]!r}" for idiom in pointers]
        yield f"{len(pointers)} meanings only refer to another entry; write them out, or remove the rows: {some(shown)}"


def cross_references(idioms: Sequence[Idiom]) -> list[Idiom]:
    """`see X` counts only if X is an entry, since many meanings begin with that verb."""
    entries = {match_key(idiom.idiom) for idiom in idioms}
    return [
        idiom
        for idiom in idioms
        if _FORM_OF.match(idiom.meaning) or ((see := _SEE.match(idiom.meaning)) and match_key(see[1]) in entries)
    ]


def _shingles(key: str, size: int) -> list[str]:
    return list(dict.fromkeys(key[at : at + size] for at in range(max(1, len(key) - size + 1))))


def _alike(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    if short in long and 2 * len(short) > len(long):
        return True
    first, second = set(_shingles(one, 3)), set(_shingles(other, 3))
    return 2 * len(first & second) >= MIN_DICE * (len(first) + len(second))


def near_duplicates(records: Sequence[Any]) -> list[tuple[Any, Any]]:
    """Each test record that has one, with a record that its model learns from. Records need a `text` to be compared.

    Candidates are the rows that share the most of its rarest runs of four letters, so a rare pair can be missed.
    """
    records = [record for record in records if isinstance(getattr(record, "text", None), str)]
    keys = [match_key(record.text[:300]) or record.text for record in records]
    meanings = [match_key(record.meaning) if isinstance(record, Idiom) else "" for record in records]
    postings: dict[str, list[int]] = defaultdict(list)
    synonyms: dict[tuple[str, str], dict[int | None, int]] = defaultdict(dict)
    for at, record in enumerate(records):
        if record.split != "test" or record.fold is not None:
            synonyms[record.language, meanings[at]].setdefault(record.fold, at)
            for shingle in _shingles(keys[at], 4):
                if len(rows := postings[shingle]) < _MAX_POSTINGS:
                    rows.append(at)
    pairs = []
    for at, record in enumerate(records):
        if record.split != "test":
            continue
        found = sorted((postings[shingle] for shingle in _shingles(keys[at], 4) if shingle in postings), key=len)
        # Under cross-validation a row is among its own postings.
        shared = [rows for rows in found if rows != [at]][:_RAREST]
        votes = Counter(chain.from_iterable(shared))
        ranked = sorted(votes, key=votes.__getitem__, reverse=True)
        others = (row for row in ranked if record.fold is None or records[row].fold != record.fold)
        twins = [row for row in islice(others, _CANDIDATES) if _alike(keys[at], keys[row])]
        if meanings[at]:
            twins += [
                row
                for fold, row in synonyms[record.language, meanings[at]].items()
                if fold is None or fold != record.fold
            ]
        if twins:
            pairs.append((record, records[twins[0]]))
    return pairs
