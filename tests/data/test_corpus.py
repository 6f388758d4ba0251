import unicodedata
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

from idiomgrid.builtin.explain.corpus import read_corpus
from idiomgrid.builtin.explain.records import TONES
from idiomgrid.builtin.explain.tones import parse_tones
from idiomgrid.data.languages import language_code
from idiomgrid.data.stored import content_digest
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data
from tests.data.saving import WAYS, save_text

STARTER = Path(__file__).parents[2] / "benchmarks/starter"
TABLE = [
    ["idiom", "language", "meaning", "literal", "tones", "image"],
    ["ঘোড়ার ডিম", "bn", 'Nonsense; "nothing", at all.', "a horse's egg", "Fear; Deception", "images/a.png"],
    ["น้ำตาตกใน", "th", "Hidden grief.", "tears fall inside", "Sorrow", "images/a.png"],
    ["NA", "hi", "null", "", "none", ""],
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    Image.new("RGB", (4, 4)).save(tmp_path / "images/a.png")
    return tmp_path


def read(folder, table, **settings):
    return read_corpus(save_text(folder / "idioms.csv", table), Data(**settings), decode_pictures=True)


def problems(folder, table, **settings):
    with pytest.raises(InputError) as caught:
        read(folder, table, **settings)
    return [problem.replace(str(folder / "idioms.csv"), "") for problem in caught.value.problems]


def numbered(count=20):
    rows = [[f"{language} {number}", language, "m"] for language in ("hi", "bn", "th") for number in range(count)]
    return [["idiom", "language", "meaning"], *rows]


def splits(dataset):
    return {record.id: record.split for record in dataset.records}


def test_cells_reach_their_fields(folder):
    dataset = read(folder, TABLE)
    first, _, last = dataset.records
    assert (first.meaning, first.literal, first.tones) == (TABLE[1][2], "a horse's egg", ("Fear", "Deception"))
    assert (last.idiom, last.meaning, last.literal, last.tones, last.image) == ("NA", "null", None, (), None)
    assert dataset.pictures == {"images/a.png": folder / "images/a.png"}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_gives_the_same_records(folder, way):
    saved = read_corpus(WAYS[way](folder, TABLE), Data(), decode_pictures=True)
    assert saved.records == read(folder, TABLE).records


def test_every_way_of_typing_gives_the_same_records(folder):
    typed = [
        ["Idiom", "Language", "Idiomatic Understanding", "Literal Translation", "Ground Truth", "Image"],
        [
            unicodedata.normalize("NFD", TABLE[1][0]),
            "Bengali",
            *TABLE[1][2:4],
            "['Deception', 'Fear']",
            "images\\a.png",
        ],
        [" น้ำตาตกใน ", "THAI", "Hidden\ngrief.", "tears  fall inside", "sorrow", "./Images/A.PNG"],
        ["NA", "हिन्दी", "null", " ", "[]", ""],
    ]
    assert content_digest(read(folder, typed)) == content_digest(read(folder, TABLE))


def test_columns_can_be_mapped_and_unread_ones_are_named(folder):
    table = [["phrase", "tongue", "gloss", "litteral"], ["a", "en", "b", "c"]]
    dataset = read(folder, table, columns={"idiom": "phrase", "language": "tongue", "meaning": "gloss"})
    assert (dataset.records[0].idiom, dataset.records[0].meaning) == ("a", "b")
    assert "not read: 'litteral'" in dataset.warnings[0]


def test_a_corpus_needs_a_language_column(folder):
    assert "no column 'language'" in problems(folder, [["idiom", "meaning"], ["a", "b"]])[0]


@pytest.mark.parametrize("text", ["Fear; Deception", "deception, fear", "['Fear', 'Deception']", "FEAR|Deception|fear"])
def test_tones_as_people_write_them(text):
    assert parse_tones(text) == ("Fear", "Deception")


def test_an_empty_tones_cell_means_no_tone_only_in_a_language_that_has_tones(folder):
    cells = [("hi", "Humorous"), ("hi", ""), ("hi", "unlabelled"), ("th", "")]
    table = [["idiom", "meaning", "language", "tones"], *([f"i{at}", "m", *row] for at, row in enumerate(cells))]
    dataset = read(folder, table)
    assert [record.tones for record in dataset.records] == [("Humor",), (), None, None]
    assert "1 rows have an empty tones cell" in dataset.warnings[0]


def test_languages_are_named_exactly_or_refused():
    codes = {"Hindi": "hi", "HIN": "hi", "Bangla": "bn", "ไทย": "th", "th.": "th", "Thai (th)": "th", "pt_br": "pt-BR"}
    assert {name: language_code(name) for name in codes} == codes
    for name in ("Malayalm", "Hindi/Urdu", "xx", ""):
        with pytest.raises(InputError, match="not a language"):
            language_code(name)


def test_all_mistakes_are_listed_together_by_row(folder):
    (folder / "images/broken.png").write_text("not a picture")
    table = [
        ["id", "idiom", "language", "meaning", "tones", "image", "split"],
        ["1", "Cold feet", "en", "m", "Fear", "images/a.png", "train"],
        ["2", "b", "en", "m", "Feer", "images/absent.png", "train"],
        ["3", "??? ?? ????", "hi", "m", "", "images/broken.png", "dev"],
        ["4", "cold feet!", "en", "m", "", "../a.png", "test"],
        ["4", "e", "Hindo", "", "", "", "holdout"],
        ["6", "f", "en", "#NAME?", "", "", ""],
        ["7", "g", "en", "one", "two", "", "", "test"],
    ]
    expected = [
        (3, "'Feer'; did you mean 'Fear'"),
        (3, "'images/absent.png' is missing"),
        (4, "legacy encoding"),
        (4, "broken.png is broken"),
        (5, "in two splits: test here, and train"),
        (5, "outside the data folder"),
        (6, "id '4' is already used"),
        (6, "'Hindo' is not a language"),
        (6, "meaning is empty"),
        (6, "unknown split 'holdout'"),
        (7, "split is empty"),
        (7, "spreadsheet error"),
        (8, "has 8 cells"),
    ]
    found = problems(folder, table)
    assert len(found) == len(expected)
    for row, cause in expected:
        assert any(problem.startswith(f", row {row}: ") and cause in problem for problem in found), cause


def test_pictures_are_decoded_only_on_request(folder):
    (folder / "images/a.png").write_text("not a picture")
    assert len(read_corpus(save_text(folder / "t.csv", TABLE), Data(), decode_pictures=False).records) == 3


def test_the_split_is_seeded_and_stratified(folder):
    dataset = read(folder, numbered())
    sizes = Counter((record.language, record.split) for record in dataset.records)
    for language in ("hi", "bn", "th"):
        assert [sizes[language, name] for name in ("train", "validation", "test")] == [14, 4, 2]
    assert splits(read(folder, numbered(), split={"seed": 1})) != splits(dataset)
    halves = read(folder, numbered(), split={"train": 1, "validation": 0, "test": 1})
    assert Counter(splits(halves).values()) == {"train": 30, "test": 30}


def test_duplicates_stay_together_and_ids_ignore_the_order_of_rows(folder):
    header, *rows = numbered()
    rows += [[f"{idiom.upper()}!", language, "another"] for idiom, language, _ in rows] + rows[:5]
    records = read(folder, [header, *rows]).records
    assert len({record.id for record in records}) == len(rows)
    assert [record.split for record in records[:60]] == [record.split for record in records[60:120]]
    assert set(read(folder, [header, *rows[::-1]]).records) == set(records)


def test_the_files_own_split_and_ids_win(folder):
    table = [
        ["id", "idiom", "language", "meaning", "split"],
        ["07", "a", "en", "m", "Dev"],
        ["x", "b", "en", "m", "test"],
    ]
    assert splits(read(folder, table)) == {"07": "validation", "x": "test"}
    assert "data.split.seed: has no effect" in problems(folder, table, split={"seed": 3})[0]


def test_languages_and_limit_narrow_the_data_without_moving_a_row(folder):
    whole = splits(read(folder, numbered())).items()
    thai = read(folder, numbered(), languages=["Thai"])
    assert [record.language for record in thai.records] == ["th"] * 20 and splits(thai).items() < whole
    sample = read(folder, numbered(), limit=30)
    assert Counter(splits(sample).values()) == {"train": 21, "validation": 6, "test": 3}
    assert splits(sample).items() < whole
    assert "no rows in 'Tamil'" in problems(folder, numbered(), languages=["Tamil"])[0]


def test_a_held_out_language_is_the_whole_test_split_and_never_trained_on(folder):
    dataset = read(folder, [*numbered(), ["th 0", "hi", "a loan"]], held_out_language="Thai")
    assert len(dataset.records) == 60 and "1 rows in other languages are left out" in dataset.warnings[0]
    assert all((record.split == "test") == (record.language == "th") for record in dataset.records)
    assert "left to train on" in problems(folder, numbered(), held_out_language="th", languages=["th"])[0]


def test_the_starter_corpus_is_complete():
    dataset = read_corpus(STARTER, Data(), decode_pictures=True)
    assert Counter(record.language for record in dataset.records) == {"hi": 30, "bn": 30, "th": 30}
    assert {tone for record in dataset.records for tone in record.tones} == set(TONES)
    assert not dataset.warnings
    scenes = {f"images/{line.split()[0]}.png" for line in (STARTER / "scenes.txt").read_text("utf-8").splitlines()}
    quickstart = read_corpus(STARTER.with_name("quickstart.csv"), Data(), decode_pictures=True)
    pictures = {*dataset.pictures.values(), *quickstart.pictures.values()}
    assert {f"images/{path.name}" for path in pictures} == scenes
    assert len({path.read_bytes() for path in pictures}) == len(scenes)
    for record in dataset.records:
        script = {"hi": "DEVANAGARI", "bn": "BENGALI", "th": "THAI"}[record.language]
        assert all(letter in " -" or unicodedata.name(letter).startswith(script) for letter in record.idiom)


@pytest.mark.parametrize(("name", "count"), [("english-idioms", 100), ("wiktionary", 510)])
def test_real_corpora_are_read_whole(real_data, name, count):
    assert len(read_corpus(real_data / name, Data(), decode_pictures=False).records) == count
