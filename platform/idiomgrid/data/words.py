"""Word boundaries in any script. ASCII text comes out as the reference libraries would have it."""

import os
import unicodedata
from functools import lru_cache

import regex

SIGNATURE = "thai:newmm|other unspaced scripts:characters"

_THAI = regex.compile(r"\p{Thai}+")
_ALONE = regex.compile(r"[।॥、。，！？]|[\p{Han}\p{Hiragana}\p{Katakana}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*")
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}\u200c\u200d]*")


@lru_cache(maxsize=2**14)  # Each gold text is split again for every baseline, and Thai is slow to split.
def spaced(text: str) -> str:
    """The text with spaces where its script writes none: between Thai words, and before a danda."""
    text = unicodedata.normalize("NFC", text).replace("\u200b", " ")
    return _ALONE.sub(r" \g<0> ", _THAI.sub(lambda run: f" {' '.join(_thai_words(run[0]))} ", text))


def words(text: str) -> list[str]:
    """Lower-case words, with their vowel signs and joiners, and without punctuation."""
    return _WORD.findall(spaced(text).lower())


def _thai_words(text: str) -> list[str]:
    os.environ.setdefault("PYTHAINLP_READ_ONLY", "1")  # Or importing it makes a folder in the user's home.
    from pythainlp.tokenize import word_tokenize

    return word_tokenize(text, engine="newmm")
