"""Decoys: the other idioms from which `match` and `recognition` ask that an idiom be told apart.

A decoy shares all that can be known of an item without understanding it: language, grammatical form, and the fold
whose model answers it. Being a decoy is mutual, which is why an answer that ignores the idiom wins half of the time.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import Literal

import numpy as np
import regex
from numpy.typing import NDArray

from idiomgrid import digest
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.text import match_key

Form = Literal["verb", "verb phrase", "word", "noun phrase", "saying"]

MAX_POOL = 1000
"""Larger pools are dealt into several, so that time and memory grow with the items and not with their square."""

PHRASE_WORDS = 2
SAYING_WORDS = 5
_LETTERS_IN_A_WORD = 4

# How a dictionary cites a verb, where an idiom's own spelling shows it.
_CITED_VERB = {
    "en": r"^to\s",
    "hi": r"ना$",
    "bn": r"(?:ানো|োনো|ওয়া|\s(?:করা|ধরা|পড়া|মারা|রাখা|থাকা|লাগা|দেখা|তোলা|কাটা|ফেলা|আসা|ওঠা|বসা))$",
}
_GLOSSED_AS_VERB = regex.compile(r"\W*(?:\([^)]*\)\W*)?to\s", regex.IGNORECASE)
_UNSPACED = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Where words have no spaces, a space parts two clauses. Counting it as a word tips them towards a saying.
_WORD = regex.compile(rf"\p{{Han}}{{1,2}}|[^\s\p{{Han}}{_UNSPACED}]+|(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])")
_UNSPACED_LETTER = regex.compile(rf"(?=\p{{L}})[{_UNSPACED}]")


def word_count(text: str) -> float:
    """Estimated from the letters, in scripts that write no spaces."""
    return len(_WORD.findall(text)) + len(_UNSPACED_LETTER.findall(text)) / _LETTERS_IN_A_WORD


def form_of(record: Idiom) -> Form:
    """Thai and many other languages do not mark a verb, but an English meaning does: "to give up"."""
    cited, words = _CITED_VERB.get(record.language.partition("-")[0]), word_count(record.idiom)
    if _GLOSSED_AS_VERB.match(record.meaning) or (cited and regex.search(cited, record.idiom.lower().strip(" .।"))):
        return "verb" if words < PHRASE_WORDS else "verb phrase"
    return "word" if words < PHRASE_WORDS else "noun phrase" if words < SAYING_WORDS else "saying"


def _kind(record: Idiom) -> Hashable:
    return record.fold, record.language, form_of(record)


def _texts(record: Idiom) -> set[str]:
    """Records that share one of these are not each other's decoys."""
    return {match_key(text) or text for text in (record.idiom, *record.meanings) if text}


def any_decoy(records: Sequence[Idiom]) -> bool:
    """Quick, since it is asked for every cell that is planned."""
    seen: dict[Hashable, list[set[str]]] = defaultdict(list)
    for record in records:
        earlier, texts = seen[_kind(record)], _texts(record)
        if any(map(texts.isdisjoint, earlier)):
            return True
        earlier.append(texts)
    return False


class Decoys:
    """Among evaluated records, which are named by their positions. The records' order decides nothing else."""

    def __init__(self, records: Sequence[Idiom]) -> None:
        self._texts = [_texts(record) for record in records]
        alike = defaultdict(list)
        # Not by id, which may be a row's number.
        for index in sorted(range(len(records)), key=lambda at: digest([records[at].idiom, records[at].meanings])):
            alike[_kind(records[index])].append(index)
        self.pools: list[list[int]] = []
        """Records of one language, form and fold, in a fixed shuffled order."""
        for members in alike.values():
            parts = math.ceil(len(members) / MAX_POOL)
            self.pools += [members[start::parts] for start in range(parts)]

    def among(self, pool: Sequence[int]) -> NDArray[np.bool_]:
        """For each two records of a pool, whether they are each other's decoys."""
        sharing = defaultdict(list)
        for place, index in enumerate(pool):
            for text in self._texts[index]:
                sharing[text].append(place)
        table = np.ones((len(pool), len(pool)), dtype=bool)
        for places in sharing.values():
            table[np.ix_(places, places)] = False
        return table

    def few(self, count: int) -> list[list[int]]:
        """Up to `count` for each record: its neighbours on either side, with its pool laid in a ring."""
        chosen: list[list[int]] = [[] for _ in self._texts]
        for pool in self.pools:
            for place, index in enumerate(pool):
                others = (one for one in _around(pool, place) if self._texts[index].isdisjoint(self._texts[one]))
                chosen[index] = list(islice(others, count))
        return chosen


def _around(ring: Sequence[int], place: int) -> Iterator[int]:
    for turn in range(1, len(ring)):
        distance = (turn + 1) // 2
        yield ring[(place + (distance if turn % 2 else -distance)) % len(ring)]
