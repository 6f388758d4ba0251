"""Finds the places at which a reply refers to an option, by its letter or by its text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import regex

from idiomgrid.builtin.choice.alphabets import ALPHABETS, SPOKEN_LETTERS, letter_index


@dataclass(frozen=True)
class Mention:
    """One reference to an option, at `reply[start:end]`."""

    option: int
    start: int
    end: int
    by_letter: bool
    marked: bool = False
    """It is set off from the prose, as in `(B)`, `B.` or `B some text`; a text by quotes or bold type."""
    spelling: bool = False
    """It may be about the character and not the option, as in `the letter "B" is doubled`."""


OPTION_NOUN = r"(?i:\b(?:option|choice|picture|image)|विकल्प|ऑप्शन|বিকল্প|অপশন|ตัวเลือก(?:ที่)?|ข้อ|选项)"
VERB = r"(?:is|was|has|would|could|might|may|can|cannot|should|must|will|\w+n't|\w{2,}(?<![sui])s)\b"
"""An English verb after its subject. No article stands before a plural, so `A describes` opens with a letter."""

_SPOKEN = {name: place for names in SPOKEN_LETTERS.values() for place, name in enumerate(names)}
_AFTER_A_LETTER = rf"(?:{VERB}|(?:and|or|nor|as|because|since|but|best|also|only|here|clearly)\b)"
_ARTICLE = rf"(?<![a-z,;] +[*(]*)A +[*\"']*(?!{_AFTER_A_LETTER})[A-Za-z0-9]"
_PRONOUN = r"I(?:'| +(?!(?:is|and|or|because|fits)\b)[a-z])"
_PART_OF_A_NAME = r"(?<=\w-|\b[A-Z][. ]|\b(?i:plan|vitamin|grade|type) )[A-Z]|[A-Z](?:-\w|\.[A-Z]\.| [A-Z]\b)"
_CAPITAL = rf"(?<![\p{{Latin}}0-9'])(?!{_ARTICLE}|{_PRONOUN}|{_PART_OF_A_NAME})[A-Z](?![\p{{Latin}}0-9]|'[a-z])"
_CAPITAL_IN_QUOTES = r"(?<=(?<!\w)')[A-Z](?=')"
_SMALL = (
    r"(?<=(?<!\w)[(\[])[a-z](?=[)\]])"
    rf"|(?<=(?:^|[:>{{]|\bis|{OPTION_NOUN})[ *]*)\b[a-z](?=[ *]*(?:[)\]}}<,]|\.(?!\w)|$))"
    r"|(?<=: *\")[a-z](?=\")"
    r"|(?<=\b[Oo]ption )[a-z]\b"
)
_INDIC = rf"(?<![\p{{L}}\p{{M}}])[{ALPHABETS['Devanagari']}{ALPHABETS['Bengali']}](?![\p{{L}}\p{{M}}])"
# Thai has no spaces between words, so a letter may touch "item", "answer", "is" or a polite ending.
_THAI_END = r"(?=\P{Thai}|$|ครับ|ค่ะ|คะ|นะ|เพราะ)"
_THAI = rf"(?<=^|\P{{Thai}}|ข้อ|ตอบ|คือ|เลือก)(?<!\b\p{{Thai}}\.)[{ALPHABETS['Thai']}]{_THAI_END}(?!\.\p{{Thai}}\.)"
# The names of letters are also words, such as ดี (good), so they count only where a letter is expected.
_NAMES = "|".join(sorted(_SPOKEN, key=len, reverse=True))
_SPOKEN_NAME = (
    rf"(?<={OPTION_NOUN}[ *(]*)(?:{_NAMES})(?:(?![\p{{L}}\p{{M}}])|(?=ครับ|ค่ะ))"
    rf"|(?<=(?:^|[:(]|उत्तर|जवाब|উত্তর|হলো|হল|ตอบ|คือ)[ *]*)(?:{_NAMES})(?=[ *]*(?:[.),]|$|है|ครับ|ค่ะ))"
)
_LETTER = regex.compile(
    "|".join([_CAPITAL, _CAPITAL_IN_QUOTES, _SMALL, _INDIC, _THAI, _SPOKEN_NAME]), flags=regex.MULTILINE
)
# A pattern with (?r) is matched backwards, from the end of the text before a letter.
_BEFORE_A_LETTER = regex.compile(rf"(?r)(?:{OPTION_NOUN}[ *\"']*)?[(\[]?\**\Z")
_AFTER_A_LABEL = regex.compile(r"\**[)\]]")
_ABOUT_SPELLING = regex.compile(r"(?ri)(?:[\"']|\b(?:letters?|an?|big|large|small|capital) \**)\Z")
_BETWEEN_LETTER_AND_TEXT = regex.compile(r"[ *\"'(]*[.:,–—-]?[ *\"'(]*")
_REST_OF_BOLD = regex.compile(r"[.:]? [^*\n]+(?=\*\*)")
_WORD_CHARACTER = regex.compile(r"[\p{L}\p{M}\p{N}]")
_SPACED_CHARACTER = regex.compile(
    r"(?V1)[[\p{L}\p{M}\p{N}]--[\p{Thai}\p{Lao}\p{Khmer}\p{Han}\p{Hiragana}\p{Katakana}]]"
)
_SENTENCE_MARKS = '.!?;:,"\n'


def find_mentions(reply: str, options: Sequence[str]) -> list[Mention]:
    """Every reference to an option, in the reply's order. A letter and the text beside it are one reference."""
    candidates = [*_letters(reply, options), *_texts(reply, options)]
    # The longest wins, so neither "come down" nor a letter is found inside the option "come down to plan B".
    candidates.sort(key=lambda mention: (mention.start, -mention.end, _is_spoken(reply, mention)))
    mentions: list[Mention] = []
    for mention in candidates:
        if mentions and mention.start < mentions[-1].end:
            continue
        if mentions and _belong_together(reply, mentions[-1], mention):
            first = mentions.pop()
            option = first.option if first.by_letter else mention.option
            mention = Mention(option, first.start, mention.end, by_letter=True, marked=True)
        mentions.append(mention)
    return mentions


def _is_spoken(reply: str, mention: Mention) -> bool:
    return mention.by_letter and reply[mention.start : mention.end] in _SPOKEN


def _belong_together(reply: str, first: Mention, second: Mention) -> bool:
    if first.by_letter == second.by_letter:
        return False
    between = reply[first.end : second.start]
    if first.option == second.option:
        return bool(_BETWEEN_LETTER_AND_TEXT.fullmatch(between))
    # A model that puts another option's text after its letter has still chosen the letter.
    return first.by_letter and first.marked and not between.strip(" *\"'.")


def _letters(reply: str, options: Sequence[str]) -> Iterator[Mention]:
    for found in _LETTER.finditer(reply):
        option = _SPOKEN.get(found[0], letter_index(found[0]))
        if option is None or option >= len(options):
            continue
        opening = _BEFORE_A_LETTER.match(reply, endpos=found.start())
        bracket = _AFTER_A_LABEL.match(reply, found.end())
        start = opening.start() if opening else found.start()
        end = bracket.end() if bracket else found.end()
        marked = bool(bracket) or reply.startswith((". ", ": "), end)
        if marked and _opens_bold_type(reply, start):
            # All of `**(B) some words**` names the option, even if the words are not quite its text.
            rest = _REST_OF_BOLD.match(reply, end)
            end = end + len(rest[0].rstrip(":. ")) if rest else end
        spelling = not bracket and bool(_ABOUT_SPELLING.match(reply, endpos=start))
        yield Mention(option, start, end, by_letter=True, marked=marked, spelling=spelling)


def _opens_bold_type(reply: str, position: int) -> bool:
    line = reply[reply.rfind("\n", 0, position) + 1 : position + 2]
    return line.count("**") % 2 == 1


def _texts(reply: str, options: Sequence[str]) -> Iterator[Mention]:
    """The options' texts, whatever their case, spacing and punctuation."""
    positions = [found.start() for found in _WORD_CHARACTER.finditer(reply)]
    squeezed = _squeezed(reply)
    keys = [_squeezed(option) for option in options]
    for key in filter(None, dict.fromkeys(keys)):
        alike = [option for option, own in enumerate(keys) if own == key]
        at = squeezed.find(key)
        while at >= 0:
            start, end = positions[at], positions[at + len(key) - 1] + 1
            option = _spelt_so(reply[start:end], alike, options)
            if option is not None and _is_whole(reply, start, end):
                mention = Mention(option, start, end, by_letter=False)
                yield replace(mention, marked=reply.endswith(("*", '"', "'"), 0, start))
            at = squeezed.find(key, at + 1)


def _squeezed(text: str) -> str:
    """The letters and digits alone, in lower case, one for each of the text's own."""
    return "".join(character.lower()[0] for character in _WORD_CHARACTER.findall(text))


def _spelt_so(written: str, alike: Sequence[int], options: Sequence[str]) -> int | None:
    """Which of the options with the same letters is written here. Spelling decides between "build up" and "buildup"."""
    if len({options[option] for option in alike}) > 1 or not any(map(str.isalpha, written)):
        alike = [option for option in alike if options[option].strip(_SENTENCE_MARKS) == written]
    for option in alike:
        if all(mark in options[option] for mark in _SENTENCE_MARKS if mark in written):
            return option
    return None


def _is_whole(reply: str, start: int, end: int) -> bool:
    """Whether the span cuts no word in two."""
    cuts = (position for position in (start, end) if 0 < position < len(reply))
    return not any(_SPACED_CHARACTER.match(reply[cut - 1]) and _SPACED_CHARACTER.match(reply[cut]) for cut in cuts)
