"""Cuts English prose into the passages that could be an answer, without saying which answers what."""

import re
from typing import NamedTuple

_SENTENCE = re.compile(
    r"""\S.*?(?:
        (?<!\blit)(?<!\be\.g)(?<!\bi\.e)[.!?]["”’']?(?=\s)
        | (?=\s\(lit(?:\.|eral))
        | [,;](?=\s(?:and|but|which|while|so)?\s?(?:it\b|figuratively|meaning\b|means|refers))
        | $
    )""",
    re.VERBOSE | re.MULTILINE,
)
_LABEL = re.compile(r"\W*(?:\d\W+)?(?:(?:\w+[ -]){0,3}\w+\**:|lit\.|literally\b,?(?! \w+s\b))[*\s]*", re.IGNORECASE)
_LEAD_IN = re.compile(
    r"""(?:\S+\s){0,9}?
    (?:means|to\ mean|says|reads|describes|signifies|refers\ to|translate[sd](?:\ literally)?\ (?:to|as)
      |(?:translation|meaning|sense)\ is|^meaning)
    (?:\ that|\ literally)?[,:]?\s+""",
    re.VERBOSE | re.IGNORECASE,
)
_QUOTED = re.compile(r"""["“‘'](.+?)["”’'](?!\w)""")


class Clause(NamedTuple):
    start: int
    end: int


def clauses(text: str) -> list[Clause]:
    """Sentences less their labels ("Sense:") and lead-ins ("It refers to"). A label covers the rest of its line."""
    sentences: list[Clause] = []
    passages: list[Clause] = []
    under_label = False
    for sentence in _SENTENCE.finditer(text):
        label = _LABEL.match(sentence[0])
        opening = label or _LEAD_IN.match(sentence[0])
        start, end = sentence.start() + (opening.end() if opening else 0), sentence.end()
        if not re.search(r"\w", text[start:end]):
            under_label = False
            continue
        quoted = _QUOTED.match(text, start, end) if opening else None
        sentences.append(Clause(*quoted.span(1)) if quoted else Clause(start, end))
        if under_label and not opening and "\n" not in text[passages[-1].end : start]:
            passages[-1] = Clause(passages[-1].start, end)
        else:
            passages.append(sentences[-1])
            under_label = bool(label) and not quoted
    return passages if len(passages) > 1 else sentences
