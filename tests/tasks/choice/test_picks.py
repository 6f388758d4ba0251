"""What is picked: under rotation, after an unread reply, and as a user's metric sees it."""

import random
import re

import pytest

from idiomgrid.builtin.choice.orders import as_shown, reordered, reversed_order, rotations
from idiomgrid.builtin.choice.protocol import ChoiceProtocol
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.engine.scoring.stored import read_items
from idiomgrid.store.artifacts import Store
from tests import grids, tiny
from tests.judges.scripted import completion, scripted_endpoint
from tests.tasks.choice.test_choice_task import lettered
from tests.tasks.choice.test_protocols import run, table

ABOUT_ALL = [
    *["All of the above", "none of the above.", "None of these", "Both", "All the options are correct"],
    *["उपरोक्त सभी", "इनमें से कोई नहीं", "উপরের সবগুলো", "কোনোটিই নয়", "উভয়ই", "ถูกทุกข้อ", "ไม่มีข้อใดถูก"],
]
ABOUT_TWO = {
    "ABCDE": ["Both {} and {}", "{} or {}", "{}, but not {}", "{} dan {} benar", "{} और {} दोनों"],
    "abcde": ["({}) & ({})", "neither {} nor {}"],
    "12345": ["Both {} and {}", "Options {}, {}"],
    "কখগঘঙ": ["{} ও {} উভয়ই"],
    "กขคงจ": ["ข้อ {} และ {}", "ข้อ{}และข้อ{}"],
}
ORDINARY = [
    "a piece of cake",
    "above board",
    "all ears",
    "Plan B",
    "none the wiser",
    "2 days",
    "A hard nut",
    "ง่ายมาก",
    "উভয় সংকট",
]


def question(options, context="?"):
    return Question(id="1", language="en", context=context, options=options, answer=len(options) - 1)


@pytest.mark.parametrize("seed", range(4))
def test_an_option_means_the_same_in_every_order_that_is_shown(seed):
    draw = random.Random(seed)
    for _ in range(200):
        options = draw.sample(ORDINARY, draw.randint(2, 4))
        place = draw.randint(2, len(options))
        if draw.random() < 0.5:
            text, named = draw.choice(ABOUT_ALL), None
        else:
            labels, named = draw.choice(list(ABOUT_TWO)), draw.sample(range(place), 2)
            text = draw.choice(ABOUT_TWO[labels]).format(*(labels[index] for index in named))
        options.insert(place, text)
        asked = question(options, context=str(draw.random()))
        shown = [reordered(asked, order) for order in [*rotations(asked), reversed_order(asked)]]
        for one in [*shown, as_shown(asked, ChoiceProtocol(rotates=True))]:
            assert one.description == asked.description
            if named:
                assert [one.options[index] for index in named] == [options[index] for index in named], options
            else:
                assert set(one.options[: one.options.index(text)]) == set(options[:place]), options
        if not named:
            assert len({one.options[0] for one in shown}) == place, "the options above it still take every place"


def test_ordinary_options_take_every_place():
    assert [sorted(places) for places in zip(*rotations(question(ORDINARY)), strict=True)] == [list(range(9))] * 9


@pytest.mark.parametrize("choice", [{}, {"format": "generate"}])
def test_a_model_that_reads_the_options_as_shown_is_always_right(tmp_path, choice):
    rows = [
        "sweet,jam,honey,salt,Both A and B,D",
        "sweet too,jam,honey,sugar,All of the above,D",
        "s,ink,jam,oak,fog,B",
    ]
    header = "context,option1,option2,option3,option4,answer,split"
    (tmp_path / "items.csv").write_text("\n".join([header, *(f"{row},test" for row in rows)]))

    def script(body):
        letters, sweet = lettered(body)[1], {"jam", "honey", "sugar"}
        texts = list(letters)
        for place, text in enumerate(texts):
            covered = {"Both A and B": texts[:2], "All of the above": texts[:place]}.get(text, [])
            if len(covered) > 1 and sweet >= set(covered):
                return completion(letters[text])
        return completion(next(letters[text] for text in texts if text in sweet))

    with scripted_endpoint(script) as url:
        summary, _ = run(tmp_path, models=[{"id": "m", "base_url": url, "likelihoods": False}], choice=choice)
    assert summary.scores["accuracy"] == 1


def items(folder):
    return read_items(Store(folder / "store"), grids.cell(folder / "store", "zero_shot").score).to_pylist()


def test_an_unread_reply_is_asked_once_more_and_then_counted(tmp_path):
    second_turns = []

    def script(body):
        text, letters = lettered(body)
        word = re.search(r"Like (\w+)", text)[1]
        is_second = len(body["messages"]) > 1
        if is_second:
            second_turns.append(body["messages"][1]["content"])
        if word == "oak" or (word == "fog" and not is_second):
            return completion("Hard to say.")
        return completion(letters[word.upper()])

    with scripted_endpoint(script) as url:
        served = {"id": "m", "base_url": url, "likelihoods": False}
        summary, _ = run(table(tmp_path), models=[served], choice={"format": "generate"})
    assert second_turns == ["Hard to say."] * 6
    assert (summary.unread, summary.replies, summary.scores["accuracy"]) == (3, 18, pytest.approx(5 / 6))
    found = {item["id"]: (item["unread"], item["picks.accuracy"]) for item in items(tmp_path)}
    assert (found["oak"], found["fog"]) == ((3, [None] * 3), (0, [1] * 3))


OWN_METRICS = """
import idiomgrid

@idiomgrid.metric("own_accuracy", range=(0, 1))
def own_accuracy(prediction, item):
    return float(prediction == item.options[item.answer])
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.causal_lm(tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize(
    ("headline", "settings"),
    [
        ("accuracy_norm", {}),
        ("accuracy_pmi", {}),
        ("accuracy", {"choice": {"format": "letters", "other_prompts": ["{options}\n{context}"]}}),
    ],
)
def test_a_users_accuracy_equals_the_headline_on_every_item_and_floor(tmp_path, model, headline, settings):
    (tmp_path / "own.py").write_text(OWN_METRICS)
    scoring = {"headline": headline, "metrics": ["accuracy", "own_accuracy"]}
    summary, _ = run(table(tmp_path), models=[model], plugins=["own.py"], scoring=scoring, **settings)
    for item in items(tmp_path):
        assert item["statistics.own_accuracy"] == pytest.approx(item[f"statistics.{headline}"])
        assert item["picks.own_accuracy"] == item[f"picks.{headline}"]
    assert headline == "accuracy" or summary.scores["own_accuracy"] != summary.scores["accuracy"]
    floors = {name: one.scores for name, one in summary.baselines.items() if headline in one.scores}
    assert floors.keys() >= {"chance", "majority", "longest"} | (
        {"options_only"} if headline != "accuracy_pmi" else set()
    )
    assert floors.keys() == {name for name, one in summary.baselines.items() if "own_accuracy" in one.scores}
    for scores in floors.values():
        assert scores["own_accuracy"] == pytest.approx(scores[headline])


def test_a_users_metric_alone_gets_the_picks_and_floors_of_accuracy(tmp_path, model):
    (tmp_path / "own.py").write_text(OWN_METRICS)
    usual, _ = run(table(tmp_path), models=[model], choice={"format": "letters"})
    scoring = {"metrics": ["own_accuracy"]}
    own, _ = run(tmp_path, models=[model], choice={"format": "letters"}, plugins=["own.py"], scoring=scoring)
    assert own.scores == {"own_accuracy": pytest.approx(usual.scores["accuracy"])}
    assert own.baselines["options_only"].scores == {"own_accuracy": usual.baselines["options_only"].scores["accuracy"]}


def test_a_rule_of_thumb_that_avoids_one_mistake_sets_no_floor(tmp_path, model):
    """The shortest option is never the longest, so that floor would be a share of 0, which no row can beat."""
    shortest = OWN_METRICS.replace("item.options[item.answer]", "min(item.options, key=len)")
    (tmp_path / "own.py").write_text(shortest.replace("range=(0, 1)", "range=(0, 1), higher_is_better=False"))
    summary, _ = run(table(tmp_path), models=[model], plugins=["own.py"], scoring={"metrics": ["own_accuracy"]})
    assert summary.baselines.keys() == {"chance", "options_only"}
    assert summary.baselines["chance"].scores == {"own_accuracy": pytest.approx(1 / 3)}
