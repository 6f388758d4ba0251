"""Cuts an answer into statements, and tells from their English framing what each is offered as.

Only the frame is read here, such as "Literally:" or "It does not mean". Whether a statement is right is for the models
to say. An answer with no English frame is cut into its sentences, and all of them count as offered meanings.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal

Role = Literal["meaning", "remark", "literal", "denied"]
"""A remark talks about the idiom or to the reader, as a greeting or an example does."""


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE | re.VERBOSE)


_MARKUP = re.compile(r"[*_`#]+")
_HEADING = re.compile(
    r"^\s*(?:#+\s+(.+?)|\*\*((?:\w+ ){0,2}(?i:meaning|translation|origin|usage|example))\*\*):?\s*$", re.MULTILINE
)
_BULLET = re.compile(r"\s*(?:[-•–]|\d+[.)])\s+")
_VERB_OF_MEANING = r"(?:means?|meaning|refers\ to|describes|signifies|denotes)\b"
_BOUNDARY = _pattern(
    rf"""(?<!\blit\.)(?<!\be\.g\.)(?<!\bi\.e\.)(?<=[.!?।])\s+ | (?<=[.!?]["”’')])\s+ | (?<=[。！？])
    | \s+(?=\(lit(?:\.|eral)) | \s[-–—]\s(?=figuratively|meaning|i\.e\.)
    | (?:[,;]\s|\s(?=and\ |but\ ))(?=(?:(?:and|but|which|while|so|though)\ )?(?:rather,?\ |instead,?\ )?
        (?:(?:it|its|this|the\ idiom)\ )?(?:(?:is\ used\ to|\w+ly|figurative),?\ )?
        (?:it\ |is\ used\ |{_VERB_OF_MEANING}))
    | ,\s(?=but\ (?:\w+,?\ ){{1,5}}{_VERB_OF_MEANING})
    """
)
_LABEL = re.compile(r"([^:：]{1,120}?)(?::(?:\s+|$)|：)")
_DASH = re.compile(r"\s[-–—=]\s")
_LEAD_IN = _pattern(
    rf"""(?:\S+\s){{0,14}}?
    (?: (?P<firm> used\ to\ mean | meaning\b[^,.]{{0,60}}?\ is | {_VERB_OF_MEANING}
                | (?:it|this)\ (?:could|may|might)\ (?:also\ )?be(?!\ used))
      | translat\w+\ (?:\w+ly\ )?(?:to|as|is) | says | conveys | suggests | implies | expresses | indicates
      | used\ (?:\w+ly\ )?(?:when|for|of|to\ (?:describe|express|say|refer\ to|indicate|convey)) )
    (?:\ that | \ \w+ly(?=\ ["“‘']|\ to\ ))?,?\s+"""
)
_ABOUT_THE_IDIOM = _pattern(
    r"""\b(?:idiom|idiomatic\w*|phrase|expression|saying(?=\ (?:is|means|that\ means)|\W*$)|proverb|metaphor\w*
        |literal\w*|figurative\w*|translat\w+|word.for.word|meaning\ (?:of|is)|the\ (?:picture|image)|for\ example)\b
    | \b(?:it|this)\ (?:\w+\ ){0,3}?(?:means?|refers|describes)\b
    | ^\W*(?:(?:and|but|which|so|while)\ )?(?:it|its|this|that|here|means|meaning|refers|is\ used)\b"""
)
_TO_THE_READER = _pattern(r"\b(?:I|me|my|you)\b | [?!]\W*$ | ^\W*(?:sure|certainly|of\ course|okay|yes)\W*$")
_LITERAL = _pattern(r"\b(?:literal(?:ly)?\b|lit\.|word.(?:for|by).word)")
_NOT_ONLY_LITERAL = _pattern(r"\band\ (?:\w+\ ){0,2}meaning\b | \b(?:not|non)[ -]literal")
_OTHER_LABEL = _pattern(
    r"\b(?:examples?|usage|origins?|etymology|notes?|context|tones?|pronunciation|translat\w+|equivalents?|breakdown)\b"
    r"| ^\W*(?:idiom|phrase|language)\W*$"
)
_NEGATION = _pattern(r"\b(?:not|never|no|nothing|opposite|contrary|wrong\w*|mistaken\w*|anything\ but)\b | n['’]t\b")
_NEGATED = _pattern(rf"\W*(?:(?:it|this|that|the)\ (?:\w+\ ){{0,2}}\w*)?(?:{_NEGATION.pattern})")
_RETRACTION = _pattern(
    r"""\b(?:that|this|which|it)(?:\ is|['’]s|\ was)
    (?:\ (?:wrong|false|incorrect|untrue) | (?:\ not|n['’]t)\ (?:true|so|right|correct|what\ it\ means|\w+\ meaning))
    \W*$"""
)
_QUOTED = re.compile(r"""["“‘'](.+?)["”’'](?!\w)(?=\W*$|\sin\sEnglish)""")
_ALTERNATIVE = _pattern(
    r"""[;；/|、] | ,?\ and\ (?=(?:to|an?|some\w+)\ )
    | (?:,|,?\ or)\ (?=[^\s,]+\ (?!or\ |and\ )[^\s,]+\ [^\s,] | (?:to|an?)\ )
      (?!(?:\w+ly|often|even|but|and|so|yet|not|such|like|as|if|when|where|while|who\w*|which|that|because|since|though
           |although|in|on|at|by|for|from|with|without|despite|i\.e|e\.g|(?!be|some)\w+ing)\b)"""
)
"""What parts one meaning from the next. A comma does not, if a qualification or only a word or two follow it."""
_SHORT_ITEM = 3
"""In words. Several such items between commas are a list, and not one statement with its qualifications."""


@dataclass(frozen=True)
class Statement:
    text: str
    """Without its label or lead-in."""
    role: Role
    written: str
    """With them."""
    announced: bool = False
    """A label or a lead-in calls it the meaning."""
    is_led_in: bool = False
    """Its own sentence says that the idiom is used for it, suggests it or the like."""
    line: int = 0


def statements(answer: str) -> list[Statement]:
    """In the answer's order. Once a meaning is announced, a bare sentence on another line is only a remark."""
    found: list[Statement] = []
    heading = ""
    plain = _MARKUP.sub("", _HEADING.sub(r"\1\2:", answer))
    for number, line in enumerate(plain.splitlines()):
        bullet = _BULLET.match(line)
        line = line[bullet.end() :] if bullet else line
        # A label at the end of a line covers the next line, or all the items of the list that follows.
        label = heading if bullet or not found or found[-1].written.endswith(":") else ""
        for sentence in filter(None, map(str.strip, _BOUNDARY.split(line))):
            statement = _read(sentence, label)
            found.append(replace(statement, line=number))
            if sentence.endswith(":"):
                heading = sentence
            elif not bullet:
                heading = ""
            # "Literally: Who? Me." is one translation, but "Literally: an owl. One who is up late." is not.
            label = label if statement.role != "literal" else ""
    return _with_context(found)


def _with_context(found: list[Statement]) -> list[Statement]:
    announcing = {one.line for one in found if one.announced and one.role == "meaning" and one.text}
    result: list[Statement] = []
    for one in found:
        if _RETRACTION.search(one.written):
            if result and not one.announced:
                result[-1] = replace(result[-1], role="denied")
            one = replace(one, role="denied")
        elif one.role == "meaning" and announcing and one.line not in announcing:
            one = replace(one, role="remark")
        if any(map(str.isalnum, one.text)):
            result.append(one)
    return result


def _read(sentence: str, heading: str) -> Statement:
    """One sentence, under the heading that covers it, if any."""
    label = _LABEL.match(sentence)
    if label and has_negation(label[1]) and not _ABOUT_THE_IDIOM.search(label[1]):
        # "Better late than never: mend it now" has no label.
        label = None
    frame = label[1] if label else heading
    text = sentence[label.end() :] if label else sentence
    announced = bool(frame) and not _OTHER_LABEL.search(frame)
    announced = announced or bool(_NOT_ONLY_LITERAL.search(frame))

    lead_in = _LEAD_IN.match(text)
    # "Someone who means no harm" has no lead-in, since the words before the verb are not about the idiom.
    is_led_in = bool(lead_in and _ABOUT_THE_IDIOM.search(lead_in[0]))
    if lead_in and is_led_in:
        frame, text = f"{frame} {lead_in[0]}", text[lead_in.end() :]
        announced = bool(lead_in["firm"]) or announced
    quoted = _QUOTED.match(text)
    if frame and quoted and not _RETRACTION.search(text):
        text = quoted[1]

    role: Role = "meaning"
    if _LITERAL.search(frame or text) and not _NOT_ONLY_LITERAL.search(frame or text):
        role = "literal"
    elif has_negation(_NOT_ONLY_LITERAL.sub("", frame)):
        role = "denied"
    elif not announced and (frame or _ABOUT_THE_IDIOM.search(text) or _TO_THE_READER.search(text)):
        role = "remark"
    return Statement(text.strip(), role, sentence, announced, is_led_in)


def has_negation(text: str) -> bool:
    return bool(_NEGATION.search(text))


def opens_with_negation(text: str) -> bool:
    """As "Not ..." and "It has nothing to do with ..." do, whose negation covers all the rest."""
    return bool(_NEGATED.match(text))


def sides_of_a_dash(text: str) -> list[str]:
    """A dictionary puts a dash between a translation and its meaning. Empty for a text without one."""
    sides = _DASH.split(text)
    return sides if len(sides) > 1 else []


def alternatives(text: str) -> list[str]:
    """The meanings that one statement lists, as in "to flee; to hide, or to sleep". Mostly it has one."""
    items = text.split(",")
    is_series = sum(len(item.split()) <= _SHORT_ITEM for item in items) > _SHORT_ITEM
    parts = items if is_series else _ALTERNATIVE.split(text)
    return [part.strip() for part in parts if any(map(str.isalnum, part))]
