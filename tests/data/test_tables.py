import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idiomgrid.data import tables, text
from idiomgrid.data.tables import read_table
from idiomgrid.errors import InputError
from tests.data.saving import WAYS, save_lines, save_parquet, save_text, save_workbook

WORDS = st.text("abZ09,;\"'\\=#[]{}é😀क्षिน้ำ\u200c\u200d", min_size=1, max_size=6) | st.sampled_from(
    ["NA", "null", "007"]
)
CELLS = st.lists(WORDS, min_size=1, max_size=3).flatmap(
    lambda words: st.sampled_from(" \n").map(lambda s: s.join(words))
)


def read(path, **options):
    return read_table(path, required=["idiom", "meaning"], **options)


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        read(path, **options)
    return str(caught.value)


def written(tmp_path, content, name="t.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


@given(way=st.sampled_from(list(WAYS)), rows=st.lists(st.tuples(CELLS, CELLS | st.just("")), min_size=1, max_size=4))
def test_any_cells_come_back_however_they_are_saved(tmp_path_factory, way, rows):
    path = WAYS[way](tmp_path_factory.mktemp("table"), [["idiom", "meaning"], *map(list, rows)])
    expected = [tuple(unicodedata.normalize("NFC", cell) for cell in row) for row in rows]
    assert [(row.cells["idiom"], row.cells["meaning"]) for row in read(path)] == expected


@given(way=st.sampled_from(list(WAYS)), damage=st.binary(max_size=8), place=st.floats(0, 1), cut=st.booleans())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path_factory, way, damage, place, cut):
    path = WAYS[way](tmp_path_factory.mktemp("table"), [["idiom", "meaning"], ["a", "b, c"], ["น้ำ", "d"]])
    content = path.read_bytes()
    at = int(place * len(content))
    path.write_bytes(content[:at] + damage + (b"" if cut else content[at + len(damage) :]))
    with suppress(InputError):
        assert all(set(row.cells) == {"idiom", "meaning"} for row in read(path))


@given(st.text())
def test_cleaning_is_final_and_blind_to_the_normal_form(anything):
    cleaned = text.clean(anything)
    assert text.clean(cleaned) == cleaned == text.clean(unicodedata.normalize("NFD", anything))


def test_cleaning_keeps_joiners_and_sara_am():
    for word in ("क्\u200dष", "क्\u200cष", "র\u200d্যাব", "น้\u0e33"):
        assert text.clean(f"\ufeff \x1b[32m{word}\x1b[0m\u200b\xa0") == word


def test_words_that_differ_in_a_vowel_sign_or_tone_mark_do_not_match():
    assert len({text.match_key(word) for word in ("दिल", "दाल", "दल", "ข้าว", "ข่าว")}) == 5


def test_rows_are_numbered_as_a_spreadsheet_shows_them_and_keep_their_raw_cells(tmp_path):
    path = written(tmp_path, 'Title\n\nNote,MEANING,Idiom\nx,"two\nlines",a\n\ny,m,b  \n')
    first, second = read(path, optional=["literal"])
    assert (first.where, second.where) == (f"{path}, row 4", f"{path}, row 6")
    assert (second.header, second.raw) == (["Note", "MEANING", "Idiom"], ["y", "m", "b  "])
    assert second.cells == {"idiom": "b", "meaning": "m", "literal": ""}
    assert second.positions == {"idiom": 2, "meaning": 1}


def test_numbers_lists_and_nulls_become_text(tmp_path):
    entries = [{"idiom": 7.0, "meaning": ["ก", "b"]}, {"idiom": 0.5, "meaning": None}]
    for path in (save_lines(tmp_path / "t.jsonl", entries), save_parquet(tmp_path / "t.parquet", entries)):
        assert [list(row.cells.values()) for row in read(path)] == [["7", '["ก", "b"]'], ["0.5", ""]]


def test_a_mapping_beats_our_name_which_beats_an_alias(tmp_path):
    path = save_text(tmp_path / "t.csv", [["idiom", "sense", "meaning", "gloss"], ["i", "s", "m", "g"]])
    aliases = {"meaning": ["sense"]}
    assert read(path, aliases=aliases)[0].cells["meaning"] == "m"
    assert read(path, aliases=aliases, columns={"meaning": "Gloss"})[0].cells["meaning"] == "g"
    assert "did you mean 'meaning'" in refusal(path, columns={"meanings": "gloss"})
    assert "no column 'word for word'" in refusal(path, optional=["literal"], columns={"literal": "word for word"})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "holds no table"),
        ("t.csv", "idiom,meaning\n\n", "no rows"),
        ("t.csv", "idiom;meening\na;b\n", "no column 'meaning'; is 'meening' meant"),
        ("t.csv", "idiom,meaning,Meaning\na,b,c\n", "could each be 'meaning'"),
        ("t.csv", "idiom,meaning\na,b\nc,d, e\n", "row 3: has 3 cells but the header has 2"),
        ("t.csv", "idiom,meaning,note\na,b,\nc,d, e,\n", "row 3: has 4 cells"),
        ("t.csv", 'idiom,meaning\na,"b\nc,d\n', "row 2: a cell opens with a quotation mark"),
        ("t.csv", "idiom,meaning\nน้ำ,water\n".encode("cp874"), "line 2: is not UTF-8"),
        ("t.csv", "idiom,meaning\na," + "b" * 200_000, "row 2: meaning is longer than the limit"),
        ("t.jsonl", '{"idiom": "a", "meaning": "b"}\n{"idiom": \n', "row 2: is not valid JSON"),
        ("t.jsonl", '{"idiom": "a", "meaning": "b"}\n3\n', "row 2: is not a JSON object"),
        ("t.xlsx", "idiom,meaning\na,b\n", "not a readable workbook"),
        ("t.parquet", "idiom,meaning\na,b\n", "not a readable Parquet"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_file_is_refused_with_the_cause(tmp_path, name, content, message):
    assert message in refusal(written(tmp_path, content, name))


def test_two_sheets_with_a_table_are_not_guessed_between(tmp_path):
    table = [["idiom", "meaning"], ["a", "b"]]
    message = refusal(save_workbook(tmp_path / "t.xlsx", old=table, new=table))
    assert "'old'" in message and "'new'" in message


def test_limits(tmp_path, monkeypatch):
    path = written(tmp_path, "idiom,meaning\na,b\nc,d\n")
    monkeypatch.setattr(tables, "MAX_ROWS", 2)
    assert len(read(path)) == 2
    monkeypatch.setattr(tables, "MAX_ROWS", 1)
    assert "limit of 1 rows" in refusal(path)
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 5)
    assert "larger than the limit" in refusal(path)
    assert "no such file" in refusal(tmp_path / "absent.csv")
