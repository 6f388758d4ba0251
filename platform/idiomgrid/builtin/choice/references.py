"""Options that refer to other options, such as "Both A and B" and "All of the above".

Their meaning depends on where the options stand, so a question that has one cannot be shown in every order. Taking an
ordinary option for one of these only costs its question some rotations, so the tests here lean that way.
"""

import unicodedata
from functools import lru_cache

import regex

from idiomgrid.builtin.choice.alphabets import letter_index, with_ascii_digits

_WORD = regex.compile(r"[\p{L}\p{M}\p{N}'’-]+")
_THAI_JOINERS = regex.compile("(ข้อ|และ|หรือ|ทั้ง|ถูก|ผิด)")
"""Thai writes no space between these words and an option's letter."""

_JOINING_TEXT = """
    both and or nor neither either not but only except same as than
    option options answer answers choice choices is are correct right true wrong false
    और एवं तथा व या दोनों केवल सिर्फ सिर्फ़ न ही तो नहीं विकल्प सही है हैं
    ও এবং আর বা অথবা উভয় উভয়ই দুটোই দুটিই শুধু কেবল নয় সঠিক
    ข้อ และ หรือ ทั้ง ถูก ผิด
"""
_JOINING_WORDS = set(unicodedata.normalize("NFC", _JOINING_TEXT).split())
"""Words that join options' letters and numbers, and say nothing else."""

_ALL_OTHERS = regex.compile(
    r"""
      \b(?:all|none|both|neither|any|either|each|some|one|two|three)\b .{0,30}
        \b(?:above|foregoing|preceding|aforementioned|options|choices|answers)\b
    | ^\W*(?:all|none|both|neither)(?:\ of\ (?:these|those|them))?(?:\ (?:is|are)\ (?:correct|right|true))?\W*$
    | उपरोक्त | उपर्युक्त | इनमें\ से | ^(?:ये\ |यह\ )?(?:सभी|दोनों|कोई\ (?:भी\ )?नहीं)(?:\ सही)?(?:\ हैं?)?\W*$
    | [উও]পরের\ (?:সব|কোন|দু|উভ) | উপরোক্ত | ^(?:সব(?:গুল|ক|ই)|কোন\w*\ ?[ইও]\ ন)[\w ]{0,12}\W*$
    | ^উভ\w{1,3}(?:\ সঠিক)?\W*$
    | ทุกข้อ | ไม่มีข้อ | ข้างต้น | ถูกทั้ง | ผิดทั้ง
    """,
    regex.IGNORECASE | regex.VERBOSE,
)
_BY_PLACE = regex.compile(
    r"""
      \b(?:first|second|third|fourth|last|previous|next|following)\ (?:\w+\ )?(?:option|choice|answer)s?\b
    | ^\W*(?:(?:both|only)\ )?(?:the\ )?(?:first|last)\ (?:two|three)\W*$
    | \b(?:of\ the|same\ as|options?|choices?|answers?)\ (?:below|following)\b
    | \b(?:same\ as|see)\ (?:the\ )?above\b
    """,
    regex.IGNORECASE | regex.VERBOSE,
)


@lru_cache(maxsize=2**16)
def movable_options(options: tuple[str, ...]) -> int:
    """How many of the first options may change places while every option keeps its meaning.

    That is all of them in an ordinary question, those before a closing "All of the above", and none where an option
    singles others out by their letters, numbers or places.
    """
    if any(_singles_out(option, len(options)) for option in options):
        return 0
    sums_up = [bool(_ALL_OTHERS.search(option)) for option in options]
    return sums_up.index(True) if any(sums_up) else len(options)


def _singles_out(option: str, option_count: int) -> bool:
    if _BY_PLACE.search(option):
        return True
    words = _WORD.findall(_THAI_JOINERS.sub(r" \1 ", with_ascii_digits(unicodedata.normalize("NFC", option))))
    letters = {word.upper() for word in words if _is_letter(word, option_count)}
    numbers = {word for word in words if word in map(str, range(1, option_count + 1))}
    # Two letters are a reference in any language, whatever joins them.
    if len(letters) > 1:
        return True
    other_words = [word for word in words if word.upper() not in letters | numbers]
    only_joins = all(word.lower() in _JOINING_WORDS for word in other_words)
    return bool(letters or numbers) and len(words) > 1 and only_joins


def _is_letter(word: str, option_count: int) -> bool:
    place = letter_index(word)
    return place is not None and place < option_count
