import numpy as np
import pytest
from scipy import stats

from idiomgrid.metrics.tone import calibrate
from idiomgrid.report.comparisons import compare
from idiomgrid.report.leaderboard import boards, cell_scores
from idiomgrid.report.tables import score_table
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from tests.report.stores import add_cell, make_items, start_cell

BASE = np.random.default_rng(0).uniform(0.2, 0.6, 40)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def all_boards(store, headline=None):
    return boards(store, read_cells(store), headline)


def test_seeds_pool_with_their_spread(store):
    for seed, gain in enumerate([0, 0.1, 0.2]):
        add_cell(store, "finetune", {"rougeL": BASE + gain}, seed)
    start_cell(store, "finetune", 3)
    [board] = all_boards(store)
    [row] = board.rows
    score = row.scores["rougeL"]
    assert row.seeds == [0, 1, 2]
    assert (score.value, score.spread) == pytest.approx((BASE.mean() + 0.1, 0.1))
    reference = stats.ttest_1samp(BASE + 0.1, 0).confidence_interval()
    assert (score.low, score.high) == pytest.approx(reference, abs=0.004)


def test_seeds_that_share_one_result_show_no_spread(store):
    first = add_cell(store, "zero_shot", {"rougeL": BASE})
    start_cell(store, "zero_shot", 1, steps=first.steps)
    [row] = all_boards(store)[0].rows
    assert (row.seeds, row.scores["rougeL"].spread) == ([0, 1], None)


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ({"settings": {"lora.rank": 8}}, ["finetune (lora.rank=16)", "finetune (lora.rank=8)"]),
        ({"revisions": {"org/tiny": "def"}}, ["finetune (org/tiny revision=abc)", "finetune (org/tiny revision=def)"]),
    ],
)
def test_rows_with_the_same_names_stay_apart_and_say_why(store, fields, names):
    add_cell(store, "finetune", {"rougeL": BASE})
    add_cell(store, "finetune", {"rougeL": BASE}, seed=1, fields=fields)
    [board] = all_boards(store)
    assert [(place, row.variant) for place, row in board.ranking] == [(1, names[0]), (1, names[1])]


@pytest.mark.parametrize(
    "options",
    [{"signature": "v2"}, {"split": "validation"}, {"fields": {"data_hash": "other"}}, {"items": make_items(41)[1:]}],
)
def test_other_judges_splits_data_or_items_never_share_a_ranking(store, options):
    add_cell(store, "finetune", {"rougeL": BASE})
    add_cell(store, "hybrid_moe", {"rougeL": BASE}, **options)
    assert [len(board.rows) for board in all_boards(store)] == [1, 1]


def test_outside_predictions_with_fewer_metrics_join_but_sweep_trials_do_not(store):
    add_cell(store, "finetune", {"rougeL": BASE, "idio_tone": BASE})
    add_cell(store, "outside", {"rougeL": BASE + 0.1}, fields={"model": "theirs"})
    add_cell(store, "hybrid_moe", {"rougeL": BASE + 0.3}, fields={"sweep": "experts"})
    [board] = all_boards(store)
    assert [row.variant for _, row in board.ranking] == ["outside", "finetune"]
    assert [test.difference for test in compare(board, "rougeL")] == pytest.approx([0.1])


def test_low_coverage_is_shown_but_not_ranked(store):
    add_cell(store, "finetune", {"idio_tone": BASE})
    patchy = add_cell(store, "hybrid_moe", {"idio_tone": [1.0] * 20 + [None] * 20}, partial=True)
    add_cell(store, "zero_shot", {"idio_tone": [None] * 40}, partial=True)
    [board] = all_boards(store)
    table = score_table(board)
    assert [row[0].text for row in table.rows] == ["1", "-", "-"]
    assert (table.rows[1][-1].text, table.rows[1][-1].details[-1]) == ("1.000†", "50% judged")
    assert any("every verdict failed" in note for note in table.notes)
    assert compare(board, "idio_tone") == []
    assert cell_scores(store, patchy) == {}


def test_a_judge_that_does_not_clear_the_floor_is_marked(store):
    calibration = calibrate([["Fear"], ["Fear"]], [["Fear"], ["Humor"]])
    add_cell(store, "finetune", {"idio_tone": BASE}, calibration=calibration)
    table = score_table(all_boards(store)[0])
    assert table.rows[0][-1].text.endswith("‡")
    assert any("Unreliable" in note for note in table.notes)


@pytest.mark.parametrize(
    ("items", "gains", "verdict"),
    [
        (40, [0.1], "better, seeds untested"),
        (40, [0.1, 0.11, 0.12], "better"),
        (40, [0.3, -0.1, 0.01], "within seed spread"),
        (40, [0], "no difference shown"),
        (5, [0.3], "too few items to tell"),
    ],
)
def test_verdicts(store, items, gains, verdict):
    for seed, gain in enumerate(gains):
        add_cell(store, "finetune", {"rougeL": BASE[:items] + seed / 1000}, seed)
        add_cell(store, "hybrid_moe", {"rougeL": BASE[:items] + gain}, seed)
    assert [test.verdict for test in compare(all_boards(store)[0], "rougeL")] == [verdict]


def test_pairs_are_matched_by_id_on_the_items_that_both_have(store):
    items = make_items(40)
    add_cell(store, "finetune", {"idio_tone": [None, *BASE[1:]]}, items=items)
    add_cell(store, "hybrid_moe", {"idio_tone": (BASE + 0.01)[::-1]}, items=items[::-1])
    [test] = compare(all_boards(store)[0], "idio_tone")
    assert (test.first.variant, test.groups) == ("hybrid_moe", 39)
    assert (test.difference, test.low, test.high) == pytest.approx((0.01,) * 3)


def test_holm_corrects_within_one_model(store):
    for model in ("small", "large"):
        for number, variant in enumerate(["zero_shot", "finetune", "hybrid_moe"]):
            add_cell(store, variant, {"rougeL": BASE[:8] + number / 10}, fields={"model": model})
    tests = compare(all_boards(store)[0], "rougeL")
    within = [test.p_holm for test in tests if test.first.record.model == test.second.record.model]
    assert within == pytest.approx([3 * 2 / 2**8] * 6)


def test_breakdowns_and_cost(store):
    add_cell(store, "finetune", {"rougeL": BASE})
    [row] = all_boards(store)[0].rows
    assert row.scores_of(row.slices("language")["bn"])["rougeL"].value == pytest.approx(BASE[1::3].mean())
    assert row.scores_of(row.slices("tone")["Fear"])["rougeL"].value == pytest.approx(
        np.delete(BASE, np.s_[::3]).mean()
    )
    costs = {"seconds": 65, "gpu_hours": 0.75, "peak_memory_bytes": 3e9, "trainable_parameters": 1234}
    assert costs.items() <= row.cost.items()


def test_languages_can_be_averaged(store):
    record = add_cell(store, "similarity", {"top1": [1.0, 0.0, 0.0, 1.0]}, average_languages=True)
    assert all_boards(store)[0].rows[0].scores["top1"].value == cell_scores(store, record)["top1"] == 1 / 3
