"""Bytes to text, and one spelling for text that looks the same."""

import codecs
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

from idiomgrid.errors import InputError

MAX_FILE_BYTES = 512 * 2**20
_BLOCK_BYTES = 8 * 2**20
_LFS_POINTER = b"version https://git-lfs."
RESAVE = 'save the original as xlsx or as UTF-8 ("CSV UTF-8" in Excel)'

# U+200C and U+200D are absent on purpose: these joiners change how Indic scripts are written.
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
# Devanagari, Bengali or Thai bytes shown as Windows-1252.
_MOJIBAKE = re.compile("à[¤¥¦§¸¹]")
_QUESTION_MARKS = re.compile(r"\?{4}|(?<![\w?])\?{3}|\?\? \?\?|^[? ]+$")

CANONICAL = "same-glyphs-1"
"""Names the rules of `canonical` in a metric's signature. Change it when they change."""
_ONE_FORM = str.maketrans(
    dict.fromkeys("‘’‛ʼ´′", "'")
    | {chr(code): unicodedata.normalize("NFKC", chr(code)) for code in range(0xFF01, 0xFFE7)}
)
# Sequences that draw a letter which has a code of its own: the Unicode Standard's "do not use" tables for Devanagari
# and Bengali vowel letters, the older way to write khanda ta and the eyelash ra, and a lower-cased Turkish İ.
_LETTERS = {
    **{"अाॅ": "ऑ", "अाॆ": "ऒ", "अाे": "ओ", "अाै": "औ", "आॅ": "ऑ", "आॆ": "ऒ", "आे": "ओ", "आै": "औ"},
    **{"अॆ": "ऄ", "अा": "आ", "अॉ": "ऑ", "अॊ": "ऒ", "अो": "ओ", "अौ": "औ", "अॅ": "ॲ", "उु": "ऊ", "ऋृ": "ॠ"},
    **{"एॅ": "ऍ", "एॆ": "ऎ", "एे": "ऐ", "ाॅ": "ॉ", "ाे": "ो", "ाै": "ौ", "অা": "আ", "ঋৃ": "ৠ", "ঌৢ": "ৡ"},
    **{"ত্\u200d": "ৎ", "र्\u200d": "ऱ्", "i\u0307": "i"},
}
_DRAWN_LETTER = re.compile("|".join(_LETTERS))
_DANDA = re.compile("(?<=[\u0900-\u09ff])( ?)([|\u09f7]{1,2})")
_JOINER = re.compile("(?<=[\u0900-\u09ff\u0e00-\u0e7f])[\u200c\u200d]+")
_THAI = re.compile("[\u0e00-\u0e7f]")
# A mark typed twice is drawn on top of itself.
_DOUBLED_MARK = re.compile(
    "([\u0901\u0902\u093c\u0941-\u0948\u094d\u0981\u09bc\u09c1-\u09c4\u09cd\u0e31\u0e34-\u0e3a\u0e47-\u0e4e])\\1+"
)
# Spellings of one word that a reader can tell apart, or that stand for punctuation.
_ONE_WORD = str.maketrans({"\u0901": "\u0902", "ৎ": "ত্", "ऱ": "र", "|": None, "`": None, "\u09f7": None})


def check_is_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder, not a file' if path.is_dir() else 'no such file'}")
    try:
        with path.open("rb") as file:
            is_pointer = file.read(len(_LFS_POINTER)) == _LFS_POINTER
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if is_pointer:
        raise InputError(f"{path}: is only Git LFS's pointer to the file; run `git lfs pull` in its repository")


def check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path}: is larger than the limit of {MAX_FILE_BYTES // 2**20} MB, not counting pictures")


def check_file(path: Path) -> None:
    check_is_file(path)
    check_size(path, path.stat().st_size)


def text_blocks(path: Path) -> Iterator[str]:
    """The text of `read_text`, a few megabytes at a time."""
    check_is_file(path)
    lines = 0
    try:
        with path.open("rb") as file:
            encoding = json.detect_encoding(file.peek(4)[:4])
            decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
            for content in iter(partial(file.read, _BLOCK_BYTES), b""):
                block = decoder.decode(content)
                lines += block.count("\n")
                yield block
            yield decoder.decode(b"", final=True)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = lines + error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: is not UTF-8 or UTF-16 text; {RESAVE}") from error


def read_text(path: Path) -> str:
    """A UTF-8 or UTF-16 file, with or without a byte order mark. Every line ends in a line feed."""
    check_file(path)
    return "".join(text_blocks(path))


def clean(text: str) -> str:
    """NFC, with single plain spaces and no invisible marks. Not NFKC, which would take Thai sara am apart."""
    text = _SURROGATE.sub("\ufffd", _INVISIBLE.sub("", text))
    lines = (" ".join(line.split()) for line in text.splitlines())
    return unicodedata.normalize("NFC", "\n".join(filter(None, lines)))


def canonical(text: str) -> str:
    """One spelling for texts that look identical. Case, spacing and ASCII text stay as they are."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text).translate(_ONE_FORM))
    text = _DRAWN_LETTER.sub(lambda found: _LETTERS[found[0]], text)
    text = _DANDA.sub(lambda found: found[1] + "।॥"[len(found[2]) - 1], _JOINER.sub("", text)).replace("।।", "॥")
    if _THAI.search(text):
        from pythainlp.util import reorder_vowels

        text = reorder_vowels(text)
    return _DOUBLED_MARK.sub(r"\1", text)


class _WordCharacters(dict[int, int | None]):
    """A table for `str.translate` that is filled as characters are met."""

    def __missing__(self, code: int) -> int | None:
        # `isalnum` alone would drop the vowel signs and tone marks that tell Indic and Thai words apart.
        self[code] = code if chr(code).isalnum() or unicodedata.category(chr(code))[0] in "MS" else None
        return self[code]


_WORD_CHARACTERS = _WordCharacters()


def plain_key(text: str) -> str:
    """Equal for texts that differ only in case, spacing, punctuation or joiners. Splits hash it: do not change it."""
    return unicodedata.normalize("NFC", text).casefold().translate(_WORD_CHARACTERS)


@lru_cache(maxsize=2**15)
def match_key(text: str) -> str:
    """Equal wherever `plain_key` or `canonical` is, and for a candrabindu written as an anusvara."""
    return plain_key(canonical(text).casefold().replace("i\u0307", "i")).translate(_ONE_WORD)


def match_keys(text: str, language: str) -> tuple[str, ...]:
    """Texts that share one of these are the same words. In Turkish and Azeri, `I` may be the capital of `ı`."""
    spellings = [text, text.replace("I", "ı")] if language.partition("-")[0] in ("tr", "az") else [text]
    return tuple(dict.fromkeys(match_key(spelling) or text for spelling in spellings))


def keyword(text: str) -> str:
    """A word from a fixed list, without the capitals, full stop or full-width letters that typing adds."""
    return unicodedata.normalize("NFKC", text).lower().strip(". ")


def check_intact(text: str, *, in_earnest: bool = False) -> None:
    """Refuses text that an export in the wrong encoding has destroyed.

    Sarcasm and memes use runs of question marks `in_earnest`; there, only text without a letter left counts as lost.
    """
    questioned = _QUESTION_MARKS.search(text) and not (in_earnest and any(map(str.isalpha, text)))
    if questioned or _MOJIBAKE.search(text) or 2 * text.count("\ufffd") > len(text.replace(" ", "")):
        raise InputError(f"{text[:40]!r} was damaged by an export in a legacy encoding; {RESAVE}")
