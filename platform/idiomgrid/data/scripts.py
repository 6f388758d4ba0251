"""The script that a text is written in, and whether an encoder can read it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from idiomgrid.spec.base import Checkpoint

_ONE_SYSTEM = dict.fromkeys(("Cjk", "Hiragana", "Katakana", "Katakana-Hiragana", "Ideographic"), "Chinese or Japanese")
KNOWN_PIECES = 200
KNOWN_IDEOGRAPHS = 1000
"""A vocabulary with fewer pieces in a script has at most its alphabet, and was not trained on its languages."""
NOTICEABLE_SHARE = 0.1
_ENGLISH_WORD = re.compile("the|of|to|that|who|is|and|with|or|for|from|by|one|someone|something")
_OTHER_WORD = re.compile("de|que|la|el|le|un|une|um|uma|se|en|di|che|der|und|ein|een|het|yang|dan|ya|wa|na|bir")
_SAMPLE = 200
_FOREIGN_SHARE = 0.25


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


def _sample(texts: Iterable[str]) -> list[str]:
    ordered = sorted(texts)
    return ordered[:: max(1, len(ordered) // _SAMPLE)]


def _latin_but_not_english(sample: Sequence[str]) -> bool:
    """Told by accents and by the commonest words."""

    def is_foreign(text: str) -> bool:
        words = re.findall(r"\w+", text.lower())
        other = sum(bool(_OTHER_WORD.fullmatch(word)) or not word.isascii() for word in words)
        return main_script(text) == "Latin" and other > sum(bool(_ENGLISH_WORD.fullmatch(word)) for word in words)

    return sum(map(is_foreign, sample)) >= _FOREIGN_SHARE * len(sample)


def is_english(texts: Iterable[str]) -> bool:
    """Whether the texts, taken together, are in English. It goes by their script and their commonest words."""
    sample = _sample(texts)
    in_other_script = sum(main_script(text) not in (None, "Latin") for text in sample)
    return in_other_script < NOTICEABLE_SHARE * len(sample) and not _latin_but_not_english(sample)


def unread_language(checkpoint: Checkpoint, texts: Iterable[str]) -> str | None:
    """What many of the texts are written in, if the encoder's vocabulary lacks it."""
    sample = _sample(texts)
    for script, count in Counter(map(main_script, sample)).most_common():
        if script not in (None, "Latin") and count >= NOTICEABLE_SHARE * len(sample):
            needed = KNOWN_IDEOGRAPHS if script in _ONE_SYSTEM.values() else KNOWN_PIECES
            if _pieces(checkpoint)[script] < needed:
                return f"{script} script"
    # Every multilingual vocabulary has Cyrillic, and no English one has more than its alphabet.
    if _latin_but_not_english(sample) and _pieces(checkpoint)["Cyrillic"] < KNOWN_PIECES:
        return "the gold texts, which are not in English"
    return None


@lru_cache(maxsize=4)
def _pieces(checkpoint: Checkpoint) -> Counter[str | None]:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(checkpoint.id, **checkpoint.loading)
    # Decoded, since a byte-level vocabulary spells every script in Latin letters.
    decoded = (tokenizer.convert_tokens_to_string([piece]) for piece in tokenizer.get_vocab())
    return Counter(main_script(piece) for piece in decoded if not piece.isascii())
