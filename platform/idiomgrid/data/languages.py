"""One code for each language, however it is written."""

import re
from functools import cache, lru_cache
from typing import Any

import langcodes
from language_data import names
from language_data.util import data_filename

from idiomgrid.data.text import clean, keyword
from idiomgrid.errors import InputError


@cache
def _names(written_in: str) -> Any:
    # `langcodes.find` searches the same lists but settles for a prefix, so it reads "Malayalm" as Malay.
    return names.load_trie(data_filename(f"trie/{written_in}/name_to_language.marisa"))


@lru_cache(maxsize=1024)
def language_code(text: str, setting: str = "") -> str:
    """`Hindi`, `हिन्दी`, `hin` and `HI` all give `hi`. A region or script is kept: `pt_br` gives `pt-BR`."""
    written = keyword(clean(text))
    if written.isascii() and langcodes.tag_is_valid(written) and langcodes.get(written).language:
        return langcodes.get(written).to_tag()
    for name in map(names.normalize_name, (written, re.sub(r" \(.*\)$", "", written))):
        # English names, then names in any language.
        for known in (_names("en"), _names("und")):
            if name in known:
                return langcodes.get(names.get_trie_value(known, name)).to_tag()
    where = f"{setting}: " if setting else ""
    raise InputError(f"{where}{text!r} is not a language; give one name or ISO code, such as Hindi or hi")
