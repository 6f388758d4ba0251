"""Bagdhara's Bengali idioms, as far as they have an English meaning and an English literal translation.

The corpus gives the translation in brackets after the Bengali one. Its first author's selection has it as `lit_en`.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from idiomgrid import InputError, read_table

KEPT_COLUMNS = ["frequency", "sentiment", "scape"]


def _english_in_brackets(text: str) -> str:
    bracketed = re.findall(r"\(([^()]*)\)", text)
    english = [part for part in bracketed if re.search("[A-Za-z]{2}", part) and not re.search("[অ-হ]", part)]
    return "; ".join(part.strip() for part in english)


def read(files: Mapping[str, Path]) -> Iterator[dict[str, Any]]:
    seen = set()
    for file in files.values():
        optional = ["literal_meaning", "lit_en", *KEPT_COLUMNS]
        for row in read_table(file, required=["idiom", "figurative_meaning_en"], optional=optional):
            if not {"literal_meaning", "lit_en"} & row.positions.keys():
                raise InputError(f"{file}: has neither the column 'literal_meaning' nor 'lit_en'")
            idiom, meaning = row.cells["idiom"], row.cells["figurative_meaning_en"]
            literal = row.cells["lit_en"] or _english_in_brackets(row.cells["literal_meaning"])
            if idiom and meaning and literal and idiom not in seen:
                seen.add(idiom)
                kept = {name: row.cells[name] for name in KEPT_COLUMNS if name in row.positions}
                yield {
                    "where": row.where,
                    "language": "bn",
                    "idiom": idiom,
                    "meaning": meaning,
                    "literal": literal,
                } | kept
