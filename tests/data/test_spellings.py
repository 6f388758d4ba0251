import pytest
from hypothesis import given
from hypothesis import strategies as st

from idiomgrid.builtin.entail.records import Claim
from idiomgrid.builtin.explain.corpus import read_corpus
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.data.predictions import read_predictions
from idiomgrid.data.records import Record
from idiomgrid.data.text import canonical, match_key, plain_key
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data
from tests.data.saving import save_text

IDENTICAL = {
    "sara am": ("th", "น\u0e49\u0e33ขึ้นให้รีบตัก", "น\u0e4d\u0e49\u0e32ขึ้นให้รีบตัก"),
    "sara ae": ("th", "\u0e41มวไม่อยู่", "\u0e40\u0e40มวไม่อยู่"),
    "tone mark before vowel": ("th", "ข\u0e35\u0e48ช้าง", "ข\u0e48\u0e35ช้าง"),
    "doubled mark": ("th", "ปากด\u0e35", "ปากด\u0e35\u0e35"),
    "khanda ta": ("bn", "উ\u09ceসাহ দেওয়া", "উত\u09cd\u200dসাহ দেওয়া"),
    "Bengali aa": ("bn", "\u0986কাশ কুসুম", "\u0985\u09beকাশ কুসুম"),
    "Devanagari aa": ("hi", "\u0906ग लगाना", "\u0905\u093eग लगाना"),
    "nukta": ("hi", "\u095bहर उगलना", "\u091c\u093cहर उगलना"),
    "danda": ("hi", "अंत भला तो सब भला।", "अंत भला तो सब भला|"),
    "apostrophe": ("en", "a dog's life", "a dog\u02bcs life"),
    "acute accent": ("en", "a cat's paw", "a cat\u00b4s paw"),
    "full width": ("en", "catch 22", "ｃａｔｃｈ ２２"),
}
ONE_WORD = IDENTICAL | {
    "candrabindu": ("hi", "मुँह फुलाना", "मुंह फुलाना"),
    "dotted capital": ("tr", "İğne atsan yere düşmez", "iğne atsan yere düşmez"),
    "dotless capital": ("tr", "Işık tutmak", "ışık tutmak"),
}


def idiom(language, text):
    return Idiom(id=text, language=language, idiom=text, meaning="m")


@pytest.mark.parametrize("kind", IDENTICAL)
def test_spellings_that_look_identical_have_one_form(kind):
    _, one, other = IDENTICAL[kind]
    assert one != other and canonical(one) == canonical(other)


@pytest.mark.parametrize("kind", ONE_WORD)
def test_two_spellings_are_one_idiom_to_the_split_and_to_predictions(tmp_path, kind):
    language, one, other = ONE_WORD[kind]
    assert len(set(Record.groups([idiom(language, one), idiom(language, other)]))) == 1
    claims = [
        Claim(id=text, language=language, claim=text, label="entailment", explanation="e") for text in (one, other)
    ]
    assert len(set(Record.groups(claims))) == 1
    for gold, written in ((one, other), (other, one)):
        path = save_text(tmp_path / "p.csv", [["idiom", "prediction"], [written, "x"]])
        assert read_predictions(path, [idiom(language, gold)]) == {gold: "x"}


def test_every_pair_in_two_splits_is_named(tmp_path):
    rows = [
        [text, language, "m", split]
        for language, *pair in ONE_WORD.values()
        for text, split in zip(pair, ("train", "test"), strict=True)
    ]
    with pytest.raises(InputError) as caught:
        read_corpus(
            save_text(tmp_path / "t.csv", [["idiom", "language", "meaning", "split"], *rows]),
            Data(),
            decode_pictures=True,
        )
    assert [problem.split(": ")[0][-6:].split()[-1] for problem in caught.value.problems] == [
        str(row) for row in range(3, len(rows) + 2, 2)
    ]
    assert all("is in two splits" in problem for problem in caught.value.problems)


@pytest.mark.parametrize(
    ("language", "one", "other"),
    [("tr", "sınır", "sinir"), ("hi", "राज", "राज़"), ("th", "เก", "แก"), ("en", "Ice", "ıce")],
)
def test_different_words_stay_apart(language, one, other):
    assert len(set(Record.groups([idiom(language, one), idiom(language, other)]))) == 2


def test_a_laugh_and_a_swan_do_not_score_as_equal():
    assert canonical("हँस") != canonical("हंस")


def test_an_idiom_without_a_twin_is_hashed_as_it_always_was():
    assert Record.groups([idiom("hi", "मुँह फुलाना"), idiom("tr", "İpi çekmek")]) == ["मुँहफुलाना", "i\u0307piçekmek"]


@given(st.lists(st.sampled_from([text for _, *pair in ONE_WORD.values() for text in pair]), max_size=3).map(", ".join))
def test_folding_is_final_and_ignores_what_the_plain_key_ignores(text):
    assert canonical(canonical(text)) == canonical(text)
    assert match_key(text) == match_key(canonical(text)) == match_key(plain_key(text))
