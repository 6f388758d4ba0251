"""Questions made from a corpus, which neither a literal reading nor a rule that ignores the idiom can pass."""

import csv

import pandas as pd
import pytest

import idiomgrid
from idiomgrid.api.metrics.registry import METRICS
from idiomgrid.api.tasks.base import TASKS
from idiomgrid.builtin.choice.kinds import shares_by_kind
from idiomgrid.builtin.choice.orders import rotations
from idiomgrid.builtin.choice.questions import read_questions
from idiomgrid.builtin.choice.trials import Trial, row_of
from idiomgrid.builtin.literal_trap.questions import read_traps
from idiomgrid.data.splits import partitions
from idiomgrid.engine.scoring.stored import read_summary
from idiomgrid.errors import InputError
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.importing import Source
from idiomgrid.spec.data import Data
from idiomgrid.spec.shipped import SHIPPED
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from tests import grids
from tests.data.saving import save_lines

STARTER = SHIPPED / "starter/idioms.csv"
with STARTER.open(encoding="utf-8") as file:
    ROWS = [{name: row[name] for name in ("idiom", "language", "literal", "meaning")} for row in csv.DictReader(file)]


def traps(folder, rows=ROWS, **settings):
    return read_traps(save_lines(folder / "t.jsonl", rows), Data(**settings), decode_pictures=True)


def option(question, kind):
    return question.options[question.option_kinds.index(kind)]


def test_the_options_are_both_readings_of_two_idioms_of_one_language(tmp_path):
    questions, rows = traps(tmp_path).records, {row["idiom"]: row for row in ROWS}
    assert len(questions) == len(ROWS)
    for question in questions:
        own, other = rows[question.context], rows[question.other_idiom]
        written = [row[name].rstrip(".").lower() for row in (own, other) for name in ("meaning", "literal")]
        kinds = ["meaning", "literal", "other meaning", "other literal"]
        assert [option(question, kind).lower() for kind in kinds] == written and len(set(written)) == 4
        assert question.description == option(question, "meaning") and own["language"] == other["language"]
        assert not any(text.endswith(".") or text[0].isupper() for text in question.options)


def test_no_rule_that_ignores_the_idiom_passes_a_half_and_the_order_of_rows_decides_nothing(tmp_path):
    questions = traps(tmp_path).records
    answers = {}
    for question in questions:
        answers.setdefault(question.options, []).append(question.answer)
    assert all(len(set(its)) == len(its) == 2 for its in answers.values())
    assert {question.answer for question in questions} == {0, 1, 2, 3}
    assert set(traps(tmp_path, ROWS[::-1]).records) == set(questions)


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (ROWS[1:], {}),
        (ROWS[1:], {"cross_validation": 3}),
        (ROWS[1:], {"held_out_language": "th"}),
        ([row | {"split": ["train", "validation", "test"][at % 3]} for at, row in enumerate(ROWS[1:])], {}),
    ],
)
def test_no_idiom_is_on_two_sides_of_a_split_even_as_an_option(tmp_path, rows, settings):
    for part in partitions(traps(tmp_path, rows, **settings).records, "test"):
        sides = [part.train, part.validation, part.evaluated]
        idioms = [{name for one in side for name in (one.context, one.other_idiom)} for side in sides]
        assert all(idioms) and len(set.union(*idioms)) == sum(map(len, idioms))


def test_idioms_that_give_no_fair_question_are_counted_aloud(tmp_path):
    rows = [
        {"idiom": "kick the bucket", "literal": "strike a pail", "meaning": "to die suddenly"},
        {"idiom": "buy the farm", "literal": "pay for land", "meaning": "To die suddenly."},
        {"idiom": "cold feet", "literal": "", "meaning": "doubt"},
    ]
    with pytest.raises(InputError, match="gives no question"):
        traps(tmp_path, rows, language="en")
    dataset = traps(tmp_path, rows + ROWS[:2], language="en")
    assert len(dataset.records) == 2
    assert [warning.partition(" of their")[0].partition(" that")[0] for warning in dataset.warnings[-2:]] == [
        "1 idioms have no literal translation",
        "2 idioms have no other idiom",
    ]


def test_literal_share_counts_only_the_idioms_own_translation():
    questions = Source("literal-trap", Grid(find_document("literal-trap")).settings().data).dataset.records
    kinds = ["meaning"] * 45 + ["literal"] * 18 + ["other literal"] * 27
    picked = [{"id": one.id, "prediction": option(one, kind)} for one, kind in zip(questions, kinds, strict=True)]
    scores = idiomgrid.score("literal-trap", STARTER, pd.DataFrame(picked), ["accuracy", "literal_share"])
    assert scores == pytest.approx({"accuracy": 0.5, "literal_share": 0.2})


def lettered_answers(questions, liking):
    """Of a model that likes the last letter far more than any option, and each kind of option by `liking`."""
    rows = []
    for question in questions:
        trials = []
        for order in rotations(question):
            numbers = [
                -9 + liking.get(kind, 0) + 5 * (order[-1] == index) for index, kind in enumerate(question.option_kinds)
            ]
            trials.append(Trial(order, log_probability=numbers))
        rows.append(row_of(question, trials))
    return idiomgrid.Answers(questions, rows)


@pytest.mark.parametrize(
    ("liking", "accuracy", "literal"), [({"literal": 0.1}, 0, 1), ({"meaning": 0.1}, 1, 0), ({}, 0, 0)]
)
def test_a_liking_for_one_letter_does_not_hide_which_option_a_model_prefers(tmp_path, liking, accuracy, literal):
    answers = lettered_answers(traps(tmp_path).records, liking)

    def score(name):
        return METRICS[name].value(METRICS[name].statistics(answers))

    assert (score("choice/accuracy"), score("circular_accuracy")) == (0.25, 0)
    headline, *_, of_pairs = TASKS["literal-trap"].metrics
    assert score(headline) == score(of_pairs) == accuracy
    assert shares_by_kind(answers.records, METRICS[headline].picks(answers))["literal"] == pytest.approx(literal)


def test_literal_share_is_set_against_chance_and_not_against_a_rule_that_shuns_short_options(tmp_path):
    from tests import tiny

    settings = {"models": [str(tiny.nli(tmp_path / "nli"))], "variants": ["zero_shot"], "data.limit": 12}
    grids.run_here("literal-trap", tmp_path / "store", **settings)
    store = Store(tmp_path / "store")
    (cell,) = read_cells(store)
    baselines = {name: one.scores for name, one in read_summary(store, cell.score).baselines.items()}
    assert "accuracy" in baselines["longest"]
    shares = {name: scores["literal_share"] for name, scores in baselines.items() if "literal_share" in scores}
    assert shares == {"chance": 0.25}


def test_any_choice_set_may_label_its_options(tmp_path):
    rows = [
        {"context": "a", "options": ["x", "y", "z"], "option_kinds": ["Literal.", "meaning", "literal"], "answer": "y"},
        {"context": "b", "options": ["x", "y"], "option_kinds": ["opposite", "meaning"], "answer": "y"},
    ]
    questions = read_questions(save_lines(tmp_path / "test.jsonl", rows), Data(), decode_pictures=True).records
    assert shares_by_kind(questions, [[0, 2, 1, None], [0]]) == {"literal": 0.25, "meaning": 0.125, "opposite": 0.5}
    with pytest.raises(InputError, match="row 1: option_kinds has 1 kinds for 3 options"):
        read_questions(
            save_lines(tmp_path / "t.jsonl", [rows[0] | {"option_kinds": "a"}]), Data(), decode_pictures=True
        )


def test_bagdhara_is_read_in_both_of_its_layouts(tmp_path):
    bengali = [row for row in ROWS if row["language"] == "bn"]
    shared = [
        {"id": at, "idiom": row["idiom"], "figurative_meaning_en": row["meaning"]} for at, row in enumerate(bengali)
    ]
    selected = [entry | {"lit_en": row["literal"]} for entry, row in zip(shared, bengali, strict=True)]
    whole = [
        entry | {"literal_meaning": f"আক্ষরিক (অর্থ) ({row['literal']})", "tags": ["a"]}
        for entry, row in zip(shared, bengali, strict=True)
    ]
    whole += [whole[0], whole[1] | {"idiom": "অন্য", "literal_meaning": "শুধু বাংলা"}]

    def read(name, rows):
        settings = Grid(find_document(name), {"data.path": str(save_lines(tmp_path / "t.jsonl", rows))}).settings()
        return Source(settings.task, settings.data).dataset.records

    for rows in (selected, whole):
        found = [(one.idiom, one.language, one.literal, one.meaning) for one in read("bagdhara", rows)]
        assert found == [tuple(row.values()) for row in bengali]
        assert len(read("bagdhara-trap", rows)) == len(bengali)


@pytest.mark.slow
@pytest.mark.parametrize("trained", [[], pytest.param(["hybrid_moe"], marks=pytest.mark.optin)])
def test_models_answer_with_and_without_the_picture_and_train(tmp_path, trained):
    from tests import tiny

    model = str(tiny.smolvlm(tmp_path / "model"))
    settings = {
        "models": [model],
        "variants": [*find_document("literal-trap").content()["variants"], *trained],
        "signal_encoders": {"text": str(tiny.bert(tmp_path / "bert")), "image": str(tiny.vit(tmp_path / "vit"))},
        "data.cross_validation": None,
        "data.limit": 12,
        "data.languages": ["hi"],
        "training.epochs": 1,
    }
    table = idiomgrid.run("literal-trap", out=tmp_path / "store", set=settings)
    shares = table[table.metric == "literal_share"]
    assert len(shares) == 2 + len(trained) and shares.value.between(0, 1).all()
