from xml.etree import ElementTree

import pytest

from idiomgrid.errors import StepError
from idiomgrid.report.sweeps import TrialOutcome, conclude, read_sweeps, sweep_plot, trial_table
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from tests.report.stores import add_cell, make_items


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def trial(store, rank, score, **options):
    """The larger rank has the higher scores, whatever the sweep goes by."""
    fields = {"sweep": "ranks", "benchmark": f"ranks/rank={rank}", "settings": {"lora.rank": rank}}
    record = add_cell(store, "finetune", {"rougeL": [rank / 10] * 3, "gap": [rank] * 3}, fields=fields, **options)
    return TrialOutcome({"lora.rank": rank, "kind": "$a"}, score, "done", [record])


@pytest.mark.parametrize(("metric", "winner"), [("rougeL", 8), ("gap", 2), ("validation_loss", 2)])
def test_the_page_has_the_winner_that_the_metrics_direction_picked(store, capsys, metric, winner):
    trials = [TrialOutcome({"lora.rank": 1}, None, "failed"), trial(store, 2, 0.2), trial(store, 8, 0.7)]
    assert trials[conclude(store, "ranks", metric, trials)].settings["lora.rank"] == winner
    assert "winner" in capsys.readouterr().out
    [sweep] = read_sweeps(store, read_cells(store))
    rows = trial_table(sweep).rows
    assert [(row[0].value, row[2].best) for row in rows] == [(winner, True), (10 - winner, False), (1, False)]
    assert {"$a", f"{sweep.label} on validation data"} <= set(
        ElementTree.fromstring(sweep_plot(sweep, "svg")).itertext()
    )


@pytest.mark.parametrize("options", [{"items": make_items(4)[1:]}, {"signature": "another encoder"}])
def test_trials_that_were_not_scored_alike_have_no_winner(store, options):
    with pytest.raises(StepError, match="different items or in different ways"):
        conclude(store, "ranks", "rougeL", [trial(store, 2, 0.2), trial(store, 8, 0.7, **options)])


def test_a_sweep_that_kept_only_best_yaml_shows_that_winner(store):
    trial(store, 2, None), trial(store, 8, None)
    assert read_sweeps(store, read_cells(store))[0].winner is None
    store.files.write("sweeps/ranks/best.yaml", b"name: ranks-best\nlora: {rank: 2}\n")
    rows = trial_table(read_sweeps(store, read_cells(store))[0]).rows
    assert [(row[0].value, row[1].best) for row in rows] == [(8, False), (2, True)]
