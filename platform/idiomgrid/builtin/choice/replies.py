"""Which option a reply names. Endpoints, local models and files of predictions are all read here."""

import re
import unicodedata
from collections.abc import Sequence

from idiomgrid.builtin.choice.answers import LETTERS, Written
from idiomgrid.data.replies import without_reasoning

# I, and A at the start of a sentence, are words too, unless the next word cannot follow a pronoun or an article.
_WORD = r"(?:I|(?<![a-z] )A) +(?!(?:is|and|or|as|because|since|seems|fits)\b)[a-z]|I'"
_CAPITAL = rf"(?!{_WORD})[A-Z](?![A-Za-z0-9]|-\w)"
_LETTER = rf"(?<![A-Za-z0-9])({_CAPITAL}|[a-z](?= *(?:[.)\]}}<\"']|$)))"
_NAMED = rf"[\s(\[{{\"']*(?i:(?:option|choice|letter|picture) )?[(\[\"']*{_LETTER}"
_NOUN = r"answer|choice|option|letter|one|pick|match|fit|continuation|meaning"
_FORMS = [
    re.compile(form, re.MULTILINE)
    for form in (
        rf"(?:\\boxed\b|<answer>){_NAMED}",
        rf"(?i:\b(?:{_NOUN})\"?(?: here)?(?: is:?| would be| must be| ?[:=-])|\b(?:choose|pick|select|say|go with))"
        rf"{_NAMED}|{_LETTER}[.)]? (?i:is (?:the )?(?:correct|right|best|answer)|fits best)\b",
        # Not where the reply goes through the options one by one.
        rf"\A(?!\W*(?i:option )?A\b.(?s:.*)^\W*(?i:option )?B\b){_NAMED} *(?:[.):\]]|$|- )",
        rf"(?:^|:){_NAMED}\W*\Z",
    )
]
"""The clearest first. Of several matches the last counts, since a model may correct itself."""
_EITHER = re.compile(r"(?<![A-Za-z])[A-Z]\)?(?:,? (?:or|and|nor)|/) ?(?i:option )?\(?[A-Z](?![A-Za-z])")
_DENIED_BEFORE = re.compile(r"(?i)(?:\b(?:not|never|cannot|wrong|incorrect|other|if|than)\b|n't)[^.,;:!?\n]*:? *\(?\Z")
_DENIED_AFTER = re.compile(r"(?i)[):\s-]*(?:no\b|(?:is |does |would be )?(?:not|wrong|incorrect|too)\b|(?:is|does)n't)")


def read_option(reply: str, options: Sequence[str]) -> int | None:
    """The option's index. None where the reply names no option, or leaves the choice open."""
    answer = without_reasoning(reply) or ""
    if alone := re.fullmatch(r"[\W_]*([A-Za-z])[\W_]*", unicodedata.normalize("NFKC", answer)):
        return _index(alone[1], options)
    if (whole := Written("", answer, options).by_text) is not None:
        return whole
    # An option that is repeated after its letter may itself hold letters, or words such as "not".
    for letter, option in zip(LETTERS, options, strict=False):
        answer = re.sub(rf"\b{letter}[.):*\s-]+{re.escape(option)}(?!\w)", f"{letter}.", answer)
    text = _EITHER.sub("?", re.sub(r"[*_$`]|\\(?:text|math)[a-z]*", "", unicodedata.normalize("NFKC", answer)))

    def named(form: re.Pattern[str]) -> list[int]:
        spans = [match.span(match.lastindex or 0) for match in form.finditer(text)]
        meant = [text[a:b] for a, b in spans if not (_DENIED_BEFORE.search(text[:a]) or _DENIED_AFTER.match(text, b))]
        return [index for letter in meant if (index := _index(letter, options)) is not None]

    if found := next(filter(None, map(named, _FORMS)), None):
        return found[-1]
    if (said := Written("", re.split(r"(?i)answer is:? |: ", answer)[-1], options).by_text) is not None:
        return said
    mentioned = set(named(re.compile(rf"(?<![A-Za-z0-9]){_CAPITAL}")))
    return mentioned.pop() if len(mentioned) == 1 else None


def _index(letter: str, options: Sequence[str]) -> int | None:
    index = LETTERS.index(letter.upper())
    return index if index < len(options) else None
