import random
from types import SimpleNamespace

import numpy as np
import pytest

from idiomgrid.api.metrics.answers import Answers
from idiomgrid.api.metrics.registry import METRICS
from idiomgrid.builtin.explain import decoys, form, match
from idiomgrid.builtin.explain.quoting import without_idiom
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.data.splits import Partition
from idiomgrid.engine.scoring.stored import read_summary
from idiomgrid.spec.base import Checkpoint
from idiomgrid.store.artifacts import Store
from tests import tiny
from tests.scoring import plan, run

MATCH = METRICS["match"]


def idioms(meanings, text="idiom {}", language="en", split="test", **fields):
    return [
        Idiom(
            id=f"{text}{place}{fields}",
            language=language,
            split=split,
            idiom=text.format(place),
            meaning=first,
            other_meanings=others or None,
            **fields,
        )
        for place, (first, *others) in enumerate(meaning.split(" / ") for meaning in meanings)
    ]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    tiny.bert(folder)
    return Checkpoint(id=str(folder))


@pytest.fixture
def angles(monkeypatch):
    """Scores answers with an encoder that reads a text as degrees on a circle."""

    def encode(texts):
        turns = np.radians([float(text or 0) for text in texts])
        return np.stack([np.cos(turns), np.sin(turns)], axis=1)

    monkeypatch.setattr(match, "_load", lambda _: SimpleNamespace(texts=encode))
    return lambda meanings, texts: MATCH.statistics(Answers(idioms(meanings), []).saying(texts))


def test_an_item_gets_the_share_of_decoys_that_are_further_from_its_answer(angles):
    assert angles(["0", "20", "40", "90"], ["1", "30", "0", "0"]) == [[1], [pytest.approx(2.5 / 3)], [1 / 3], [0]]


def test_the_nearest_of_several_meanings_counts_for_an_item_and_for_a_decoy(angles):
    assert angles(["0 / 100", "50", "130"], ["99", "50", "101"]) == [[1], [1], [0.5]]


def test_an_empty_answer_ties_and_a_missing_one_is_not_scored(angles):
    assert angles(["0", "20", "40"], ["", None, "Literally: 0. Meaning:"]) == [[0.5], None, [0.5]]


@pytest.mark.parametrize(
    ("answer", "meaning"),
    [
        ("Literally: a wet cat. Meaning: A sly person.", "A sly person."),
        ("Meaning: A sly person.\nLiteral translation: a wet cat", "A sly person."),
        ("**Literal meaning:** a wet cat\n**Figurative meaning:** A sly person.", "A sly person."),
        ("Literally: a wet cat.", "Literally: a wet cat."),
        ("Its meaning is a sly person.", "Its meaning is a sly person."),
    ],
)
def test_a_labelled_literal_translation_is_left_out(answer, meaning):
    assert match.stated_meaning(answer) == meaning


@pytest.mark.parametrize(
    ("idiom", "meaning", "answer", "read"),
    [
        ("copy cat", "an imitator", 'The idiom "Copy-cat" means: copycats mimic.', "The idiom means: mimic."),
        ("hot air", "empty talk", "A hot airport, or a shot air.", "A hot airport, or a shot air."),
        ("नाक कटना", "to be shamed", "नाक कटना।", ""),
        ("กบในกะลา", "คนรู้น้อย", "กบในกะลาคือคนโง่", "คือคนโง่"),
        ("red tape", "red tape; bureaucracy", "red tape", "red tape"),
    ],
)
def test_the_idiom_itself_is_left_out_unless_the_gold_has_it(idiom, meaning, answer, read):
    assert without_idiom(answer, idiom, [meaning]) == read


def test_an_answer_that_knows_only_language_form_and_fold_gets_one_half(encoder, monkeypatch):
    monkeypatch.setattr(decoys, "MAX_POOL", 4)
    words = ["fear", "great joy", "a slow horse", "rain", "the end of it", "luck", "hunger"]
    kinds = {
        "to do it": idioms([f"to feel {word}" for word in words], "करना {} होना", "hi", fold=0),
        "some thing": idioms(words[:5], "आँख {}", "hi", fold=0),
        "fear": idioms([f"{word} again" for word in words[:3]], "कान {}", "hi", fold=1),
        "a person": idioms([f"a person of {word}" for word in words], fold=0),
    }
    records = [record for some in kinds.values() for record in some]
    answers = Answers(records, [], settings=encoder)
    grammar, gold = [text for text, some in kinds.items() for _ in some], [record.meaning for record in records]
    systems = [answers.saying(texts) for texts in (grammar, ["the same"] * len(records), gold)]
    assert list(map(MATCH.value, MATCH.statistics_of_each(systems))) == pytest.approx([0.5, 0.5, 1])


def test_the_form_baseline_earns_what_an_ending_gives_away(encoder):
    def corpus(count, split):
        rng = random.Random(split)
        return [
            record
            for ending, opening in (("ab", "a person who is always"), ("cd", "0000"))
            for record in idioms(
                [f"{opening} {rng.randrange(10**4)}" for _ in range(count)], f"{split} {{}}{ending}", split=split
            )
        ]

    train, test = corpus(8, "train"), corpus(10, "test")
    answers = Answers(test, [], [Partition(None, train, [], test)], settings=encoder)
    said = form.guesses(answers.partitions)
    statistics = MATCH.statistics(answers.saying([said[record.id] for record in test]))
    # Each item beats the ten of the other ending, and half of the nine of its own.
    assert MATCH.value(statistics) == pytest.approx(14.5 / 19, abs=0.02)
    assert form.guesses([Partition(None, [], [], test)]) == {}


@pytest.mark.parametrize(
    ("meanings", "english"),
    [
        (["to give up", "a naïve or blasé person of wealth", "miser", "paisa vasool"], True),
        (["हार मान लेना", "कंजूस"], False),
        (["desistir de tudo", "uma pessoa que não gasta"], False),
        (["orang yang pelit", "menyerah"], False),
    ],
)
def test_meanings_in_another_language_get_a_multilingual_encoder_or_a_caution(meanings, english, encoder):
    records = idioms(meanings) + idioms([f"{meaning} 2" for meaning in meanings], "other {}")
    chosen = plan(records, scoring={"metrics": ["match"]}).settings.options["match"]
    assert chosen == (match.ENGLISH_ENCODER if english else match.MULTILINGUAL_ENCODER)
    assert (MATCH.caution(Answers(records, [], settings=encoder)) is None) == english


def test_items_without_a_decoy_are_counted_aloud(tmp_path, encoder):
    records = idioms(["fear", "joy", "to be alone of its form"]) + idioms(["rain"], "other {}", split="train")
    store, said = Store(tmp_path), {record.id: record.meaning for record in records}
    step = run(store, records, said, scoring={"metrics": ["rougeL", "match"], "match": {"model": encoder}})
    summary = read_summary(store, step.key)
    assert (summary.headline, summary.scores["match"]) == ("match", 1)
    assert [summary.baselines[name].scores["match"] for name in ("constant", "echo")] == [0.5, 0.5]
    assert any(note.startswith("1 of 3 items have no decoy") for note in summary.notes)
    assert "no item has a decoy" in plan(records[1:]).settings.omitted["match"]


def test_match_is_left_out_when_its_default_encoder_cannot_be_had():
    step = plan(idioms(["fear", "joy"]), unavailable={match.ENGLISH_ENCODER.id: "offline"})
    assert step.settings.omitted["match"] == "offline"


@pytest.mark.slow
def test_the_multilingual_encoder_tells_hindi_and_thai_meanings_apart():
    pairs = {
        "बहुत डर लगना": "भयभीत हो जाना",
        "बहुत पैसा कमाना": "धनवान बनना",
        "นอนหลับสนิท": "หลับลึกมาก",
        "หิวมาก": "อยากกินอาหาร",
    }
    answers = Answers(idioms(pairs), [], settings=match.MULTILINGUAL_ENCODER).saying(list(pairs.values()))
    assert (MATCH.value(MATCH.statistics(answers)), MATCH.caution(answers)) == (1, None)
