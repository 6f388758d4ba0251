import tracemalloc

import numpy as np
import pytest
from scipy import stats

from idiomgrid.builtin.explain.tone import calibrate
from idiomgrid.report.comparisons import compare
from idiomgrid.report.leaderboard import boards, cell_scores
from idiomgrid.report.tables import cost_table, score_table
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells, save_cell
from tests.report.stores import add_cell, finish_cell, make_items, start_cell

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
    add_cell(store, "zero_shot", {"rougeL": BASE + 0.1})
    assert score.bounds == pytest.approx(all_boards(store)[0].rows[1].scores["rougeL"].bounds)


def test_seeds_that_share_one_result_show_no_spread(store):
    add_cell(store, "zero_shot", {"rougeL": BASE})
    start_cell(store, "zero_shot", 1)
    [row] = all_boards(store)[0].rows
    assert (row.seeds, row.scores["rougeL"].spread) == ([0, 1], None)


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
    add_cell(store, "finetune", {"idio_tone": BASE}, calibration=calibration, unreliable=["idio_tone"])
    table = score_table(all_boards(store)[0])
    assert table.rows[0][-1].text.endswith("‡")
    assert any("Unreliable" in note for note in table.notes)


@pytest.mark.parametrize(
    ("items", "gains", "conclusion"),
    [
        (40, [0.1], "better, seeds untested"),
        (40, [0.1, 0.11, 0.12], "better"),
        (40, [0.3, -0.1, 0.01], "within seed spread"),
        (40, [0], "no difference shown"),
        (5, [0.3], "too few items to tell"),
    ],
)
def test_conclusions(store, items, gains, conclusion):
    for seed, gain in enumerate(gains):
        add_cell(store, "finetune", {"rougeL": BASE[:items] + seed / 1000}, seed)
        add_cell(store, "hybrid_moe", {"rougeL": BASE[:items] + gain}, seed)
    assert [test.conclusion for test in compare(all_boards(store)[0], "rougeL")] == [conclusion]


def test_pairs_are_matched_by_id_on_the_items_that_both_have(store):
    items = make_items(40)
    add_cell(store, "finetune", {"idio_tone": [None, *BASE[1:]]}, items=items)
    add_cell(store, "hybrid_moe", {"idio_tone": (BASE + 0.01)[::-1]}, items=items[::-1])
    [test] = compare(all_boards(store)[0], "idio_tone")
    assert (test.first.variant, test.groups) == ("hybrid_moe", 39)
    assert (test.difference, test.p * 2**38) == pytest.approx((0.01, 1))


def test_holm_corrects_within_one_model(store):
    for model in ("small", "large"):
        for number, variant in enumerate(["zero_shot", "finetune", "hybrid_moe"]):
            add_cell(store, variant, {"rougeL": BASE[:8] + number / 10}, fields={"model": model})
    tests = compare(all_boards(store)[0], "rougeL")
    within = [test.p_holm for test in tests if test.first.record.model == test.second.record.model]
    assert within == pytest.approx([3 * 2 / 2**8] * 6)


@pytest.mark.parametrize(
    ("gains", "conclusion"), [([0.1, 0.11, 0.12], "better"), ([0.3, -0.1, 0.01], "within seed spread")]
)
def test_seeds_are_tested_against_a_row_that_no_seed_changes(store, gains, conclusion):
    add_cell(store, "zero_shot", {"rougeL": BASE})
    for seed, gain in enumerate(gains):
        add_cell(store, "finetune", {"rougeL": BASE + gain}, seed)
    [test] = compare(all_boards(store)[0], "rougeL")
    assert (test.conclusion, test.p_welch) == (conclusion, pytest.approx(stats.ttest_1samp(gains, 0).pvalue))


def test_two_rows_that_no_seed_changes_leave_no_seed_untested(store):
    add_cell(store, "zero_shot", {"rougeL": BASE})
    add_cell(store, "zero_shot", {"rougeL": BASE + 0.1}, fields={"model": "large"})
    assert [test.conclusion for test in compare(all_boards(store)[0], "rougeL")] == ["better"]


def test_the_lowest_leads_where_a_stored_description_says_so(store):
    for variant, gap in (("finetune", 3), ("hybrid_moe", 1), ("zero_shot", 9)):
        add_cell(
            store,
            variant,
            {"gap": BASE + gap},
            baselines={"constant": {"gap": BASE + 5}, "shuffled": {"gap": BASE + 7}},
        )
    [board] = all_boards(store)
    assert [row.variant for _, row in board.ranking] == ["hybrid_moe", "finetune", "zero_shot"]
    assert [row[-1].best for row in score_table(board).rows] == [True, False, False]
    floors = [(row.scores["gap"].floor.baseline, row.scores["gap"].above_floor) for _, row in board.ranking]
    assert floors == [("constant", True)] * 2 + [("constant", False)]
    test = compare(board, "gap")[0]
    assert (test.first.variant, test.difference, test.is_win) == ("hybrid_moe", pytest.approx(-2), True)


def test_cost_has_the_features_and_the_judges_gpu_hours_and_outlasts_the_cache(store):
    record = start_cell(store)
    others = {"encode-pictures": "encode", "encode-for-scoring": "encode", "judge-tones": "judge"}
    recipes = record.recipes | {"encode-pictures": {"name": "pictures", "version": 1, "settings": {}}}
    record = record.model_copy(update={"steps": others | record.steps, "recipes": recipes})
    save_cell(store, finish_cell(store, record, {"rougeL": BASE}))
    for key in others:
        with store.create(key, {}) as draft:
            draft.meta.update(seconds=100, gpu_hours=2)
    costs = {"seconds": 165, "gpu_hours": 4.75, "peak_memory_bytes": 3e9, "trainable_parameters": 1234}
    assert costs.items() <= all_boards(store)[0].rows[0].cost.items()
    store.discard("encode-pictures")
    assert costs.items() <= all_boards(store)[0].rows[0].cost.items()


def test_cost_has_what_an_endpoint_was_asked(store):
    record = start_cell(store, "zero_shot")
    with store.create(record.artifacts("predict")[0], {}) as draft:
        draft.meta["usage"] = {"requests": 40, "prompt_tokens": 1200, "completion_tokens": 80, "unmetered": 0}
    finish_cell(store, record, {"rougeL": BASE})
    table = cost_table(all_boards(store)[0])
    shown = {name: entry.text for name, entry in zip(table.header, table.rows[0], strict=True)}
    assert {"Requests": "40", "Prompt tokens": "1,200", "Reply tokens": "80"}.items() <= shown.items()


def test_a_metric_that_doubts_itself_is_marked_and_never_wins(store):
    for variant, gain in (("finetune", 0), ("hybrid_moe", 0.2)):
        add_cell(store, variant, {"rougeL": BASE + gain}, cautions={"rougeL": "it cannot read Thai"})
    [board] = all_boards(store)
    table = score_table(board)
    assert "R-L cannot be trusted" in table.finding and "R-L is unreliable: it cannot read Thai." in table.notes
    assert [(row[2].warnings, row[-1].best) for row in table.rows] == [(("R-L cannot be trusted here",), False)] * 2


def test_an_unhashed_setting_that_acted_like_a_seed_is_named(store):
    for variant, size in (("finetune", 2), ("hybrid_moe", 8)):
        record = start_cell(store, variant)
        with store.create(record.artifacts("train")[0], {}) as draft:
            draft.meta["drawn_with"] = {"training.micro_batch_size": size, "resources.workers": 1}
        finish_cell(store, record, {"rougeL": BASE})
    notes = [note for note in score_table(all_boards(store)[0]).notes if "like a seed" in note]
    assert notes == [
        "With dropout, training.micro_batch_size acts like a seed, and it differs: 2 for finetune; 8 for hybrid_moe."
    ]


def test_an_item_counts_under_its_language_and_each_of_its_tones(store):
    add_cell(store, "finetune", {"rougeL": BASE})
    [board] = all_boards(store)
    assert board.parts("language")["bn"].rows[0].value("rougeL") == pytest.approx(BASE[1::3].mean())
    assert board.parts("tone")["Fear"].rows[0].value("rougeL") == pytest.approx(np.delete(BASE, np.s_[::3]).mean())


def test_an_item_counts_as_seen_if_any_row_has_seen_it(store):
    rows = {
        "ranker": ["seen compound", "seen candidate", "unseen"],
        "outside": ["unknown"] * 3,
        "similarity": ["unseen"] * 3,
    }
    for variant, seen in rows.items():
        items = [item | {"seen": value} for item, value in zip(make_items(3), seen, strict=True)]
        add_cell(store, variant, {"top1": [1, 0, 0]}, items=items, parts={"seen": rows["ranker"]})
    places = all_boards(store)[0].places("seen")
    assert {name: list(items) for name, items in places.items()} == {
        "seen compound": [0],
        "seen candidate": [1],
        "unseen": [2],
    }


def test_memory_stays_bounded_on_35000_items(store):
    values, items = np.random.default_rng(0).random(35_000), make_items(35_000)
    for variant, gain in (("finetune", 0), ("hybrid_moe", 0.01)):
        scores = {"rougeL": values + gain}
        add_cell(store, variant, scores, items=items, baselines={"constant": {"rougeL": values / 2}})
    [board] = all_boards(store)
    tracemalloc.start()
    [test], score = compare(board, "rougeL"), board.rows[0].scores["rougeL"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 250e6  # Draws of every item would take 1.7 GB.
    assert test.is_win and score.above_floor
    assert score.bounds == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(), abs=3e-4)


def test_languages_can_be_averaged(store):
    record = add_cell(store, "similarity", {"top1": [1.0, 0.0, 0.0, 1.0]}, average_languages=True)
    assert all_boards(store)[0].rows[0].scores["top1"].value == cell_scores(store, record)["top1"] == 1 / 3
