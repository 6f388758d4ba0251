"""How options are lettered and numbered in the scripts of our languages."""

import unicodedata
from string import ascii_uppercase

LATIN = ascii_uppercase
ALPHABETS = {
    "Latin": LATIN,
    "Devanagari": "कखगघङचछजझञ",
    "Bengali": "কখগঘঙচছজঝঞ",
    # Lists leave out ฃ, ฅ and ฆ, so the fourth option is ง.
    "Thai": "กขคงจฉชซฌญ",
}
"""The letters of a list of options, in their order."""

SPOKEN_LETTERS = {
    "Devanagari": ("ए", "बी", "सी", "डी", "ई", "एफ"),
    "Bengali": ("এ", "বি", "সি", "ডি", "ই", "এফ"),
    "Thai": ("เอ", "บี", "ซี", "ดี", "อี", "เอฟ"),
}
"""The names of A, B, C and so on, as other scripts spell them. Several are also common words."""

_PLACES = {letter: place for alphabet in ALPHABETS.values() for place, letter in enumerate(alphabet)}


def letter_index(letter: str) -> int | None:
    """The place of an option's letter, from 0: 1 for B, b, ख, খ and ข. None for any other text."""
    return _PLACES.get(unicodedata.normalize("NFKC", letter).upper())


def with_ascii_digits(text: str) -> str:
    """The text with every script's digits, such as १, ১ and ๑, written as 0 to 9."""
    return "".join(str(int(character)) if character.isdecimal() else character for character in text)
