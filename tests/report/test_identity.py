import numpy as np
import pytest

from idiomgrid.report.comparisons import compare
from idiomgrid.report.differences import differences
from idiomgrid.report.leaderboard import boards
from idiomgrid.report.tables import score_table
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from tests.report.stores import add_cell, make_items, start_cell

BASE = np.random.default_rng(0).uniform(0.2, 0.6, 8)
SCORES = {"rougeL": BASE}


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def all_boards(store, headline=None):
    return boards(store, read_cells(store), headline)


def test_one_more_metric_repeats_no_row_and_changes_no_test(store):
    gains = {"zero_shot": 0, "finetune": 0.1, "hybrid_moe": 0.2}
    for variant, gain in gains.items():
        add_cell(store, variant, {"rougeL": BASE + gain, "rouge1": BASE})
    before = [(test.p_holm, test.conclusion) for test in compare(all_boards(store)[0], "rougeL")]
    for variant, gain in gains.items():
        add_cell(store, variant, {"rougeL": BASE + gain, "rouge2": BASE}, fields={"scoring": "again"})
    [board] = all_boards(store)
    assert [set(row.scores) for row in board.rows] == [{"rougeL", "rouge1", "rouge2"}] * 3
    assert [(test.p_holm, test.conclusion) for test in compare(board, "rougeL")] == before
    assert before[0][0] == pytest.approx(3 * 2 / 2**8)


@pytest.mark.parametrize("references", [None, ["gold", "another"]])
def test_a_corrected_score_replaces_an_older_releases(store, references):
    add_cell(store, "finetune", {"bertscore": [0.25] * 8}, outdated=["bertscore"])
    assert all_boards(store)[0].rows[0].scores["bertscore"].outdated
    items = [item | {"references": references} for item in make_items(8)]
    add_cell(store, "finetune", {"bertscore": [0.5] * 8}, items=items, signature="v2", fields={"scoring": "again"})
    scores = [row.scores["bertscore"] for board in all_boards(store) for row in board.rows]
    assert [(score.value, score.outdated) for score in scores] == [(0.5, False)]


def test_a_metric_that_only_one_seed_has_says_so(store):
    add_cell(store, "finetune", SCORES | {"rouge1": BASE})
    add_cell(store, "finetune", SCORES, seed=1)
    [board] = all_boards(store)
    assert board.rows[0].seeds == [0, 1]
    assert "R-1 is of seed 0 only." in score_table(board).notes


def test_where_a_checkpoint_lies_does_not_split_seeds(store):
    for seed, folder in enumerate(["/old/model", "/new/model"]):
        add_cell(store, "finetune", SCORES, seed, fields={"revisions": {folder: "abc"}})
    assert [row.seeds for row in all_boards(store)[0].rows] == [[0, 1]]


CHANGES = [
    ({"settings": {"backbone.revision": "def"}}, "backbone.revision=def"),
    ({"settings": {"prompt": "Define"}}, "prompt=Define"),
    ({"settings": {"system_prompt": "Be brief"}}, "system_prompt=Be brief"),
    ({"settings": {"lora.rank": 8}}, "lora.rank=8"),
    ({"version": 2}, "training version=2"),
    ({"data_hash": "e" * 24}, "data=eeeeeeee"),
]


@pytest.mark.parametrize(("fields", "shown"), CHANGES)
def test_rows_with_the_same_names_stay_apart_and_say_why(store, fields, shown):
    add_cell(store, "finetune", SCORES)
    add_cell(store, "finetune", SCORES, seed=1, fields=fields)
    [board] = all_boards(store)
    assert board.rows[1].variant == f"finetune ({shown})" != board.rows[0].variant


@pytest.mark.parametrize(("fields", "shown"), CHANGES)
def test_rows_with_other_names_show_what_else_differs(store, fields, shown):
    add_cell(store, "finetune", SCORES)
    add_cell(store, "hybrid_moe", {"rougeL": BASE + 0.1}, fields=fields)
    variant = score_table(all_boards(store)[0]).rows[0][2]
    assert (variant.text, variant.settings) == ("hybrid_moe", (shown,))


def test_what_the_names_say_is_not_repeated(store):
    add_cell(store, "zero_shot", SCORES)
    add_cell(store, "finetune", SCORES)
    add_cell(store, "finetune", SCORES, fields={"model": "large", "settings": {"backbone.revision": "def"}})
    assert [row.differences for row in all_boards(store)[0].rows] == [{}, {}, {}]


def test_the_settings_of_a_step_that_the_other_method_lacks_are_no_difference(store):
    plain, glossed = start_cell(store, "sense_first"), start_cell(store, "gloss_first")
    glosses = {"encode-0": {"name": "glosses", "version": 1, "settings": {"precision": "fp32"}}}
    assert differences([plain, glossed.model_copy(update={"recipes": glossed.recipes | glosses})]) == [{}, {}]


def test_a_setting_is_shown_whatever_the_steps_are_called(store):
    plain, told = start_cell(store, "finetune"), start_cell(store, "told", settings={"system_prompt": "Be brief"})
    renamed = {key: recipe | {"name": "another name"} for key, recipe in plain.recipes.items()}
    assert differences([plain.model_copy(update={"recipes": renamed}), told])[1] == {"system_prompt": "Be brief"}


def test_long_prompts_that_begin_alike_are_told_apart(store):
    for ending in "ab":
        add_cell(store, "finetune", SCORES, fields={"settings": {"prompt": "Explain this idiom. " * 5 + ending}})
    assert len({row.variant for row in all_boards(store)[0].rows}) == 2


@pytest.mark.parametrize(
    "options",
    [
        {"signature": "v2"},
        {"split": "validation"},
        {"items": make_items(9)[1:]},
        {"items": [item | {"gold": "corrected"} for item in make_items(8)]},
        {"items": [item | {"references": [item["gold"], "another"]} for item in make_items(8)]},
    ],
)
def test_other_signatures_splits_items_or_gold_never_share_a_ranking(store, options):
    add_cell(store, "finetune", SCORES)
    add_cell(store, "hybrid_moe", SCORES, **options)
    assert [len(board.rows) for board in all_boards(store)] == [1, 1]


def test_another_judge_parts_the_scores_of_that_metric_alone(store):
    scores = SCORES | {"idio_tone": BASE}
    add_cell(store, "zero_shot", scores)
    add_cell(store, "finetune", scores | {"idio_tone": BASE + 0.1})
    add_cell(store, "hybrid_moe", scores | {"idio_tone": BASE + 0.3}, signature={"idio_tone": "other judge"})
    [board] = all_boards(store)
    assert [(row[-1].text[-1] == "¶", row[-1].best) for row in score_table(board).rows] == [
        (False, False),
        (False, True),
        (True, False),
    ]
    assert (len(compare(board, "rougeL")), len(compare(board, "idio_tone"))) == (3, 1)
    assert [len(board.rows) for board in all_boards(store, "idio_tone")] == [2, 1]


def test_a_row_that_was_judged_twice_is_one_row_and_loses_neither_score(store):
    add_cell(store, "finetune", SCORES | {"idio_tone": [0.25] * 8})
    again = {"signature": {"idio_tone": "other judge"}, "fields": {"scoring": "again"}}
    add_cell(store, "finetune", SCORES | {"idio_tone": [0.75] * 8}, **again)
    assert [row.value("idio_tone") for board in all_boards(store) for row in board.rows] == [0.75]
    assert [row.value("idio_tone") for board in all_boards(store, "idio_tone") for row in board.rows] == [0.25, 0.75]


def test_what_follows_from_the_kind_of_model_is_no_difference(store):
    local = {"layout.chat": False, "layout.continues_prompt": True, "precision": "fp32", "variant": "zero_shot"}
    kinds = {"lm": local, "encoder": {"encoder.max_tokens": 512, "prompt": "{context}"}, "own": {"model": "own"}}
    kinds["chatting"] = local | {"layout.chat": True, "protocol.separator": " Answer: "}
    records = [start_cell(store, "zero_shot", model=name, settings=settings) for name, settings in kinds.items()]
    assert differences(records[:3]) == [{}, {}, {}]
    assert differences(records) == [{"chat": False}, {}, {}, {"chat": True}]
