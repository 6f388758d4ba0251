"""What a reply says of each option that it mentions, judged by the words around the mention.

The place of a mention in its sentence says much in any language: a pick ends a statement, and an option under
discussion begins one. The words below add answers and denials in English, Hindi, Bengali and Thai.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

import regex

from idiomgrid.builtin.choice.reply_mentions import VERB, Mention


class Stance(Enum):
    ANSWER = auto()
    """Called the answer: "The answer is B", "B is correct", "I choose B"."""
    STATED = auto()
    """Put forward without more ado: "B.", "The picture shows (B)"."""
    PRAISED = auto()
    """Preferred or concluded: "B fits best", "so B"."""
    TENTATIVE = auto()
    """Thought possible: "It could be B"."""
    DISCUSSED = auto()
    """Spoken of: "B means to die"."""
    LISTED = auto()
    """Heads an entry in a list that goes through the options."""
    ASIDE = auto()
    """Named as something other than the pick: "The second best is B", "Some would choose B"."""
    REJECTED = auto()
    """Denied, or one of several that are named together: "B is wrong", "A or B"."""


def _words(*alternatives: str) -> regex.Pattern[str]:
    return regex.compile("|".join(alternatives), flags=regex.IGNORECASE)


_CLAUSE_BREAK = _words(
    r"[.,;:!?\n–—]| - ",
    r"\b(?:but|because|since|as|which|whereas|so|therefore|thus|hence)\b",
    r"\b(?:क्योंकि|लेकिन|परंतु|बल्कि|जबकि|इसलिए|जो|কারণ|কিন্তু|বরং|তাই|যা)\b",
    r"เพราะ|เนื่องจาก|แต่|ส่วน|ซึ่ง|ดังนั้น",
)
_SENTENCE_BREAK = regex.compile(r"[.;!?\n]")

# Words that stand before a mention. Most must reach up to it, which `$` says.
_IS = r"(?:\s+(?:is|would be|must be|should be|has to be|will be)|'s)"
_SURELY = r"(?:\s+(?:most likely|likely|probably|clearly|definitely|actually|therefore|indeed|thus|the letter|letter))*"
_RIGHT = r"(?:correct|right|final)"
_ANSWER_BEFORE = _words(
    rf"(?:\banswer|\b{_RIGHT} (?:option|choice|one|letter)|\bmy (?:choice|pick))(?: \w+){{0,4}}?{_IS}{_SURELY}\W*$",
    rf"(?:\banswer|\b{_RIGHT} (?:option|choice|one|letter)|\bmy (?:choice|pick))\W*$",
    r"\bI(?:'d|'ll| would| will)? (?:choose|chose|pick|select|say|go with|go for)(?: the)?(?: letter)?\W*$",
    r"\\boxed\W*$",
    r"(?:उत्तर|जवाब|सही विकल्प)(?: है| होगा)?\W*$",
    r"(?:উত্তর(?:টি)?|সঠিক (?:বিকল্প|অপশন)(?:টি)?)(?: (?:হলো|হল|হচ্ছে|হবে))?\W*$",
    r"(?:ตอบ|ที่ถูก(?:ต้อง)?(?:ที่สุด)?|ขอเลือก) ?(?:ก็)?(?:คือ|ว่า|ได้แก่)?\W*$",
    r"答案[是为]?\W*$",
)
_PRAISE_BEFORE = _words(
    rf"\b(?:best|closest|most (?:likely|fitting|appropriate|accurate|suitable|plausible))\b[^.,;\n]*(?:{_IS}|:)\W*$",
    r"\b(?:so|therefore|thus|hence|leaves|leaving)\b(?:\W+\w+){0,4}\W*$",
    r"(?:इसलिए|अतः|अत:|তাই|সুতরাং|অতএব|ดังนั้น|เหมาะสมที่สุดคือ)\W*$",
)
_DENIAL_BEFORE = _words(
    r"(?<!\b(?:that|which) \w+ ?)(?:\b(?:not|never|cannot|neither|nor)|n't)(?! only)(?: +[\w']+){0,3} *$",
    r"(?:\bnot|n't) (?:think|believe|say)\b.*$",
    r"\b(?:unlike|than|instead of|except|rules? out|ruled out|eliminates?|excludes?|rejects?) *$",
    r"(?:न कि|ना कि|न तो|ไม่ใช่|ไม่ได้หมายถึง|ไม่เลือก|ไม่ตอบ|不是) *$",
)
_CALLED_WRONG = _words(
    rf"\b(?:wrong|incorrect)(?: (?:answer|option|choice|one)s?)?(?:{_IS}| are|:)\W*$",
    r"(?:(?:गलत|ग़लत) (?:उत्तर|जवाब|विकल्प)|ভুল (?:উত্তর|বিকল্প)|ที่ผิด)(?: ?(?:है|হলো|হল|คือ))?\W*$",
)
_ASIDE_IN_CLAUSE = _words(
    r"\b(?:second|next|2nd)[ -](?:best|most|choice|closest|guess|pick)|\bclose second|\brunner[ -]up",
    r"\b(?:tempting|tempted|alternatives?|alternatively|distractors?|competitor|mistake\w*|confus\w+|trap)\b",
    r"\b(?:other|another) (?:\w+ )?(?:answer|option|choice|one|possibilit|candidate|reading)",
    r"\bliteral (?:meaning|sense|reading|translation|interpretation|answer|option|one)|\bliterally it\b",
    r"\b(?:some|many|others|people|one|you) (?:\w+ )?(?:would|might|may|could|answer|choose|pick)\b",
    r"\b(?:less|least) (?:likely|fitting|suitable|plausible)\b|\b(?:a|one) possible\b",
    r"^\W*(?:while|although|though)\b|\b(?:look at|consider|start with|check|compared (?:to|with)|similar to) *$",
    r"शाब्दिक|दूसरा|আক্ষরিক|দ্বিতীয়|ตรงตัว|รองลงมา",
)
_SUPPOSITION = _words(r"\b(?:if|unless|otherwise|at first|initially)\b|\b(?:अगर|यदि|যদি)\b|ถ้า|หาก")
_FORCED_CHOICE = _words(r"\bif (?:I|we|you) (?:had|have|must|were)\b|\bif (?:forced|pressed)\b")
_DOUBT_BEFORE = _words(r"\b(?:could|might|may|maybe|perhaps|possibly)\b")
_CORRECTION = _words(
    r"[.,!?\n–—] *(?:but |no, )?(?:wait|actually|correction|on (?:second thought|reflection)|sorry|I meant?)\b.{0,20}$"
)

# Words that follow a mention.
_ANSWER_AFTER = _words(
    rf"\W*{_IS}{_SURELY} (?:(?:the|my) (?:\w+ )?answer|the (?:correct|right)\b|(?:correct|right)(?: here)?\W*$)",
    r"\W*(?:ही )?सही|\W*(?:-?ই |হলো |হল )?সঠিক|\W*(?:จึง)?(?:ถูก|(?:เป็น|คือ)คำตอบ)",
)
_PRAISE_AFTER = _words(
    r"\b(?:best|closest|correct|fits|matches|most (?:likely|fitting|appropriate|accurate|suitable|plausible))\b",
    r"^\W*is (?:what|the (?:word|phrase|one|meaning|idiom))\b|[✓✔✅]",
    r"सही|उपयुक्त|সঠিক|উপযুক্ত|ถูกต้อง|เหมาะ",
)
_RESERVATION = _words(
    r"\b(?:not|no|but|while|though|although|only|less|too|also|if|however|literal(?:ly)?)\b|n't",
    r"नहीं|लेकिन|নয়|\bনা\b|কিন্তু|ไม่|แต่",
)
_DENIAL_AFTER = _words(
    r"^\W*(?:is|are|was|does|do|would|can|could|seems?)(?: \w+ly| be| also| simply)?"
    r"(?:n?'t|not| not| never| wrong| incorrect| false| too| unlikely| unrelated| irrelevant| less| ruled out)\b",
    r"\b(?:नहीं|गलत|ग़लत|নয়|না|নেই|ভুল)\b",
    r"^\W*(?:นั้น|จึง|ก็|ยัง|เป็นคำตอบที่)?(?:ไม่|ผิด|不)",
)
_SHORT_DENIAL = _words(
    r"[ *]*[.:?–—-][ *]*(?:(?:this|that|it)(?: is|'s) )?"
    r"(?:(?:no|wrong|incorrect|false|not (?:right|correct|it))[ *]*(?:[.,;!\n]|$)"
    r"|too (?:literal|specific|general|vague|broad|narrow)|गलत|ভুল|ผิด)|[ *]*[✗✘❌]"
)
_ASIDE_AFTER = _words(
    r"^[ *\"]*\?|^\W*(?:is|are|would be|seems|comes) .*\b(?:second|runner[ -]up|tempting|distractor|alternative|if)\b",
)
_CLAUSE_END = _words(r"(?:है|होगा|হবে|হয়|ครับ|ค่ะ|คะ|นะ|here|</\w+>|\W)*")
_VERB_FOLLOWS = regex.compile(rf"[ *\"')]*{VERB}")

_CONJUNCTION = _words(r"[ *\"']*(?:,? *(?:or|and|nor|vs\.?|या|और|অথবা|বা|এবং|ও|หรือ|และ|กับ)|[/&])[ *\"']*")
_ONLY_A_COMMA = regex.compile(r"[ *\"']*,?[ *\"']*")
_BULLET = regex.compile(r"(?:^|\n)\W*(?:\d+[.)])?\W*\Z")
_QUOTED_WORDS = regex.compile(r"\"(?!answer\")\w[^\"\n]*\"|\b(?!NOT\b|ANSWER|FINAL|CORRECT)[A-Z]{2,}\b")
_REACH = 240
"""How many characters on either side of a mention are looked at."""


@dataclass(frozen=True)
class _Context:
    """A mention with the text on either side, as far as its neighbours."""

    mention: Mention
    before: str
    after: str
    is_first: bool
    is_last: bool

    @property
    def clause_before(self) -> str:
        return _CLAUSE_BREAK.split(self.before)[-1].rstrip(" \"'(")

    @property
    def clause_after(self) -> str:
        """Without a denial that belongs to the next mention, as in "B not A"."""
        clause, *later = _CLAUSE_BREAK.split(self.after)
        return clause if later or self.is_last else _DENIAL_BEFORE.sub("", clause)

    @property
    def opens_reply(self) -> bool:
        return self.is_first and not any(map(str.isalpha, self.before))

    @property
    def opens_line(self) -> bool:
        return self.opens_reply or (
            "\n" in self.before and bool(_BULLET.search(self.before[self.before.rfind("\n") :]))
        )

    @property
    def fills_line(self) -> bool:
        rest, line_break, _ = self.after.partition("\n")
        return self.opens_line and bool(line_break or self.is_last) and not any(map(str.isalnum, rest))

    @property
    def is_heading(self) -> bool:
        """Whether it could head an entry in a list of the options."""
        starts_sentence = self.before.rstrip().endswith((".", ";"))
        return self.opens_line or (starts_sentence and self.after.startswith(":"))


def judge(reply: str, mentions: Sequence[Mention]) -> list[Stance]:
    """The reply's stance on each of the mentions, which are in the reply's order."""
    contexts = [_context(reply, mentions, place) for place in range(len(mentions))]
    listed, grouped = _list_entries(contexts), _named_together(contexts)
    stances = []
    for place, context in enumerate(contexts):
        if place in grouped or _is_denied(context):
            stances.append(Stance.REJECTED)
        elif place in listed:
            stances.append(Stance.PRAISED if _praises(context.after.partition("\n")[0]) else Stance.LISTED)
        else:
            stances.append(_stance_in_prose(context))
    return stances


def _context(reply: str, mentions: Sequence[Mention], place: int) -> _Context:
    mention, is_first, is_last = mentions[place], place == 0, place == len(mentions) - 1
    start = max(0 if is_first else mentions[place - 1].end, mention.start - _REACH)
    end = min(len(reply) if is_last else mentions[place + 1].start, mention.end + _REACH)
    before, after = _own_words(reply[start : mention.start]), _own_words(reply[mention.end : end])
    return _Context(mention, before, after, is_first, is_last)


def _own_words(text: str) -> str:
    """Without emphasis, and without what is quoted: the word "WRONG" in a puzzle denies nothing."""
    return _QUOTED_WORDS.sub("it", text.replace("*", ""))


def _list_entries(contexts: Sequence[_Context]) -> set[int]:
    """The places of the headings that go through the options in their order.

    A list's entries look alike, so a pick on a line of its own is not part of the explanations that follow it.
    """
    entries = set()
    for fills_line in (True, False):
        alike = [place for place, one in enumerate(contexts) if one.is_heading and one.fills_line == fills_line]
        for place, following in pairwise(alike):
            step = contexts[following].mention.option - contexts[place].mention.option
            if step == 1 or (step > 1 and not fills_line):
                entries |= {place, following}
    for place, context in enumerate(contexts):
        is_explained = context.after.lstrip("\"'").startswith(":") and not context.opens_reply
        # The last entry may be cut off, and then looks unlike the others.
        continues = place - 1 in entries and context.mention.option == contexts[place - 1].mention.option + 1
        if context.is_heading and (is_explained or (continues and context.mention.marked)):
            entries.add(place)
    return entries


def _named_together(contexts: Sequence[_Context]) -> set[int]:
    """The places of mentions such as "A or B" and "A, B and C", of which none is the one pick."""
    together = set()
    for place, (first, second) in enumerate(pairwise(contexts)):
        if first.mention.option == second.mention.option:
            continue
        if _CONJUNCTION.fullmatch(first.after):
            # In "the answer is B and A is literal", the conjunction joins two clauses.
            is_joined = not (_ANSWER_BEFORE.search(first.before) and _VERB_FOLLOWS.match(second.after))
        else:
            goes_on = _CONJUNCTION.fullmatch(second.after) or not any(map(str.isalpha, second.clause_after))
            is_joined = bool(_ONLY_A_COMMA.fullmatch(first.after) and goes_on) and not _is_denied(first)
        if is_joined:
            together |= {place, place + 1}
    return together


def _is_denied(context: _Context) -> bool:
    return bool(
        _DENIAL_BEFORE.search(context.clause_before)
        or _CALLED_WRONG.search(context.before)
        or _DENIAL_AFTER.search(context.clause_after)
        or _SHORT_DENIAL.match(context.after)
    )


def _is_aside(context: _Context) -> bool:
    sentence = _SENTENCE_BREAK.split(context.before)[-1]
    if _SUPPOSITION.search(sentence) and not (_FORCED_CHOICE.search(sentence) or " but " in sentence):
        return True
    clause = _CLAUSE_BREAK.split(context.before.rstrip(" :\"'"))[-1]
    return bool(_ASIDE_IN_CLAUSE.search(clause) or _ASIDE_AFTER.search(context.after.partition(".")[0]))


def _praises(text: str) -> bool:
    return bool(_PRAISE_AFTER.search(text)) and not _RESERVATION.search(text)


def _stance_in_prose(context: _Context) -> Stance:
    mention = context.mention
    if _is_aside(context):
        return Stance.ASIDE
    ends_clause = bool(_CLAUSE_END.fullmatch(context.clause_after))
    is_subject = bool(_VERB_FOLLOWS.match(context.after))
    is_stated = ends_clause or (mention.marked and not is_subject)
    is_praised = _praises(_SENTENCE_BREAK.split(context.after)[0])
    # After "Answer:" a whole sentence may follow, which only begins with an option's words.
    if _ANSWER_BEFORE.search(context.before) and (is_stated or (mention.by_letter and not is_subject)):
        return Stance.ANSWER
    if _ANSWER_AFTER.match(context.clause_after):
        return Stance.ANSWER
    if _CORRECTION.search(context.before) and (is_stated or is_praised):
        return Stance.ANSWER
    if mention.spelling and not context.fills_line:
        return Stance.PRAISED if _PRAISE_BEFORE.search(context.before) else Stance.REJECTED
    if is_stated and _DOUBT_BEFORE.search(context.clause_before):
        return Stance.TENTATIVE
    if is_stated:
        return Stance.PRAISED if _PRAISE_BEFORE.search(context.before) else Stance.STATED
    return Stance.PRAISED if is_praised else Stance.DISCUSSED
