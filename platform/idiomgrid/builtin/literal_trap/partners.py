"""Finds for each idiom a similar one, whose meaning and literal translation are its other two options.

Partners are mutual and share their four options, so each meaning is right once and wrong once. Whatever its length and
style give away, a rule that ignores the idiom is then right at most half of the time.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from itertools import islice

import regex

from idiomgrid import digest
from idiomgrid.builtin.explain.decoys import form_of
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.text import match_key

_NEAREST = 6
"""Of this many idioms of like length, the partner is the one whose meaning shares the fewest words."""
_SEARCHED = 100
_CONTENT_WORD = regex.compile(r"[\p{L}\p{M}]{4,}|\d+")


def _stems(idiom: Idiom) -> set[str]:
    return {word[:5] for word in _CONTENT_WORD.findall(" ".join(idiom.meanings).casefold())}


def _texts(idiom: Idiom) -> set[str]:
    return {match_key(text) or text for text in (idiom.idiom, idiom.literal or "", *idiom.meanings)}


def _can_meet(one: Idiom, other: Idiom) -> bool:
    """Not if they have a text in common, or one's meaning is within the other's: two options would be right."""
    fewer, more = sorted([_stems(one), _stems(other)], key=len)
    return _texts(one).isdisjoint(_texts(other)) and not (fewer and fewer <= more)


def _best_partner(idiom: Idiom, candidates: Sequence[Idiom]) -> Idiom | None:
    """The candidates come nearest first."""
    possible = (other for other in candidates if _can_meet(idiom, other))
    return min(islice(possible, _NEAREST), key=lambda other: len(_stems(idiom) & _stems(other)), default=None)


def _pools(idioms: Sequence[Idiom], key: Callable[[Idiom], Hashable]) -> list[list[Idiom]]:
    """Each is in the order of its meanings' lengths, whatever the order and the ids of the rows."""
    pools = defaultdict(list)
    for idiom in sorted(idioms, key=lambda one: (len(one.meaning), digest([one.idiom, one.meaning, one.literal]))):
        pools[key(idiom)].append(idiom)
    return list(pools.values())


def _side(idiom: Idiom) -> Hashable:
    """No idiom may be an option in another split than its own."""
    return idiom.language, idiom.split


def find_partners(idioms: Sequence[Idiom]) -> dict[str, Idiom]:
    """Each idiom's partner, by id. The odd one out borrows another's, and one that nobody can meet has none."""
    partners: dict[str, Idiom] = {}
    # Those that find nobody of their own grammatical form are then paired across forms.
    for key in (lambda idiom: (_side(idiom), form_of(idiom)), _side):
        for pool in _pools([idiom for idiom in idioms if idiom.id not in partners], key):
            waiting = deque(pool)
            while waiting:
                idiom = waiting.popleft()
                partner = _best_partner(idiom, list(islice(waiting, _SEARCHED)))
                if partner:
                    waiting.remove(partner)
                    partners |= {idiom.id: partner, partner.id: idiom}
    for pool in _pools(idioms, _side):
        for idiom in [one for one in pool if one.id not in partners]:
            nearest = sorted(pool, key=lambda other: abs(len(other.meaning) - len(idiom.meaning)))
            partner = _best_partner(idiom, nearest[:_SEARCHED])
            if partner:
                partners[idiom.id] = partner
    return partners
