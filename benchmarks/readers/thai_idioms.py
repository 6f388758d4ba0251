"""Questions made from Wiktionary's Thai idioms.

Four idioms whose meanings have one form and about one length make a block, and their meanings are each other's decoys.
Every option is thus right once in four, and no rule that ignores the idiom can beat chance.
"""

import hashlib
import html
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from idiomgrid.text import clean, read_text

OPTIONS = 4
# A sense that points to another entry, or quotes Thai, says nothing or gives the answer away.
UNUSABLE = re.compile(
    r"[ก-๛]|^(abstract noun|alternat\w+ \w+|synonym|clipping|short|used other than) (of|for|fig)", re.I
)
FORMS = {"noun": "noun", "name": "noun", "adj": "modifier", "adv": "modifier"}
COMMON = re.compile(
    "about|also|and|another|anything|are|being|but|especially|etc|for|from|has|have|her|him|his|into|its|like|more|not|"
    "one|oneself|other|out|person|someone|something|such|than|that|the|their|them|they|thing|very|what|when|which|who|"
    "with|without|you|your"
)


class Entry(NamedTuple):
    form: str
    length: int
    idiom: str
    meaning: str
    stems: frozenset[str]
    """Of the words in all its senses. Entries that share one may mean the same, and never meet."""
    where: str


def _senses(article: str) -> Iterator[tuple[str, bool, str]]:
    """Each sense's part of speech, whether it is idiomatic, and its text."""
    for part, senses in re.findall("<i>([^<]*)</i><br><ol>(.*?)</ol>", article):
        for sense in re.findall("<li>(.*?)</li>", senses):
            text = clean(html.unescape(re.sub("<[^>]*>", "", sense)))
            found = re.match(r"(\((?:[^()]|\([^()]*\))*\) )+", text)
            labels = found[0] if found else ""
            yield part, bool(re.search("idiom|proverb", part + labels)), text.removeprefix(labels).rstrip(". ")


def _entries(file: Path) -> Iterator[Entry]:
    for number, line in enumerate(read_text(file).split("\n"), 1):
        spellings, _, article = line.partition("\t")
        senses = list(_senses(article)) if "idiom" in article or "proverb" in article else []
        usable = [(part, text) for part, idiomatic, text in senses if idiomatic and text and not UNUSABLE.search(text)]
        if usable:
            part, text = usable[0]
            meaning = text[0].lower() + text[1:] if not text.startswith("I ") else text
            words = re.findall("[a-z]{3,}", " ".join(text for _, _, text in senses).lower())
            form = "verb" if meaning.startswith("to ") else FORMS.get(part, "saying")
            stems = frozenset(word[:5] for word in words if not COMMON.fullmatch(word))
            idiom = spellings.partition("|")[0]
            yield Entry(form, len(meaning), idiom, meaning, stems, f"{file}, row {number}")


def read(files: Mapping[str, Path]) -> Iterator[dict[str, Any]]:
    [file] = files.values()
    waiting = sorted({entry.idiom: entry for entry in _entries(file)}.values())
    while waiting:
        block = [waiting.pop(0)]
        for entry in waiting:
            alike = entry.form == block[0].form and entry.length <= 1.5 * block[0].length + 5
            if alike and len(block) < OPTIONS and all(entry.stems.isdisjoint(other.stems) for other in block):
                block.append(entry)
        if len(block) == OPTIONS:
            waiting = [entry for entry in waiting if entry not in block]
            block.sort(key=lambda entry: hashlib.sha256(entry.idiom.encode()).digest())
            for number, entry in enumerate(block, 1):
                yield {
                    "where": entry.where,
                    "language": "th",
                    "split": "test",
                    "context": entry.idiom,
                    "options": [other.meaning for other in block],
                    "answer": f"option{number}",
                    "meaning": entry.meaning,
                    "form": entry.form,
                }
