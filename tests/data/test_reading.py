"""The reader that a task's plug-in uses, and cross-validation."""

import random
from collections import Counter
from typing import Literal

import pytest
from PIL import Image

from idiomgrid.builtin.explain.corpus import cross_references, read_corpus
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.data.duplicates import leak_warnings, leaks
from idiomgrid.data.reading import read_records
from idiomgrid.data.records import Record
from idiomgrid.data.splits import partitions
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data
from tests.data.saving import save_text


class Usage(Record):
    text: str
    sense: Literal["literal", "idiomatic"]
    votes: int = 1
    tags: tuple[str, ...] | None = None
    image: str | None = None


def usages(folder, rows):
    path = save_text(folder / "t.csv", [["sentence", "sense", "votes", "tags", "image", "genre"], *rows])
    return read_records(path, Data(language="English", columns={"text": "sentence"}), Usage, decode_pictures=True)


def test_a_record_type_is_enough_to_read_and_split_a_table(tmp_path):
    Image.new("RGB", (2, 2)).save(tmp_path / "a.png")
    rows = [["It rained.", "literal", "3", "['a', 'b']", "A.png", "news"], ["it rained", "idiomatic", "", "", "", ""]]
    dataset = usages(tmp_path, rows + [[f"s{at}", "literal", "", "", "", ""] for at in range(18)])
    first, twin = dataset.records[:2]
    assert (first.language, first.votes, first.tags, first.columns) == ("en", 3, ("a", "b"), {"genre": "news"})
    assert (twin.votes, twin.split) == (1, first.split) and dataset.pictures == {first.image: tmp_path / "a.png"}
    assert Counter(record.split for record in dataset.records) == pytest.approx(
        {"train": 14, "validation": 4, "test": 2}, abs=1
    )


def test_a_plug_ins_mistakes_are_listed_by_row(tmp_path):
    with pytest.raises(InputError) as caught:
        usages(tmp_path, [["a", "ironic", "many", "", "", ""], ["", "literal", "", "", "b.png", ""]])
    causes = ["row 2: sense is 'ironic'", "row 2: votes is 'many'", "row 3: text is empty", "row 3: picture 'b.png'"]
    assert all(cause in problem for cause, problem in zip(causes, caught.value.problems, strict=True))


ROWS = [
    [f"{language} {at}", language, f"{language} means {at}"]
    for language, count in (("hi", 35), ("th", 10))
    for at in range(count)
]
ROWS += [[f"HI {at}!", "hi", f"again {at}"] for at in range(5)]


def corpus(folder, rows=ROWS, header=("idiom", "language", "meaning"), **settings):
    return read_corpus(save_text(folder / "t.csv", [header, *rows]), Data(**settings), decode_pictures=True)


def test_folds_test_every_row_once_and_keep_an_idiom_on_one_side(tmp_path):
    records = corpus(tmp_path, cross_validation=5, split={"train": 0.75, "validation": 0.25}).records
    parts = partitions(records, "test")
    assert Counter(record for part in parts for record in part.evaluated) == Counter(records)
    for part in parts:
        assert Counter(record.language for record in part.evaluated) == {"hi": 8, "th": 2}
        assert len(part.train) + len(part.validation) == 40 and len(part.validation) == pytest.approx(10, abs=1)
        sides = [{record.links for record in side} for side in (part.train, part.validation, part.evaluated)]
        assert sum(map(len, sides)) == 45


def test_folds_follow_the_seed_but_not_the_order_of_rows_nor_narrowing(tmp_path):
    def records(rows=ROWS, **settings):
        return set(corpus(tmp_path, rows, cross_validation=3, **settings).records)

    assert records(ROWS[::-1]) == records() != records(split={"seed": 1})
    for narrowed in (records(limit=15), records(languages=["th"])):
        assert narrowed < records() and {record.fold for record in narrowed} == {0, 1, 2}


def test_folds_need_no_validation_rows(tmp_path):
    parts = partitions(corpus(tmp_path, cross_validation=2, split={"validation": 0}).records, "test")
    assert [(len(part.train), len(part.validation)) for part in parts] == [(25, 0), (25, 0)]


def test_without_folds_there_is_one_partition(tmp_path):
    records = corpus(tmp_path).records
    [part] = partitions(records, "validation")
    assert part.fold is None and part.evaluated == part.validation == [r for r in records if r.split == "validation"]


def test_what_cannot_go_with_folds_is_said(tmp_path):
    own = corpus(
        tmp_path, [[*row, "train"] for row in ROWS], ("idiom", "language", "meaning", "split"), cross_validation=2
    )
    assert "sets the data's own split aside" in own.warnings[0] and {record.split for record in own.records} == {"test"}
    with pytest.raises(InputError, match="no validation split"):
        partitions(own.records, "validation")
    with pytest.raises(InputError, match="set only one"):
        corpus(tmp_path, cross_validation=2, held_out_language="th")


def idiom(text, meaning, split="train", fold=None):
    return Idiom(id=text, language="en", idiom=text, meaning=meaning, split=split, fold=fold)


def near_duplicates(records):
    return leaks(partitions(records, "test"))


def test_near_duplicates_across_splits_are_pointed_out():
    train = [
        ("let the cat out of the bag", "a"),
        ("break the bank", "b"),
        ("kick the bucket", "To die."),
        ("cold feet", "c"),
    ]
    test = [
        ("let a cat out of the bag", "d"),
        ("break the ice", "e"),
        ("buy the farm", "to die"),
        ("get cold feet", "f"),
    ]
    records = [idiom(*row) for row in train] + [idiom(*row, "test") for row in [*test, ("break the ice up", "g")]]
    assert [(one.idiom, other.idiom) for one, other in near_duplicates(records)] == [
        (test[at][0], train[at][0]) for at in (0, 2, 3)
    ]
    assert leak_warnings(near_duplicates(records))[0].startswith("3 evaluated rows have a near-duplicate")


def test_under_cross_validation_only_other_folds_count():
    texts = ["get cold feet", "cold feet", "a hot potato", "hot potato"]
    records = [idiom(text, text, "test", fold) for text, fold in zip(texts, (0, 0, 0, 1), strict=True)]
    assert [one.idiom for one, _ in near_duplicates(records)] == texts[2:]


def test_planted_twins_are_found_among_thousands_of_rows_of_common_words():
    seeded = random.Random(0)
    words = ["".join(seeded.choices("abcdefghij", k=5)) for _ in range(200)]
    texts = [" ".join(seeded.sample(words, 8)) for _ in range(4000)]
    records = [idiom(text, text, "test" if at < 400 else "train") for at, text in enumerate(texts)]
    twins = [idiom(f"{text} too", f"twin {text}", "test") for text in texts[-50:]]
    assert [one for one, _ in near_duplicates(records + twins)] == twins


def test_meanings_that_only_point_elsewhere_are_pointed_out():
    pointers = [
        "Alternative form of hit the hay",
        "see hit the hay.",
        "(slang) synonym of hit the hay",
        "abstract noun of ลงมือ",
    ]
    meant = ["see the truth", "short of money", "synonym of hit the hay: to go to bed", "a form of words"]
    records = [idiom(f"i{at}", meaning) for at, meaning in enumerate(pointers + meant)] + [
        idiom("hit the hay", "sleep")
    ]
    assert [record.meaning for record in cross_references(records)] == pointers


def test_the_dirt_in_wiktionary_is_found(real_data):
    assert len(cross_references(read_corpus(real_data / "wiktionary", Data(), decode_pictures=False).records)) == 14


@pytest.mark.parametrize("settings", [{}, {"split": {"seed": 1}}, {"cross_validation": 5}])
def test_a_split_that_we_make_keeps_near_duplicates_together(real_data, settings):
    def leaked(**more):
        data = Data(**settings, **more)
        return len(near_duplicates(read_corpus(real_data / "wiktionary", data, decode_pictures=False).records))

    assert leaked() == 0 < leaked(split_version=1)


def test_rows_from_one_template_can_still_be_split(tmp_path):
    rows = [[f"the cat that sat on mat number {at}", "en", f"m{at}"] for at in range(40)]
    assert Counter(one.split for one in corpus(tmp_path, rows).records) == {"train": 28, "validation": 8, "test": 4}
