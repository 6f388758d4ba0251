"""The small meaning judge: how it cuts an answer up, and what it makes of its models' figures."""

import re
import zlib

import numpy as np
import pytest

from idiomgrid.builtin.judges.statements import alternatives, statements
from idiomgrid.builtin.judges.understanding import Relation
from idiomgrid.spec.judges import JUDGES, Judges
from tests.judges.test_small import EXAMPLES, LAYOUTS

IDIOM, LITERAL, GOLD = "pour oil", "to pour oil on flames", "to make some quarrel much worse"
OTHERS = ["To sleep deeply all night.", "A loyal old friend.", "To waste money on toys."]


def roles(answer):
    return [(one.role, one.text.rstrip(".")) for one in statements(answer)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_meaning_is_told_from_the_literal_translation(layout):
    for literal, meaning in EXAMPLES:
        offered = [text for role, text in roles(layout.format(literal, meaning)) if role == "meaning"]
        assert offered[0] == meaning and literal not in " ".join(offered)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Someone who means no harm.", [("meaning", "Someone who means no harm")]),
        ("Better late than never: mend it.", [("meaning", "Better late than never: mend it")]),
        ("It does not mean to nap; it means to die.", [("denied", "to nap"), ("meaning", "to die")]),
        ("To die. That is wrong.", [("denied", "To die"), ("denied", "That is wrong")]),
        ("## Meaning\nTo die.\n\n## Origin\nFarms.", [("meaning", "To die"), ("remark", "Farms")]),
        ("It can mean:\n- to die\n- to nap", [("meaning", "to die"), ("meaning", "to nap")]),
        (
            "Sure! Meaning: To die.\nFarmers said so.",
            [("remark", "Sure!"), ("meaning", "To die"), ("remark", "Farmers said so")],
        ),
        ("死ぬ。寝る。", [("meaning", "死ぬ。"), ("meaning", "寝る。")]),
        ("... !", []),
    ],
)
def test_a_statement_has_the_role_that_its_frame_gives_it(answer, expected):
    assert roles(answer) == expected


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("to tell a secret, often by accident, spoiling a surprise", 1),
        ("a sudden, odd or surprising change", 1),
        ("to flee; to hide, or to sleep", 3),
        ("joy, anger, fear, bad luck", 4),
    ],
)
def test_alternatives_are_counted_and_qualifications_are_not(text, count):
    assert len(alternatives(text)) == count


class WordModels:
    """Texts are as near as their words, and entail what they hold. It knows the idiom, as a real NLI model does."""

    def __init__(self):
        self.read = []

    def words(self, text):
        return set(re.findall(r"\w+", text.lower())) - {"to", "a"}

    def vectors(self, texts):
        found = {text: np.zeros(4096) for text in texts}
        for text, vector in found.items():
            vector[[zlib.crc32(word.encode()) % 4096 for word in self.words(text)]] = 1
            vector /= np.linalg.norm(vector) or 1
        return found

    def relations(self, pairs):
        self.read += pairs
        return {pair: self.relation(*map(self.words, pair)) for pair in pairs}

    def relation(self, premise, hypothesis):
        if ("better" in premise) != ("better" in hypothesis):
            return Relation(0, 1)
        return Relation(float(hypothesis <= premise or "oil" in premise), 0)


def verdict(answer, gold=GOLD, literal=LITERAL, models=None):
    [found] = JUDGES["meaning"].read(models or WordModels(), Judges().meaning, [(answer, gold, literal, IDIOM)])
    return found


@pytest.mark.parametrize(
    "answer",
    [
        "To make quarrel worse.",
        f"{GOLD} on purpose",
        f"Literally: {LITERAL}. Meaning: {GOLD}.",
        f"{LITERAL} - {GOLD}",
        f'Sure! "{IDIOM}" is a common idiom. It means {GOLD}. You may hear it at home.\nCooks first said so.',
        f"{GOLD}; {OTHERS[0]}",
    ],
)
def test_the_meaning_earns_it_whatever_stands_around_it(answer):
    assert verdict(answer)["same"] and verdict(answer)["mentioned"]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("To pour some oil on flames, much worse.", "it gives the literal reading"),
        (f"Literally: {GOLD}. Meaning: {OTHERS[0]}", "it is about something else"),
        (f"It does not mean: {GOLD}", "it offers no meaning"),
        (f"Not {GOLD}", "it denies the meaning"),
        (f"{GOLD}. Or much better.", "it denies the meaning"),
        ("To make some quarrel much better.", "it does not agree with the gold"),
        (f"It means {IDIOM}.", "it is about something else"),
        (" ".join([*OTHERS, GOLD]), "it offers 3 other meanings too"),
        (f"Meaning: {GOLD}, or {OTHERS[0]} {OTHERS[1]}", "it offers 2 other meanings too"),
        (f"Meaning: {OTHERS[0]}\nExample: {GOLD}", "it is about something else"),
    ],
)
def test_a_wrong_answer_is_refused_for_its_own_fault(answer, reason):
    found = verdict(answer)
    assert (found["same"], found["reason"]) == (False, reason)
    assert found["mentioned"] == ("other meanings" in reason)


def test_an_empty_phrase_fails_although_it_follows_from_the_gold():
    assert verdict("To do something bad.", "to do something bad at dinner parties")["reason"] == "it is too vague"
    assert verdict("To do something bad.", "to do something bad")["same"]


def test_giving_all_the_gold_meanings_is_no_list():
    assert verdict(" ".join(OTHERS), "\n".join(OTHERS))["same"]
    assert verdict(OTHERS[1], "; ".join(OTHERS))["same"]
    assert not verdict(" ".join(OTHERS), OTHERS[0])["same"]


def test_one_clause_of_the_gold_does_not_save_a_change_to_the_other():
    gold = "He came home very late at night. He felt much worse than before."
    assert not verdict(gold.replace("worse", "better"), gold)["same"]


def test_a_literal_translation_that_is_the_meaning_is_no_contrast():
    assert verdict("To make quarrel worse.", literal="to make some quarrel worse")["same"]


def test_an_unrelated_answer_costs_the_nli_model_nothing():
    models = WordModels()
    assert not verdict(OTHERS[0], models=models)["same"]
    assert models.read == []


@pytest.mark.slow
def test_the_default_models_tell_a_paraphrase_from_the_wrong_answers():
    gold, literal, idiom = "To make a quarrel worse.", "to pour oil on the fire", "火上浇油"
    answers = {
        f'"{idiom}" literally means "{literal}". It means to aggravate a dispute.': True,
        "To make flames bigger by adding fuel.": False,
        "To calm a quarrel down.": False,
        "To do something bad.": False,
        f"To go to bed. {gold} To be very rich.": False,
    }
    settings = Judges().meaning
    found = JUDGES["meaning"].read(settings.load(), settings, [(answer, gold, literal, idiom) for answer in answers])
    assert dict(zip(answers, [one["same"] for one in found], strict=True)) == answers
