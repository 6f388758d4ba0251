"""Takes the idiom itself out of an answer."""

import re
from collections.abc import Sequence

from idiomgrid.text import canonical


def without_idiom(text: str, idiom: str, meanings: Sequence[str], instead: str = "") -> str:
    """Encoders know many idioms, so quoting one would borrow their understanding. Only where a gold does so, it stays.

    Args:
        instead: The words that take the idiom's place.
    """
    words = re.findall(r"[^\s,;.!?।-]+", canonical(idiom))
    if not words or words[0].lower() not in text.lower():
        return text
    phrase = r"[\s,;.!?।-]*".join(map(re.escape, words))
    quoted = re.compile(rf"""["“‘'*]*(?<![a-z0-9]){phrase}s?(?![a-z0-9])(?:[,.]?["”’'*]+)?""", re.IGNORECASE)
    if any(quoted.search(canonical(meaning)) for meaning in meanings):
        return text
    rest = " ".join(quoted.sub(f" {instead} ", text).split())
    return rest if any(map(str.isalnum, rest)) else ""
