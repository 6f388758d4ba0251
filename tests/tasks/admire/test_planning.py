from types import SimpleNamespace

import numpy as np
import pytest

from idiomgrid.api.tasks.base import TASKS
from idiomgrid.api.tasks.inputs import partition_of
from idiomgrid.builtin.admire.exposure import Exposure, exposures_by_id
from idiomgrid.builtin.admire.orders import order_by
from idiomgrid.builtin.admire.rows import split_fold
from idiomgrid.engine.cells import cell_steps
from idiomgrid.errors import InputError, StepError
from idiomgrid.pipeline.importing import Source
from idiomgrid.pipeline.plan import Planner
from idiomgrid.report.differences import differences
from idiomgrid.store.artifacts import Store
from tests.admire_files import question, release


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return release(tmp_path_factory.mktemp("release"), more=True)


def planned(cell):
    source = Source("admire", cell.settings.data)
    steps = cell_steps(cell, source.step, source.dataset).chain()
    folds = TASKS["admire"].partitions(cell, source.dataset)
    evaluated = sorted((row for fold in folds for row in fold.evaluated), key=lambda row: row.id)
    trained = [fold.train for fold in folds]
    return steps, SimpleNamespace(cell=cell, items=source.dataset.records, evaluated=evaluated, trained=trained)


def origins(rows):
    return {f"{row.language} {row.part}" for row in rows}


def trainings(cell):
    return [step for step in planned(cell)[0] if step.kind == "train"]


def test_the_submitted_system_trains_five_jobs_on_english_train_and_dev(cells, data):
    (cell,) = cells(data, "idiomranker_submitted")
    steps, rows = trainings(cell), planned(cell)[1]
    assert [(step.runs_on, step.settings.fold) for step in steps] == [("trainers", fold) for fold in range(5)]
    assert (steps[0].settings.architecture.lora, steps[0].settings.negative) == (None, "random")
    assert origins(rows.trained[0]) == {"en train", "en dev"}
    assert planned(cell)[0][-1].settings.notes == ()


def test_all_in_is_flagged_beside_its_scores(cells, data):
    steps, rows = planned(*cells(data, "idiomranker_x"))
    assert origins(rows.trained[0]) == {"en train", "en dev", "pt train", "pt dev", "en extended"}
    assert steps[-1].settings.notes == ("3 of 6 evaluated rows have a compound seen in training",)


def test_evaluated_rows_are_never_trained_on(cells, data):
    rows = planned(*cells(data, "idiomranker_x", {"admire.test_on": "extended"}))[1]
    assert origins(rows.evaluated) == {"en extended"}
    assert "en extended" not in origins(rows.trained[0])


@pytest.mark.parametrize("folds", [None, 3])
def test_validation_touches_no_test_row(cells, data, folds):
    settings = {"evaluation.split": "validation", "data.cross_validation": folds}
    rows = planned(*cells(data, "idiomranker_x", settings))[1]
    assert {row.part for part in [rows.evaluated, *rows.trained] for row in part} == {"train", "dev"}


def test_folds_keep_a_compound_together(cells, data):
    steps, rows = planned(*cells(data, "idiomranker_x", {"data.cross_validation": 3}))
    asking = [step.settings for step in steps if step.name == "caption scores"]
    held_out = [partition_of(rows.items, "test", one.fold, one.evaluated).evaluated for one in asking]
    expected = sorted(row.id for row in rows.items if row.part != "extended")
    assert (len(held_out), sorted(row.id for part in held_out for row in part)) == (3, expected)
    for outer, trained in zip(held_out, rows.trained, strict=True):
        assert "en extended" in origins(trained)
        for fold in range(5):
            groups = [{row.group for row in part} for part in (outer, *split_fold(trained, 5, 0, fold))]
            assert sum(map(len, groups)) == len(set.union(*groups))


def test_cross_validation_tests_the_extended_rows_too_and_trains_on_nothing_that_it_tests(cells, real_data, tmp_path):
    (tmp_path / "admire").symlink_to(real_data / "admire")
    (tmp_path / "extended").symlink_to(real_data / "admire-extended")
    (cell,) = cells(tmp_path, "sense_first_vision", {"seeds": [0]}, "admire-cv")
    dataset = TASKS["admire"].read(tmp_path, cell.settings.data, decode_pictures=False)
    folds = TASKS["admire"].partitions(cell, dataset)
    seen = exposures_by_id(folds, dataset.picture_digests.__getitem__)
    assert (len(seen), set(seen.values()), [len(fold.train) for fold in folds]) == (200, {Exposure.UNSEEN}, [160] * 5)
    shown = {}
    for item in dataset.records:
        shown.setdefault(item.group, []).append({one.picture for one in item.candidates})
    assert all(own == twin and len(own) == 5 for own, twin in shown.values())


def test_training_without_the_extended_rows_is_tested_on_the_same_rows(cells, data):
    full, fewer = (planned(*cells(data, name, {}, "admire-small"))[1] for name in ("idiomranker_x", "without_extended"))
    assert full.evaluated == fewer.evaluated
    assert origins(full.trained[0]) - origins(fewer.trained[0]) == {"en extended"} <= origins(full.evaluated)


def test_the_ablation_changes_one_thing_at_a_time(cells, data):
    firsts = [trainings(cell)[0].settings for cell in cells(data, "idiomranker_x", {"seeds": [0]}, "admire-ablation")]
    factors = [(one.architecture.backbone, one.architecture.lora, one.rows, one.negative) for one in firsts]
    changed = [[mine != base for mine, base in zip(other, factors[0], strict=True)] for other in factors[1:]]
    assert changed == np.eye(4, dtype=bool).tolist()


def test_settings_take_effect_and_fewer_folds_or_another_test_set_train_nothing_new(cells, data):
    def steps(**settings):
        return trainings(*cells(data, "idiomranker_submitted", settings))

    changed = steps(**{"training.epochs": 7, "lora.rank": 4, "admire.idiomranker.lora": True})[0].settings
    assert (changed.training.epochs, changed.architecture.lora.rank) == (7, 4)
    fewer = steps(**{"admire.idiomranker.trained_folds": 2, "admire.test_on": "extended"})
    assert [step.key for step in fewer] == [step.key for step in steps()[:2]]


def test_smaller_training_sets_are_nested_and_leave_the_evaluated_rows_alone(cells, data):
    few, more, whole = (
        planned(*cells(data, "idiomranker_submitted", {"training.examples": n}))[1] for n in (6, 10, None)
    )
    assert [len(rows.trained[0]) for rows in (few, more, whole)] == [6, 10, 15]
    assert set(few.trained[0]) < set(more.trained[0]) < set(whole.trained[0])
    assert few.evaluated == whole.evaluated
    (step, *_) = trainings(few.cell)
    assert step.settings.rows.select(few.items, 0) == few.trained[0]


def test_a_named_variant_is_its_base_with_other_settings(cells, data):
    variant = {"name": "easy", "base": "idiomranker_x", "set": {"admire.idiomranker.negative": "random"}}
    named = trainings(*cells(data, "easy", {"variants": [variant], "models": ["some/encoder"]}))
    plain = trainings(*cells(data, "idiomranker_x", {"models": ["some/encoder"], **variant["set"]}))
    assert [step.key for step in named] == [step.key for step in plain]
    assert named[0].settings.negative == "random"


@pytest.mark.parametrize(
    ("variant", "settings", "message"),
    [
        ("sense_first_vision", {}, "needs pictures"),
        ("sense_first", {"admire.train_languages": ["Hindi"]}, "no rows to train on"),
        ("similarity", {"admire.test_on": "admire2"}, "no admire2 rows"),
        ("idiomranker_submitted", {"admire.idiomranker.folds": 16}, "16 folds"),
        ("similarity", {"shots": 2}, "shots is a setting of the generative tasks"),
        ("similarity", {"models": [{"id": "mine", "base_url": "http://127.0.0.1:1/v1"}]}, "needs a model's weights"),
        ("similarity", {"models": [{"id": "mine", "temperature": 1}]}, "no use for temperature"),
        ("sense_first", {"data.cross_validation": 3, "admire.test_on": "extended"}, "set only one"),
        ("sense_first", {"training.examples": 16}, "only 15 rows"),
    ],
)
def test_a_cell_that_cannot_run_is_refused_when_planned(cells, data, variant, settings, message):
    with pytest.raises(InputError, match=message):
        planned(*cells(data, variant, settings))


@pytest.mark.parametrize("name", ["admire.cross_validation", "admire.llm.base_url"])
def test_the_second_spellings_are_refused(cells, data, name):
    with pytest.raises(InputError, match=name):
        cells(data, "sense_first", {name: 3})


def test_a_row_names_only_the_settings_that_its_variant_changes(cells, data, tmp_path):
    shorter = {"name": "shorter", "base": "idiomranker_x", "set": {"admire.idiomranker.max_tokens": 64}}
    settings = {"models": ["some/encoder"], "variants": ["similarity", "idiomranker_x", shorter]}
    grid = [cell for name in ("similarity", "idiomranker_x", "shorter") for cell in cells(data, name, settings)]
    records = [cell.record for cell in Planner(Store(tmp_path), ask_hub=False).plan(grid)]
    similarity, _, changed = differences(records)
    assert (similarity, changed) == ({}, {"max_tokens": 64})


def test_a_ranker_is_a_variant_of_admire_alone():
    assert "sense_first" in TASKS["admire"].methods and "finetune" not in TASKS["admire"].methods
    assert "finetune" in TASKS["choice"].methods and "sense_first" not in TASKS["choice"].methods


def test_ties_keep_the_canonical_order_and_no_number_is_refused():
    assert order_by(question(), [0, 9, 0, -2, 6]) == list("beacd")
    with pytest.raises(StepError, match="not a number"):
        order_by(question(), [np.nan, 0, 0, 0, 0])
