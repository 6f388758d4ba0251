"""Bytes to text, and one spelling for text that looks the same."""

import json
import re
import unicodedata
from pathlib import Path

from idiomgrid.errors import InputError

MAX_FILE_BYTES = 512 * 2**20
RESAVE = 'save the original as xlsx or as UTF-8 ("CSV UTF-8" in Excel)'

# U+200C and U+200D are absent on purpose: these joiners change how Indic scripts are written.
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
# Question marks, replacement characters, or Devanagari, Bengali or Thai bytes shown as Windows-1252.
_DAMAGE = re.compile(r"\?{4}|(?<![\w?])\?{3}|\?\? \?\?|^[? ]+$|\ufffd|à[¤¥¦§¸¹]")


def check_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder, not a file' if path.is_dir() else 'no such file'}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: is larger than the limit of {MAX_FILE_BYTES // 2**20} MB")


def read_text(path: Path) -> str:
    """A UTF-8 or UTF-16 file, with or without a byte order mark. Every line ends in a line feed."""
    check_file(path)
    try:
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: is not UTF-8 or UTF-16 text; {RESAVE}") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def clean(text: str) -> str:
    """NFC, with single plain spaces and no invisible marks. Not NFKC, which would take Thai sara am apart."""
    text = _SURROGATE.sub("\ufffd", _INVISIBLE.sub("", text))
    lines = (" ".join(line.split()) for line in text.splitlines())
    return unicodedata.normalize("NFC", "\n".join(filter(None, lines)))


def match_key(text: str) -> str:
    """Equal for texts that differ only in case, spacing, punctuation or joiners."""
    folded = unicodedata.normalize("NFC", text).casefold()
    # `isalnum` alone would drop the vowel signs and tone marks that tell Indic and Thai words apart.
    return "".join([letter for letter in folded if letter.isalnum() or unicodedata.category(letter)[0] in "MS"])


def keyword(text: str) -> str:
    """A word from a fixed list, without the capitals, full stop or full-width letters that typing adds."""
    return unicodedata.normalize("NFKC", text).lower().strip(". ")


def check_intact(text: str) -> None:
    """Refuses text that an export in the wrong encoding has destroyed."""
    if _DAMAGE.search(text):
        raise InputError(f"{text[:40]!r} was damaged by an export in a legacy encoding; {RESAVE}")
