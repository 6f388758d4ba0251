"""A user's own multiple-choice file."""

import json

import pytest
from PIL import Image

from idiomgrid.builtin.choice.questions import read_questions
from idiomgrid.data.records import Record
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data

HEADER = "context,option1,option2,option3,answer\n"


def read(folder, text, name="test.csv", **settings):
    (folder / name).write_text(text, encoding="utf-8")
    return read_questions(folder / name, Data(**settings), decode_pictures=True)


def rows(*answers, options="hot,cold,mild"):
    return HEADER + "".join(f"item {number},{options},{answer}\n" for number, answer in enumerate(answers))


def answers(dataset):
    return [question.answer for question in sorted(dataset.records, key=lambda question: question.context)]


@pytest.mark.parametrize(
    ("given", "settings"),
    [
        (["hot", "Cold.", "mild"], {}),
        (["option1", "Option 2", "option_3"], {}),
        (["A", "b", "(C)"], {}),
        (["0", "1", "2"], {}),
        (["1", "2.0", "3"], {}),
        (["hot", "2", "C"], {"first_option": 1}),
        (["hot", "1", "2"], {"first_option": 0}),
        (["क", "(ख)", "ग."], {}),
        (["ক", "খ)", "গ।"], {}),
        (["ก", "ข", "ค"], {}),
        (["१", "২", "๓"], {}),
        (["[0]", "[1]", "[2]"], {}),
        (["['hot']", "['B']", "['option3']"], {}),
    ],
)
def test_an_answer_is_a_text_a_column_a_letter_or_a_number(tmp_path, given, settings):
    assert answers(read(tmp_path, rows(*given), **settings)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (rows("hot", "warm"), {}, "row 3: 'warm' names none of the 3 options"),
        (rows("[0]", '"[0, 2]"'), {}, "row 3: has several answers"),
        (rows("[0]", "[]"), {}, "row 3: answer is empty"),
        (rows("ก", "ง"), {}, "row 3: 'ง' names none"),
        (rows("A", "D"), {}, "row 3: 'D' names none"),
        (rows("0", "-1"), {}, "row 3: '-1' names none"),
        (rows("1", "2"), {}, "row 2: '1' could count options from 0 or from 1; set data.first_option"),
        (rows("0", "3"), {}, "row 3: '3' counts options from 1, but .*row 2 counts from 0"),
        (rows("1", "0"), {"first_option": 1}, r"row 3: '0' names none of the 3 options \(numbers start at 1\)"),
        (rows("A", options="B,A,C"), {}, "row 2: 'A' names option2 by its text and option1 by its letter"),
        (rows("1", "2", "3", options="2,3,1"), {}, "row 2: '1' could be an option's text or its position"),
        (rows("1", "2", options="2,1,3"), {}, "row 3: '2' could be an option's text or its position"),
        (rows("A", options="a.png,b/c.JPG,neither"), {}, "row 2: the option 'a.png' is a picture's path"),
        (rows("hot", options="hot,,"), {}, "row 2: has 1 option; a choice needs at least two"),
        (rows("hot", options="hot,,mild"), {}, "row 2: option2 is empty"),
        (rows("A", ""), {}, "row 3: answer is empty"),
        (rows("", ""), {}, "blind file"),
        (HEADER + ",hot,cold,mild,A\n", {}, "row 2: context is empty"),
        ("context,first,second,answer\nx,hot,cold,A\n", {}, "needs the columns option1"),
        ("context,option0,option1,option2,answer\nx,hot,cold,mild,1\n", {}, "'option0' would be left out"),
        ("context,options,answer\nx,hot;cold,A\n", {}, "row 2: options is 'hot;cold'; write a list"),
    ],
)
def test_a_mistake_is_named_with_its_row(tmp_path, text, settings, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, **settings)


def test_options_that_are_numbers_are_read_as_the_whole_file_can_be(tmp_path):
    assert answers(read(tmp_path, rows("7", "2", "1", options="2,7,1"))) == [1, 0, 2]
    assert answers(read(tmp_path, rows("2", "1", options="2,7,1"), first_option=1)) == [1, 0]


def test_a_list_of_options_may_vary_in_length_and_a_context_keeps_its_lines(tmp_path):
    lines = [
        {"context": "a\nb", "options": ["x, y", "z"], "answer": 0},
        {"context": "c", "options": ["x", 5, "z"], "answer": 2},
    ]
    dataset = read(tmp_path, "\n".join(map(json.dumps, lines)), "test.jsonl")
    found = {question.context: (question.options, question.description) for question in dataset.records}
    assert found == {"a\nb": (("x, y", "z"), "x, y"), "c": (("x", "5", "z"), "z")}


def test_mapped_columns_keep_their_own_names_for_answers_and_prompts(tmp_path):
    columns = {"context": "phrase", "option1": "left", "option2": "right", "answer": "gold"}
    [question] = read(tmp_path, "phrase,right,left,gold,topic\nx,r,l,right,sea\n", columns=columns).records
    assert (question.options, question.answer) == (("l", "r"), 1)
    assert question.columns.items() >= {"phrase": "x", "left": "l", "option2": "r", "topic": "sea"}.items()
    assert "gold" not in question.columns


def test_identical_options_are_counted_aloud(tmp_path):
    dataset = read(tmp_path, HEADER + "a,x,y,z,A\nb,x,x,z,A\nc,x,x,z,C\n")
    [warning] = dataset.warnings
    assert "2 rows have identical options" in warning
    assert "row 3" in warning
    assert [question.context for question in dataset.records if question.has_twin_answer] == ["b"]


def test_a_pair_stays_together_but_rows_with_the_same_labels_do_not(tmp_path):
    text = "context,option1,option2,answer,pair\n" + "".join(f"c{n},yes,no,{n % 2},{n // 2}\n" for n in range(40))
    records = read(tmp_path, text, "mine.csv").records
    assert len(set(Record.groups(records))) == 20
    assert len({(question.pair, question.split) for question in records}) == 20
    assert {question.split for question in records} == {"train", "validation", "test"}


@pytest.mark.parametrize(
    "cell",
    [
        """['a, b' "it's"]""",
        """['a, b'\n "it's"]""",
        """array(['a, b', "it's"], dtype=object)""",
        """[np.str_('a, b'), np.str_("it's")]""",
        """['a, b' "it's" None]""",
        """('a, b', "it's")""",
    ],
)
def test_a_list_is_read_as_pandas_writes_it(tmp_path, cell):
    quoted = cell.replace('"', '""')
    [question] = read(tmp_path, f'context,choices,label\nx,"{quoted}",0\n').records
    assert question.options == ("a, b", "it's")


def test_a_question_may_have_several_pictures_and_pictures_as_options(tmp_path):
    for width, name in enumerate("abcd", 1):
        Image.new("RGB", (width, 2)).save(tmp_path / f"{name}.png")
    row = {"context": "", "images": ["a.png", "B.png"], "options": ["c.png", "d.png"], "answer": "d.png"}
    dataset = read(tmp_path, json.dumps(row), "test.jsonl")
    [question] = dataset.records
    assert [dataset.pictures[name].stem for name in question.images + question.option_images] == list("abcd")
    assert (len(question.images), question.answer) == (2, 1)
    assert len(dataset.pictures) == 4 and ".png" not in f"{question.options} {question.columns}"
    with pytest.raises(InputError, match=r"row 1: picture 'e\.png' is missing"):
        read(tmp_path, json.dumps(row | {"options": ["e.png", "d.png"]}), "test.jsonl")
