"""Which option a reply chose. Endpoints, local models and files of predictions are all read here.

Real replies name several options: a chat model gives its pick and then explains why the others do not fit, and a
reasoning one goes through them all before it concludes. So a reply is read in three steps. `reply_mentions` finds
each reference to an option, `reply_stances` judges what is said of it, and this module weighs those stances.
"""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import regex

from idiomgrid.builtin.choice.alphabets import letter_index
from idiomgrid.builtin.choice.reply_mentions import Mention, find_mentions
from idiomgrid.builtin.choice.reply_stances import Stance, judge
from idiomgrid.text import canonical, without_reasoning

_ONE_CHARACTER = regex.compile(r"[\W_]*(\p{L})[\W_]*")
_MARKUP = regex.compile(r"[$`]|\\(?:text|math)[a-z]*|\\(?=[()\[\]])|</?(?:b|strong|em|i)>|(?<!\w)_+|(?<!_)_++(?!\w)")
_PUNCTUATION = str.maketrans({"“": '"', "”": '"', "।": ".", "。": ".", "、": ",", "\r": ""})
_VISARGA_AS_COLON = regex.compile(r"(?<=উত্তর|उत्तर)[ঃः]")
_LONG_RUN_OF_MARKS = regex.compile(r"(\W{12})\W+(\W{12})")
_NEW_QUESTION = regex.compile(r"(?m)^\W*(?:Question|Q)\b[ \d]*:|^A\. (?<first>.*)\nB\. ")
_NOT_RULED_OUT = (Stance.STATED, Stance.TENTATIVE, Stance.DISCUSSED, Stance.LISTED)


class _Judged(NamedTuple):
    mention: Mention
    stance: Stance


def read_option(reply: str, options: Sequence[str]) -> int | None:
    """Reads a model's choice out of its reply.

    Args:
        reply: All that the model wrote, with or without a block of reasoning.
        options: The options' texts, in the order in which they were lettered.

    Returns:
        The index of the chosen option, or None if the reply names none or leaves the choice open.
    """
    answer = without_reasoning(reply) or ""
    alone = _ONE_CHARACTER.fullmatch(answer)
    index = letter_index(alone[1]) if alone else None
    if index is not None and index < len(options):
        return index
    if answer in options:
        return options.index(answer)
    text, plain_options = _plain(answer), [_plain(option) for option in options]
    for question in _NEW_QUESTION.finditer(text):
        # A base model answers, and then makes up the next question and answers that too.
        if question["first"] != plain_options[0]:
            pick = _pick(text[: question.start()], plain_options, only_if_plain=True)
            if pick is not None:
                return pick
            break
    return _pick(text, plain_options)


def _plain(text: str) -> str:
    """One spelling of each character and mark, without LaTeX. Bold type stays, since it shows where a pick ends."""
    # NFKC would take the Thai vowel sara am apart, and `canonical` has already made full-width letters plain.
    text = unicodedata.normalize("NFC", canonical(text)).translate(_PUNCTUATION)
    text = _VISARGA_AS_COLON.sub(":", _MARKUP.sub("", text))
    # A model that has lost its way may write thousands, and the patterns would try each of them again and again.
    return _LONG_RUN_OF_MARKS.sub(lambda run: run[1] + "\n" * ("\n" in run[0]) + run[2], text)


def _pick(text: str, options: Sequence[str], *, only_if_plain: bool = False) -> int | None:
    """Weighs the evidence, the clearest first. A letter counts before a text, which explanations repeat freely."""
    mentions = find_mentions(text, options)
    letters = _judged(text, [mention for mention in mentions if mention.by_letter])
    texts = [one for one in _judged(text, mentions) if not one.mention.by_letter]
    plain = [_last(letters, Stance.ANSWER), _opening(letters)]
    inferred = [
        _last(texts, Stance.ANSWER),
        _last(letters, Stance.PRAISED),
        _last(letters, Stance.STATED),
        _only(letters, Stance.TENTATIVE),
        _opening([one for one in texts if one.mention.marked]),
        _last(texts, Stance.PRAISED),
        _only(letters, Stance.DISCUSSED, Stance.TENTATIVE),
        _only(letters, Stance.LISTED, Stance.DISCUSSED, Stance.TENTATIVE),
        _only(texts, Stance.STATED),
        _only([one for one in texts if _is_distinctive(one.mention, options)], *_NOT_RULED_OUT),
        _only(letters, Stance.TENTATIVE, Stance.DISCUSSED, Stance.ASIDE),
    ]
    evidence = plain if only_if_plain else plain + inferred
    return next((option for option in evidence if option is not None), None)


def _judged(text: str, mentions: Sequence[Mention]) -> list[_Judged]:
    return list(map(_Judged, mentions, judge(text, mentions)))


def _is_distinctive(mention: Mention, options: Sequence[str]) -> bool:
    """An option of one word, such as "no", also turns up in a reply by chance."""
    return mention.marked or " " in options[mention.option]


def _last(judged: Sequence[_Judged], stance: Stance) -> int | None:
    """The last counts, since a model may correct itself."""
    return next((one.mention.option for one in reversed(judged) if one.stance is stance), None)


def _opening(judged: Sequence[_Judged]) -> int | None:
    """The option that a reply puts forward before it discusses any. What follows is then its explanation."""
    for mention, stance in judged:
        if stance not in (Stance.ASIDE, Stance.REJECTED):
            return mention.option if stance in (Stance.STATED, Stance.PRAISED) else None
    return None


def _only(judged: Sequence[_Judged], *stances: Stance) -> int | None:
    """The option that has one of these stances, if no other has."""
    found = {one.mention.option for one in judged if one.stance in stances}
    return found.pop() if len(found) == 1 else None
