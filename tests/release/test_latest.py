"""The store of release 9da3074 is run again. Its endpoint is gone, so any new request fails the test."""

import json

import pytest

from idiomgrid.engine.scoring.stored import read_summary
from idiomgrid.pipeline.plan import missing_steps, warnings
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from idiomgrid.store.curves import read_curve
from tests import grids
from tests.release.hub import tiny_hub
from tests.release.rerun import run_benchmarks
from tests.release.test_store import report, to_do

TRAINING = ["explain", "entail", "ranking", "choice", "recognition", "plugins"]
"""The benchmarks that train, and can be planned without their models' files."""
RERUN = [*TRAINING[1:], "letters", "encoders", "unspaced", "hosted", "replies", "ranking_llm"]
CORRECTED = {("replies", "wordy"), ("plugins", "words")}
"""A benchmark, with the model or the metric whose scores the changelog corrects."""


def scores_by_cell(store):
    """Each score and each baseline's, by the cell's names and the metric."""
    found = {}
    for cell in read_cells(store):
        if cell.benchmark in RERUN and store.manifest(cell.score):
            summary = read_summary(store, cell.score)
            rows = {"own": summary.scores} | {name: one.scores for name, one in summary.baselines.items()}
            for row, scores in rows.items():
                for metric, value in scores.items():
                    found[cell.benchmark, cell.model, cell.variant, cell.seed, row, metric] = value
    return found


def is_corrected(benchmark, model, *rest):
    return (benchmark, model) in CORRECTED or (benchmark, rest[-1]) in CORRECTED


def test_no_training_is_left_to_do_but_that_of_the_collapsed_ranker(released):
    project = released("9da3074")
    assert {name for name in TRAINING for _, kind in to_do(project, name) if kind == "train"} == set()
    for variant, redone in {"idiomranker_x": True, "last": False}.items():
        [cell] = [
            one for one in grids.planned(project / "best_epoch.yaml", project / "store") if one.cell.variant == variant
        ]
        assert ("train" in [step.kind for step in missing_steps(cell, Store(project / "store"))]) == redone


def test_a_stored_ranker_keeps_its_negatives_until_the_benchmark_names_others(released):
    project = released("9da3074")

    def planned(**changes):
        cells = grids.planned(project / "best_epoch.yaml", project / "store", **changes)
        [cell] = [one for one in cells if one.cell.variant == "last"]
        return {step.settings.negative for step in cell.steps if step.kind == "train"}, " ".join(warnings([cell]))

    negatives, said = planned()
    assert negatives == {"hardest"} and "negative=random_then_hardest" in said
    for changes in ({"admire.idiomranker.negative": "random_then_hardest"}, {"name": "another"}):
        negatives, said = planned(**changes)
        assert negatives == {"random_then_hardest"} and "hardest negative" not in said


@pytest.mark.slow
def test_stored_replies_are_read_again_without_a_request(released):
    def accuracies(rows):
        return sorted(
            (row["model"], row["metrics"]["accuracy"]["value"]) for row in rows if row["benchmark"] == "replies"
        )

    project = released("9da3074")
    assert accuracies(json.loads((project / "report.json").read_bytes())) == [("plain", 1), ("wordy", 0)]
    grids.run_here(project / "replies.yaml", project / "store")
    assert accuracies(report(project)) == [("plain", 1), ("wordy", 1)]


@pytest.mark.slow
def test_predicting_anew_from_its_trainings_and_answers_gives_its_scores(released, tmp_path):
    project = released("9da3074")
    store = Store(project / "store")
    as_released = scores_by_cell(store)
    for key in store.files.names("artifacts"):
        if key.startswith(("predict-", "score-")):
            store.discard(key)
    trainings = {key: store.manifest(key).attempt for key in store.files.names("artifacts") if key.startswith("train-")}

    run_benchmarks(project, [*RERUN, "best_epoch"], tiny_hub(tmp_path / "hub"))

    made = [key for key in store.files.names("artifacts") if "train-" in key]
    [redone] = [key for key in made if store.manifest(key).attempt != trainings.get(key)]
    assert store.has(redone) and "validation_mrr" in read_curve(store, redone)[-1]
    today = scores_by_cell(store)
    expected = {names: value for names, value in as_released.items() if not is_corrected(*names)}
    assert {names[0] for names in expected} == set(RERUN)
    assert {names: today.get(names) for names in expected} == pytest.approx(expected, abs=1e-6)
