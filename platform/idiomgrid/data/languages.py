"""One code for each language, however it is written."""

import re
from functools import lru_cache

import langcodes

from idiomgrid.data.text import clean
from idiomgrid.errors import InputError


@lru_cache(maxsize=1024)
def language_code(text: str) -> str:
    """`Hindi`, `हिन्दी`, `hin` and `HI` all give `hi`. A region or script is kept: `pt_br` gives `pt-BR`."""
    written = clean(text)
    if written.isascii() and langcodes.tag_is_valid(written):
        language = langcodes.Language.get(written)
    else:
        try:
            language = langcodes.find(written)
        except LookupError:
            language = langcodes.Language.make()
    # The search by name settles for a matching first word, and would read "Hindi/Urdu" as Hindi.
    if language.language is None or re.search(r"[/;,&+]| (and|or) ", written):
        raise InputError(f"{text!r} is not a language; give one name or ISO code, such as Hindi or hi")
    return language.to_tag()
