"""Makes the literal trap's questions from an idiom corpus."""

from collections.abc import Sequence
from pathlib import Path

from idiomgrid import Data, Dataset, InputError, Problems, digest
from idiomgrid.builtin.choice.kinds import LITERAL
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.explain.corpus import read_idioms
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.builtin.literal_trap.partners import find_partners
from idiomgrid.text import match_key

KINDS = ("meaning", LITERAL, "other meaning", "other literal")


class TrapQuestion(Question):
    other_idiom: str
    """The idiom whose meaning and literal translation are the other two options."""

    @property
    def links(self) -> tuple[str, ...]:
        """Both idioms, so that neither is on two sides of a split, even as an option."""
        return (*self.word_links(self.context), *self.word_links(self.other_idiom))

    @property
    def movable_options(self) -> int:
        """All of them. A meaning such as "the one whom I love above all" only looks like a reference to others."""
        return len(self.options)

    @property
    def wording(self) -> str:
        return self.context

    @property
    def synonym_key(self) -> str | None:
        return match_key(self.description) or None


def _as_option(text: str) -> str:
    """Corpora often write a meaning as a sentence and a translation as a phrase, which would tell them apart."""
    text = text.rstrip(".!?।。 ")
    if text[:1] + text[-1:] in ('""', "''", "“”", "‘’"):
        text = text[1:-1].rstrip(".!?।。 ")
    first_word = text.partition(" ")[0]
    keeps_capital = first_word.partition("'")[0] == "I" or first_word[1:] != first_word[1:].lower()
    return text if keeps_capital else text[:1].lower() + text[1:]


def _question(idiom: Idiom, partner: Idiom, *, is_mutual: bool) -> TrapQuestion:
    texts = [_as_option(text or "") for text in (idiom.meaning, idiom.literal, partner.meaning, partner.literal)]
    # Partners show their options in one order, which says nothing of the kinds.
    pair = digest(sorted(texts))[:12]
    options, kinds = zip(*sorted(zip(texts, KINDS, strict=True), key=lambda one: digest([pair, one[0]])), strict=True)
    return TrapQuestion(
        id=idiom.id,
        language=idiom.language,
        split=idiom.split,
        columns=idiom.columns,
        context=idiom.idiom,
        options=options,
        option_kinds=kinds,
        answer=kinds.index("meaning"),
        pair=pair if is_mutual else None,
        image=idiom.image,
        other_idiom=partner.idiom,
    )


def _has_a_trap(idiom: Idiom) -> bool:
    literal = match_key(idiom.literal or "")
    return bool(idiom.idiom and literal) and literal not in map(match_key, idiom.meanings)


def make_questions(idioms: Sequence[Idiom], warnings: list[str]) -> list[TrapQuestion]:
    """One for each idiom that has a literal translation and a partner. Those that lack either are counted aloud."""
    usable = list(filter(_has_a_trap, idioms))
    partners = find_partners(usable)
    left_out = {
        "no literal translation that differs from their meaning": [one for one in idioms if not _has_a_trap(one)],
        "no other idiom of their language and split to be set against": [
            one for one in usable if one.id not in partners
        ],
    }
    for cause, its in left_out.items():
        Problems(warnings).warn(f"{len(its)} idioms have {cause}, and are left out", [one.idiom for one in its])
    questions = []
    for idiom in usable:
        partner = partners.get(idiom.id)
        if partner:
            questions.append(_question(idiom, partner, is_mutual=partners.get(partner.id) is idiom))
    return questions


def read_traps(path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[TrapQuestion]:
    """The corpus is read whole, and paired within any split of its own. The settings then split the pairs."""
    table, idioms = read_idioms(path, settings, decode_pictures=decode_pictures)
    questions = make_questions(table.with_ids(idioms), table.warnings)
    if not questions:
        advice = "it needs two idioms of one language with a column 'literal', which --set data.columns.literal= names"
        raise InputError(f"{path}: gives no question for the literal trap; {advice}")
    if settings.without_pictures:
        questions = [question.model_copy(update={"image": None}) for question in questions]
    return table.dataset(questions, add_splits=False)
