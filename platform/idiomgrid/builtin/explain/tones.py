"""Tones, as people and programs write lists of them."""

import re

from idiomgrid import InputError
from idiomgrid.builtin.explain.records import TONES, Tone
from idiomgrid.text import keyword

_SPELLINGS: dict[str, Tone] = {tone.lower(): tone for tone in TONES} | {"humorous": "Humor", "humour": "Humor"}
_SEPARATORS = re.compile(r"""[\s,;|/&\[\](){}'"‘’“”.]+""")


def parse_tones(text: str) -> tuple[Tone, ...] | None:
    """The tones in a fixed order. `none` and `[]` give no tones; `unlabelled` and an empty text give None."""
    text = keyword(text)
    if text in ("", "unlabelled", "unlabeled"):
        return None
    words = [word for word in _SEPARATORS.split(text) if word and word != "and"]
    if words == ["none"]:
        return ()
    unknown = [InputError.unknown("tone", word.capitalize(), TONES) for word in words if word not in _SPELLINGS]
    if unknown:
        raise InputError(*unknown)
    named = {_SPELLINGS[word] for word in words}
    return tuple(tone for tone in TONES if tone in named)
