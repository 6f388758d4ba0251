"""Each kind of wrong result, put into a released store as that release would have written it."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from idiomgrid.engine.scoring.stored import read_items, read_summary
from idiomgrid.store import migrate
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells

WRONG = {("hosted", "blank"), ("choice", "blank"), ("unspaced", "lm")}


@pytest.fixture
def store(released):
    return Store(released("f10e343") / "store")


def cell_of(store, benchmark, model, variant="zero_shot"):
    return next(
        one for one in read_cells(store) if (one.benchmark, one.model, one.variant) == (benchmark, model, variant)
    )


def marked(store):
    return {(cell.benchmark, cell.model) for cell in read_cells(store) if read_summary(store, cell.score).outdated}


def rewrite(store, key, file, **columns):
    """A column is given whole, or as a function of its old values."""
    path = store.open(key) / f"{file}.parquet"
    table = pq.read_table(path).to_pydict()
    pq.write_table(
        pa.table(table | {name: new(table[name]) if callable(new) else new for name, new in columns.items()}), path
    )


def edit_manifest(store, key, edit):
    path = f"artifacts/{key}/manifest.json"
    manifest = json.loads(store.files.read(path))
    edit(manifest)
    store.files.write(path, json.dumps(manifest).encode())


def outdated_kinds(store, cell):
    return {kind for key, kind in cell.steps.items() if migrate.is_outdated(store, store.manifest(key))}


def test_blank_answers_and_a_wrong_space_are_marked_and_nothing_else(store):
    assert marked(store) == WRONG


@pytest.mark.parametrize(("reply", "wrong"), [("A.", False), ("I would choose A.", True)])
def test_letters_are_marked_only_where_they_were_misread(store, reply, wrong):
    key = cell_of(store, "choice", "whole").artifacts("predict")[0]
    first = [None if wrong else 0, 1]
    rewrite(
        store, key, "predictions", replies=lambda old: [[reply, "A"], *old[1:]], picks=lambda old: [first, *old[1:]]
    )
    assert marked(store) - WRONG == ({("choice", "whole")} if wrong else set())
    assert not migrate.is_outdated(store, store.manifest(key))


def test_reasoning_in_an_answer_outdates_it_but_not_its_training(store):
    cell = cell_of(store, "entail", "lm", "finetune")
    rewrite(store, cell.artifacts("predict")[0], "predictions", prediction=lambda old: ["Hm.</think>So.", *old[1:]])
    assert outdated_kinds(store, cell) == {"predict", "score"}
    assert marked(store) - WRONG == {("entail", "lm")}


@pytest.mark.parametrize(("opening", "wrong"), [("<think>\n", True), ("<think>\n\n</think>\n\n", False), ("", False)])
def test_options_inside_an_open_block_of_reasoning_are_marked(store, tmp_path, opening, wrong):
    template = (
        "{{ messages[0].content.split('</think>')[-1] }}{% if add_generation_prompt %}A:" + opening + "{% endif %}"
    )
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    key = cell_of(store, "choice", "lm").artifacts("predict")[0]
    edit_manifest(store, key, lambda one: one["meta"]["settings"]["architecture"]["backbone"].update(id=str(tmp_path)))
    assert marked(store) - WRONG == ({("choice", "lm")} if wrong else set())


@pytest.mark.parametrize(
    ("rate", "curve", "diverged"),
    [
        (1e30, [{"loss": 5.6}], True),
        (0.1, [{"loss": 5.6}, *[{"loss": 900}] * 3], True),
        (0.1, [{"loss": 5.6}, {"loss": 900}, {"loss": 4}], False),
        (1, [{"loss": 5.6, "validation_loss": 5}], False),
    ],
)
def test_only_diverged_training_is_redone(store, rate, curve, diverged):
    cell = cell_of(store, "entail", "lm", "finetune")
    [key] = cell.artifacts("train")
    (store.open(key) / "curve.json").write_text(json.dumps(curve))
    edit_manifest(store, key, lambda one: one["recipe"]["settings"]["training"].update(learning_rate=rate))
    assert outdated_kinds(store, cell) == ({"train", "predict", "score"} if diverged else set())


def test_a_score_stays_outdated_when_a_killed_run_has_remade_only_its_predictions(store):
    cell = cell_of(store, "hosted", "blank")
    edit_manifest(store, cell.artifacts("predict")[0], lambda one: one.update(format=2))
    assert outdated_kinds(store, cell) == {"score"}


@pytest.mark.parametrize("edited", [False, True])
def test_a_plugin_tasks_score_is_marked_where_its_baselines_had_another_gold(store, edited):
    key = cell_of(store, "hosted", "whole").score
    edit_manifest(store, key, lambda one: one["recipe"]["settings"].update(task="cloze"))
    rewrite(store, key, "items", gold=lambda old: [gold + "!" * edited for gold in old])
    assert bool(read_summary(store, key).outdated) == edited


def test_an_old_card_shows_the_pick_that_each_metric_scored(store):
    items = read_items(store, cell_of(store, "choice", "lm").score).to_pylist()
    assert any(item["prediction.accuracy"] != item["prediction.accuracy_mean"] for item in items)
    for key in ("accuracy", "accuracy_norm", "accuracy_mean"):
        assert all([item[f"prediction.{key}"] == item["gold"]] == item[f"statistics.{key}"] for item in items)


def test_scores_without_descriptions_get_them_and_only_corrected_ones_are_marked(released):
    store = Store(released("0e3d074") / "store")
    cells = [cell for cell in read_cells(store) if not cell.sweep]
    summaries = {(cell.task, cell.variant): read_summary(store, cell.score) for cell in cells}
    headlines = {(task, summary.headline) for (task, _), summary in summaries.items()}
    assert headlines == {("explain", "rougeL"), ("entail", "accuracy"), ("admire", "top1")}
    assert summaries["explain", "finetune"].outdated == ["bertscore", "iv_meaning"]
    assert not any(summary.outdated for (task, _), summary in summaries.items() if task != "explain")
    assert summaries["explain", "finetune"].descriptions["bleu"].aggregator == "bleu"

    items = read_items(store, next(cell.score for cell in cells if cell.task == "explain")).to_pydict()
    assert items["gold.idiom"] == items["text"]


@pytest.mark.parametrize(
    ("gold", "prediction", "as_released", "outdated"),
    [
        ("it is so", "it is so", {"rouge1": [1], "bleu1": [3, 3]}, []),
        ("it's so", "it’s so", {"rouge1": [1], "bleu1": [1, 2]}, ["rouge1", "bleu1"]),
        ("Entailment. Fits", "Entailment. Fits", {"accuracy": [1], "rouge1": [1]}, []),
        ("Entailment. Fits", "Fits. Label: entailment", {"accuracy": [0], "rouge1": [0.5]}, ["accuracy", "rouge1"]),
    ],
)
def test_a_text_score_is_marked_only_where_its_value_may_change(released, gold, prediction, as_released, outdated):
    store = Store(released("0e3d074") / "store")
    key = next(cell.score for cell in read_cells(store) if cell.task == "entail")
    item = {"gold": gold, "prediction": prediction} | {f"statistics.{name}": one for name, one in as_released.items()}
    pq.write_table(pa.Table.from_pylist([item]), store.open(key) / "items.parquet")
    edit_manifest(store, key, lambda one: one["meta"].update(signatures=dict.fromkeys(as_released, "")))
    assert read_summary(store, key).outdated == outdated


@pytest.fixture
def latest(released):
    return Store(released("9da3074") / "store")


def test_of_9da3074_only_misread_replies_users_metrics_and_collapsed_rankers_are_marked(latest):
    outdated = {
        (cell.benchmark, cell.model, cell.variant): read_summary(latest, cell.score).outdated
        for cell in read_cells(latest)
    }
    lettered = ["accuracy", "circular_accuracy", "macro_f1"]
    assert {names: keys for names, keys in outdated.items() if keys} == {
        ("replies", "wordy", "zero_shot"): lettered,
        ("undecided", "undecided", "zero_shot"): lettered,
        ("plugins", "lm", "smoothed"): ["words"],
        ("plugins", "lm", "paraphrase_first"): ["words"],
        ("best_epoch", "bert", "idiomranker_x"): ["top1", "dcg", "ndcg", "spearman"],
    }


@pytest.mark.parametrize(
    ("option", "wrong"), [("Both A and B", True), ("All of the above", True), ("Above all", False)]
)
def test_options_that_refer_to_others_are_marked_where_they_were_rotated(latest, option, wrong):
    for benchmark in ("letters", "choice"):
        key = cell_of(latest, benchmark, "lm").score
        rewrite(latest, key, "items", **{"gold.options": lambda old: [[*each[:-1], option] for each in old]})
        assert bool(read_summary(latest, key).outdated) == (wrong and benchmark == "letters")


@pytest.mark.parametrize(
    ("cell", "keep", "losses", "redone"),
    [
        (("best_epoch", "bert", "idiomranker_x"), "best", [0.53, 0.50, 0.77], True),  # The margin is 0.5.
        (("best_epoch", "bert", "idiomranker_x"), "best", [0.53, 0.30, 0.77], False),
        (("best_epoch", "bert", "idiomranker_x"), "best", [0.53], False),
        (("best_epoch", "bert", "idiomranker_x"), "last", [0.53, 0.50, 0.77], False),
        (("encoders", "bert", "finetune"), "best", [1.10, 1.40], True),  # A guess among three costs 1.099.
        (("encoders", "bert", "finetune"), "best", [1.10, 0.60], False),
        (("letters", "lm", "finetune"), "best", [5.0, 6.0], False),
    ],
)
def test_only_a_ranker_that_kept_a_collapsed_epoch_is_trained_again(latest, cell, keep, losses, redone):
    cell = cell_of(latest, *cell)
    key = cell.artifacts("train")[0]
    (latest.open(key) / "curve.json").write_text(json.dumps([{"loss": 1, "validation_loss": one} for one in losses]))
    edit_manifest(latest, key, lambda one: one["recipe"]["settings"]["training"].update(keep=keep))
    assert outdated_kinds(latest, cell) == ({"train", "predict", "score"} if redone else set())


def test_an_empty_cache_of_picture_features_is_filled_again_and_its_training_stays(released):
    store = Store(released("9da3074") / "store")
    manifests = [store.manifest(key) for key in store.files.names("artifacts")]
    cache = next(one for one in manifests if one.recipe["name"] == "picture features" and one.sizes)
    trainings = [one for one in manifests if one.key.startswith("train") and cache.key in one.input_keys]
    assert not migrate.is_outdated(store, cache)
    edit_manifest(store, cache.key, lambda manifest: manifest.update(sizes={}, digests={}))
    assert not store.has(cache.key)
    assert trainings and all(store.has(training.key) for training in trainings)


@pytest.mark.parametrize(("model_type", "wrong"), [("falcon_h1", True), ("llama", False)])
def test_scores_of_a_model_that_skipped_a_part_of_itself_are_marked(store, tmp_path, model_type, wrong):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    key = cell_of(store, "entail", "lm").artifacts("predict")[0]
    edit_manifest(store, key, lambda one: one["meta"]["settings"]["architecture"]["backbone"].update(id=str(tmp_path)))
    assert marked(store) - WRONG == ({("entail", "lm")} if wrong else set())
