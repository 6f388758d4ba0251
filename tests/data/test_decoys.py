import random
from collections import Counter

import pytest

from idiomgrid.builtin.explain import decoys
from idiomgrid.builtin.explain.decoys import Decoys, any_decoy, form_of
from idiomgrid.builtin.explain.records import Idiom


def idiom(text, meaning, language="en", **fields):
    return Idiom(id=f"{text} | {meaning}", language=language, idiom=text, meaning=meaning, **fields)


def nouns(count, **fields):
    return [idiom(f"thing {number}", f"sense {number}", **fields) for number in range(count)]


@pytest.mark.parametrize(
    ("language", "text", "meaning", "form"),
    [
        ("en", "spill the beans", "To tell a secret.", "verb phrase"),
        ("en", "to spill the beans", "révéler un secret", "verb phrase"),
        ("en", "top dog", "Top person, too.", "noun phrase"),
        ("en", "bigwig", "An important person.", "word"),
        ("en", "a stitch in time saves nine", "Act early.", "saying"),
        ("hi", "नाक कटना", "अपमान होना", "verb phrase"),
        ("hi", "काटना", "scraping along", "verb"),
        ("hi", "ईद का चाँद", "a rarity", "noun phrase"),
        ("hi", "एक हाथ से ताली नहीं बजती", "it takes two", "saying"),
        ("bn", "হাতে চাঁদ পাওয়া", "খুব খুশি", "verb phrase"),
        ("bn", "মাথায় আকাশ ভেঙে পড়া", "বিপদ", "verb phrase"),
        ("bn", "ঘোড়ার ডিম", "nonsense", "noun phrase"),
        ("th", "ขี่ช้างจับตั๊กแตน", "(informal) to overspend", "verb phrase"),
        ("th", "ทางออก", "way out", "word"),
        ("th", "หน้าเนื้อใจเสือ", "a wolf in sheep's clothing", "noun phrase"),
        ("th", "ดูช้างให้ดูหาง ดูนางให้ดูแม่", "like mother, like daughter", "saying"),
        ("zh", "对牛弹琴", "wasted words", "noun phrase"),
        ("pt-BR", "chutar o balde", "to give up", "verb phrase"),
    ],
)
def test_form(language, text, meaning, form):
    assert form_of(idiom(text, meaning, language)) == form


@pytest.mark.parametrize(
    "other",
    [
        idiom("cold feet", "fear", "de"),
        idiom("cold feet", "to be afraid"),
        idiom("cold feet", "fear", fold=1),
        idiom("Top-dog ", "fear"),
        idiom("top  Dog", "fear"),
        idiom("big cheese", "The boss!"),
        idiom("big cheese", "a chief", other_meanings=("the boss",)),
    ],
)
def test_a_decoy_shares_language_form_and_fold_but_neither_idiom_nor_meaning(other):
    own = idiom("top dog", "the boss")
    assert Decoys([own, idiom("cold feet", "fear")]).few(4) == [[1], [0]]
    found = Decoys([own, other])
    assert found.few(4) == [[], []]
    assert not any(found.among(pool).any() for pool in found.pools)
    assert not any_decoy([own, other])
    assert any_decoy([own, other, idiom("wet blanket", "a bore")])


def test_a_few_decoys_are_mutual_and_do_not_depend_on_rows_or_ids():
    def chosen(records):
        pairs = zip(records, Decoys(records).few(4), strict=True)
        return {record.idiom: [records[one].idiom for one in found] for record, found in pairs}

    records = nouns(23)
    found = chosen(records)
    assert all(len(set(others) - {own}) == 4 for own, others in found.items())
    assert all(own in found[other] for own, others in found.items() for other in others)
    random.Random(0).shuffle(records)
    assert chosen([record.model_copy(update={"id": str(row)}) for row, record in enumerate(records)]) == found


def test_a_large_pool_is_dealt_into_even_ones(monkeypatch):
    monkeypatch.setattr(decoys, "MAX_POOL", 10)
    pools = Decoys(nouns(31)).pools
    assert sorted(map(len, pools)) == [7, 8, 8, 8]
    assert Counter(index for pool in pools for index in pool) == Counter(range(31))
