"""Files as researchers publish and save them."""

import datetime
import json
import shlex
import time
import zipfile

import openpyxl
import pytest

from idiomgrid.builtin.entail.reading import read_claims
from idiomgrid.builtin.explain.corpus import read_corpus
from idiomgrid.cli import main
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data
from tests.data.saving import save_lines, save_parquet, save_text, save_workbook

HEADER = ["idiom", "language", "meaning"]
CLAIM = {"premise": "It was easy.", "hypothesis": "It was a piece of cake."}


def read(path, reader=read_corpus, **settings):
    return reader(path, Data(**settings), decode_pictures=True)


def problems(path, reader=read_corpus, **settings):
    with pytest.raises(InputError) as caught:
        read(path, reader, **settings)
    return caught.value.problems


def options_in(message):
    """Each `--set` that a message shows, as a shell would pass it on."""
    return [word for part in message.split("--set ")[1:] for word in ("--set", next(iter(words_of(part))))]


def words_of(text):
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    return lexer


def test_the_options_that_an_error_shows_mend_a_file_of_one_language(tmp_path, capsys):
    path = save_text(tmp_path / "t.csv", [["Expression", "Meaning: English"], ["दाल गलना", "to succeed"]])
    options = options_in("\n".join(problems(path)))
    assert main(["data", "explain", str(path), "--json", *options]) == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["idiom"], record["language"], record["meaning"]) == ("दाल गलना", "hi", "to succeed")


@pytest.mark.parametrize("heading", ["rating", "literal gloss", "meaning_id", "notes"])
def test_an_unlikely_column_is_not_suggested(tmp_path, heading):
    [problem] = problems(save_text(tmp_path / "t.csv", [["idiom", heading], ["a", "b"]]), language="en")
    assert "meant?" not in problem and "--set data.columns.meaning=HEADING" in problem


def test_a_rows_own_language_beats_the_setting_aloud(tmp_path):
    dataset = read(save_text(tmp_path / "t.csv", [HEADER, ["a", "", "m"], ["b", "th", "n"]]), language="Hindi")
    assert [record.language for record in dataset.records] == ["hi", "th"]
    assert "1 rows name another language" in dataset.warnings[0]


@pytest.mark.parametrize("save", [save_lines, save_parquet, json.dumps, repr])
def test_several_meanings_are_several_references(tmp_path, save):
    entry = {
        "idiom": "draw a blank",
        "meaning": ["to find nothing", " ", "to fail to recall"],
        "literal": "pull a void",
    }
    if save in (json.dumps, repr):
        path = save_text(tmp_path / "t.csv", [list(entry), (entry | {"meaning": save(entry["meaning"])}).values()])
    else:
        path = save(tmp_path / ("t.jsonl" if save is save_lines else "t.parquet"), [entry])
    [record] = read(path, language="en").records
    assert record.meanings == ("to find nothing", "to fail to recall")
    assert record.references == (record.description, "Literally: pull a void. Meaning: to fail to recall")


def test_several_explanations_are_several_references(tmp_path):
    path = save_lines(tmp_path / "t.jsonl", [CLAIM | {"label": "entailment", "explanation": ["One.", "Two."]}])
    assert read(path, read_claims).records[0].references == ("Entailment. One.", "Entailment. Two.")


def test_no_list_or_object_becomes_json_text(tmp_path):
    entries = [
        {"idiom": ["a", "b"], "meaning": "m"},
        {"idiom": "c", "meaning": {"en": "m"}},
        {"idiom": "d", "meaning": [{"gloss": "m"}]},
        {"idiom": "e", "meaning": []},
        {"idiom": ["f"], "meaning": "[of a person] shy [informal]"},
    ]
    found = problems(save_lines(tmp_path / "t.jsonl", entries), language="en")
    causes = [
        "row 1: idiom is a list",
        "row 2: meaning holds an object",
        "row 3: meaning holds nested",
        "row 4: meaning is empty",
    ]
    assert len(found) == 4 and all(cause in problem for cause, problem in zip(causes, sorted(found), strict=True))
    [record] = read(save_lines(tmp_path / "t.jsonl", entries[-1:]), language="en").records
    assert (record.idiom, record.meanings) == ("f", ("[of a person] shy [informal]",))


def test_references_keep_their_line_breaks_and_the_training_text_does_not(tmp_path):
    [record] = read(
        save_text(tmp_path / "t.csv", [HEADER, ["a", "en", "to wait, to stall\nto lie, to cheat, to con"]])
    ).records
    assert record.references == ("to wait, to stall\nto lie, to cheat, to con",)
    assert record.description == "to wait, to stall to lie, to cheat, to con"


def test_one_lost_character_is_named_and_a_lost_text_refused(tmp_path):
    dataset = read(save_text(tmp_path / "t.csv", [HEADER, ["a", "en", "m"], ["b", "en", "one\ufffds own"]]))
    assert len(dataset.records) == 2 and dataset.warnings[0].endswith("t.csv, row 3")
    for lost in ("\ufffd\ufffd\ufffd \ufffd\ufffd", "दिल".encode().decode("cp1252")):
        assert "row 2" in problems(save_text(tmp_path / "t.csv", [HEADER, [lost, "hi", "m"]]))[0]


@pytest.mark.parametrize("mark", [",", ", ", ";", "\t"])
@pytest.mark.parametrize("last", ['c|en|three"', 'c"|en|three'])
def test_rows_inside_stray_quotation_marks_are_named(tmp_path, mark, last):
    lines = ["idiom|language|meaning", "z|en|zero", 'a|en|"one', "b|en|two", last, "d|en|four"]
    (tmp_path / "t.csv").write_text("\n".join(lines).replace("|", mark))
    [problem] = problems(tmp_path / "t.csv")
    assert "row 3: a quoted cell runs over 3 lines" in problem


def test_with_two_columns_swallowed_rows_are_a_warning(tmp_path):
    (tmp_path / "t.csv").write_text('idiom,meaning\na,"one\nb,two"\n')
    assert "row 2: a quoted cell runs over 2 lines" in read(tmp_path / "t.csv", language="en").warnings[0]


def test_errors_dates_and_formulas_never_computed_are_named(tmp_path):
    book = openpyxl.Workbook()
    book.active.append([*HEADER, "literal", "notes"])
    for at, cell in enumerate(["#DIV/0!", "=UPPER(A3)", datetime.date(2026, 7, 24), "=B5", '=""']):
        book.active.append([f"i{at}", "en", "m", cell, "#REF!"])
    book.save(tmp_path / "written.xlsx")
    # What a spreadsheet program adds once it has computed the last two.
    results = {b"><f>B5</f><v></v>": b' t="str"><f>B5</f><v>en</v>', b'><f>""</f><v></v>': b' t="str"><f>""</f><v></v>'}
    with zipfile.ZipFile(tmp_path / "written.xlsx") as source, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as target:
        for name in source.namelist():
            content = source.read(name).replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
            for written, computed in results.items():
                content = content.replace(written, computed)
            target.writestr(name, content)
    causes = [
        "row 2: literal holds the spreadsheet error #DIV/0!",
        "row 3: literal holds a formula",
        "row 4: literal holds the date",
    ]
    assert all(cause in problem for cause, problem in zip(causes, problems(tmp_path / "t.xlsx"), strict=True))


def test_sheets_left_out_are_named_with_the_option_that_reads_them(tmp_path, capsys):
    sheets = {"Turkish": [HEADER, ["a", "tr", "m"]], "Thai": [["meaning", "idiom"], ["n", "b"]], "empty": []}
    path = save_workbook(tmp_path / "t.xlsx", **sheets)
    [warning] = read(path).warnings
    assert "only the sheet 'Turkish' is read, not 'Thai';" in warning
    assert main(["data", "explain", str(path), "--json", *options_in(warning)]) == 0
    records = map(json.loads, capsys.readouterr().out.splitlines())
    assert [(record["idiom"], record["language"]) for record in records] == [("a", "tr"), ("b", "th")]
    assert "did you mean 'Thai'" in problems(path, sheets=["Thia"])[0]


def test_sheets_that_are_read_together_may_be_the_splits(tmp_path):
    path = save_workbook(
        tmp_path / "t.xlsx", **{name: [["idiom", "meaning"], [name, name]] for name in ("train", "dev", "more")}
    )
    records = read(path, language="en", sheets=["train", "dev"]).records
    assert [(record.split, record.language) for record in records] == [("train", "en"), ("validation", "en")]
    assert "have no split, while others do" in problems(path, language="en", sheets=["train", "more"])[0]


def test_a_far_cell_costs_little(tmp_path):
    book = openpyxl.Workbook()
    for row in (HEADER, ["a", "en", "m"]):
        book.active.append(row)
    book.active["XFD1048576"] = " "
    book.save(tmp_path / "t.xlsx")
    started = time.process_time()
    assert len(read(tmp_path / "t.xlsx").records) == 1
    assert time.process_time() - started < 5


@pytest.mark.parametrize("answers", [{}, {"label": "", "explanation": ""}, {"label": None, "explanation": None}])
def test_a_blind_file_is_called_one(tmp_path, answers):
    [problem] = problems(save_lines(tmp_path / "test.jsonl", [CLAIM | answers] * 2), read_claims)
    assert "this is a blind file, without answers, which cannot be scored" in problem


def test_text_is_read_without_its_pictures_unless_they_are_to_be_decoded(tmp_path):
    path = save_text(
        tmp_path / "test.csv", [["path", "claim", "label", "explanation"], ["a\\1.png", "c", "entailment", "e"]]
    )
    dataset = read_claims(path, Data(), decode_pictures=False)
    assert dataset.records[0].image == "a/1.png" and dataset.lacks_pictures and not dataset.pictures
    assert "is missing" in problems(path, read_claims)[0]


def test_an_ods_file_is_read_and_says_that_its_errors_look_empty(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>"
        for row in ([*HEADER, "literal"], ["a", "en", "m"])
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr(
            "content.xml", f'<office:spreadsheet><table:table table:name="s">{rows}</table:table></office:spreadsheet>'
        )
    dataset = read(tmp_path / "t.ods")
    assert dataset.records[0].meaning == "m" and "save the workbook as xlsx" in dataset.warnings[0]
