"""The script that a text is written in, and whether an encoder can read it."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache

from idiomgrid.spec.base import Checkpoint

_ONE_SYSTEM = dict.fromkeys(("Cjk", "Hiragana", "Katakana", "Katakana-Hiragana", "Ideographic"), "Chinese or Japanese")
KNOWN_PIECES = 200
KNOWN_IDEOGRAPHS = 1000
"""A vocabulary with fewer pieces in a script has at most its alphabet, and was not trained on its languages."""
NOTICEABLE_SHARE = 0.1


@cache
def _script_of(letter: str) -> str | None:
    if unicodedata.category(letter)[0] not in "LM":
        return None
    name = unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "").partition(" ")[0].title()
    return None if name in ("", "Combining", "Modifier", "Variation") else _ONE_SYSTEM.get(name, name)


def main_script(text: str) -> str | None:
    """That of most of its letters, such as Latin or Thai. None if it has no letter."""
    counts = Counter(filter(None, map(_script_of, text)))
    return counts.most_common(1)[0][0] if counts else None


def unread_script(checkpoint: Checkpoint, texts: Iterable[str]) -> str | None:
    """A script other than Latin that many of the texts are in, and that the encoder's vocabulary lacks."""
    counts = Counter(map(main_script, texts))
    for script, count in counts.most_common():
        if script not in (None, "Latin") and count >= NOTICEABLE_SHARE * counts.total():
            needed = KNOWN_IDEOGRAPHS if script in _ONE_SYSTEM.values() else KNOWN_PIECES
            if _pieces(checkpoint)[script] < needed:
                return script
    return None


@lru_cache(maxsize=4)
def _pieces(checkpoint: Checkpoint) -> Counter[str | None]:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(checkpoint.id, **checkpoint.loading)
    # Decoded, since a byte-level vocabulary spells every script in Latin letters.
    decoded = (tokenizer.convert_tokens_to_string([piece]) for piece in tokenizer.get_vocab())
    return Counter(main_script(piece) for piece in decoded if not piece.isascii())
