"""Finds the entailment label in a model's answer."""

import re

_LABEL = r"(?:(?P<entailment>entail(?:ment|s|ed))|(?P<contradiction>contradict(?:ion|s|ed)))(?![^\W_])"
_FLAGS = re.IGNORECASE | re.VERBOSE

OPENING = re.compile(
    rf"""[\W_]* (?:(?:label|answer)[\W_]+)? {_LABEL}
    (?![\W_]*(?:(?:or|and)\W+(?:entail|contradict))|\s*/\s*(?:entail|contradict))
    [\s.,:;!*_\-–—]* (?:explanation[*_]*:[\s*_]*)?""",
    _FLAGS,
)
# A whole sentence, ending its line, that says the label and nothing else. "It is not a contradiction" is none.
_STATED = re.compile(
    rf"""(?:^|(?<=[.!?\t])(?!["”'’])|(?<=[.!?]["”'’])|(?=\b(?:label|answer)[*_]*:)) [ \t*_\#>\-(\["“]{{0,12}}
    (?:(?:so|thus|hence|therefore),?[ ])?
    (?:(?:(?:the|my)[ ])?(?:(?:final|correct)[ ])?(?:label|answer|relation|verdict|prediction)(?:[ ]is)?
       |(?:this|it)[ ]is(?:[ ]an?)?)?
    [ \t:=*_"“'\n]{{0,12}} {_LABEL} [ \t.!*_)\]"”']*$""",
    _FLAGS | re.MULTILINE,
)
_RUNS_ON = re.compile(r"[ ]+[^\W_]")
_HEADING = re.compile(r"^[\s*_]*explanation[*_]*:[\s*_]*", re.IGNORECASE)


def read_answer(text: str) -> tuple[str | None, str]:
    """The label, and the explanation around it. Without a clear label, all of the text is explanation.

    The label may open the answer, end it, or have a line of its own. Later ones that disagree make it unclear.
    """
    opening, stated = OPENING.match(text), list(_STATED.finditer(text))
    # In "Entailment would need more. Label: contradiction", the first word is only a sentence's subject.
    if opening and not (stated and _RUNS_ON.match(text, opening.end(opening.lastgroup or 0))):
        return opening.lastgroup, text[opening.end() :]
    if len({match.lastgroup for match in stated}) != 1:
        return None, text
    lines = (line.strip() for line in _STATED.sub("", text).splitlines())
    return stated[0].lastgroup, _HEADING.sub("", "\n".join(filter(None, lines)))
