"""Near-duplicates: rows with nearly the same words, or with the same meaning."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain

from idiomgrid.data.links import linked_groups
from idiomgrid.data.problems import some
from idiomgrid.data.records import Record
from idiomgrid.data.splits import Partition
from idiomgrid.data.text import match_key

MIN_DICE = 0.75
# These bound the work for each row, whatever the size of the data.
_MAX_POSTINGS, _RAREST, _CANDIDATES = 64, 12, 6


def _shingles(key: str, size: int) -> list[str]:
    return list(dict.fromkeys(key[at : at + size] for at in range(max(1, len(key) - size + 1))))


def _twins(records: Sequence[Record], pool: Sequence[Record]) -> Iterator[list[Record]]:
    """For each record, near-duplicates of it in the pool, whatever the order of the rows.

    Candidates are the rows that share the most of its rarest runs of four letters, so a rare pair can be missed.
    """
    key_of = cache(lambda wording: match_key(wording[:300]) or wording)
    trigrams = cache(lambda key: frozenset(_shingles(key, 3)))

    def alike(one: str, other: str) -> bool:
        short, long = sorted((one, other), key=len)
        first, second = trigrams(one), trigrams(other)
        holds = short in long and 2 * len(short) > len(long)
        return holds or 2 * len(first & second) >= MIN_DICE * (len(first) + len(second))

    pool = sorted(pool, key=lambda record: record.id)
    by_key = {key_of(record.wording): record for record in pool if record.wording}
    synonyms = {(record.language, record.synonym_key): record for record in pool if record.synonym_key}
    postings: dict[str, list[str]] = defaultdict(list)
    for key in by_key:
        for shingle in _shingles(key, 4):
            if len(postings[shingle]) < _MAX_POSTINGS:
                postings[shingle].append(key)
    for record in records:
        key = key_of(record.wording)
        shared = [keys for keys in map(postings.get, _shingles(key, 4)) if keys and keys != [key]]
        votes = Counter(chain.from_iterable(sorted(shared, key=len)[:_RAREST]))
        twins = [by_key.get(key), *(by_key[other] for other, _ in votes.most_common(_CANDIDATES) if alike(key, other))]
        yield list(filter(None, [*twins, synonyms.get((record.language, record.synonym_key or ""))]))


def with_near_duplicates(records: Sequence[Record], groups: Sequence[str]) -> list[str]:
    """Each record's group, once the groups of near-duplicates are joined. The others keep their names."""
    group_of = {record.id: group for record, group in zip(records, groups, strict=True)}
    found = zip(groups, _twins(records, records), strict=True)
    joined = linked_groups([[group, *(group_of[twin.id] for twin in twins)] for group, twins in found])
    sizes, languages = Counter(joined), Counter(record.language for record in records)
    # Rows from one template chain into a group too large to split. They stay apart, and `leaks` counts them.
    return [
        new if sizes[new] <= max(4, languages[record.language] / 4) else old
        for record, old, new in zip(records, groups, joined, strict=True)
    ]


@lru_cache(maxsize=32)  # A grid's cells mostly share their rows.
def _leaks(evaluated: tuple[Record, ...], train: tuple[Record, ...]) -> list[tuple[Record, Record]]:
    return [(record, twins[0]) for record, twins in zip(evaluated, _twins(evaluated, train), strict=True) if twins]


def leaks(partitions: Sequence[Partition[Record]]) -> list[tuple[Record, Record]]:
    """Each evaluated record that has one, with a near-duplicate that its model learns from."""
    return [pair for part in partitions for pair in _leaks(tuple(part.evaluated), tuple(part.train))]


def leak_warnings(pairs: Sequence[tuple[Record, Record]]) -> list[str]:
    shown = list(dict.fromkeys(f"{one.wording[:60]!r} and {other.wording[:60]!r}" for one, other in pairs))
    cause = "have a near-duplicate in train (nearly the same words, or the same meaning), which favours trained models"
    return [f"{len(pairs)} evaluated rows {cause}: {some(shown)}"] if pairs else []
