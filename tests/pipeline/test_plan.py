import json
import shutil

import httpx
import pytest
from huggingface_hub import errors

from idiomgrid.errors import InputError
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.plan import Planner, missing_steps, register, warnings
from idiomgrid.pipeline.revisions import Revisions
from idiomgrid.spec.base import Checkpoint
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from tests import grids, tiny

TRAINED = {"training", "predictions", "tone verdicts", "iv verdicts", "meaning verdicts", "swap test", "scores"}


def plan(folder, **overrides):
    overrides = {"variants": ["hybrid_moe"]} | {name.replace("__", "."): value for name, value in overrides.items()}
    return Planner(Store(folder / "store"), ask_hub=False).plan(Grid(find_document("quickstart"), overrides).cells())


@pytest.mark.parametrize(
    ("change", "made_again"),
    [
        ({"judges__tone__threshold": 0.7}, {"tone verdicts", "tone calibration", "baselines", "scores"}),
        ({"generation__max_new_tokens": 9}, TRAINED - {"training", "swap test"}),
        ({"seeds": [1]}, TRAINED),
        ({"hybrid_moe__experts": 2}, TRAINED),
        ({"prompt": "What is {text}?"}, TRAINED | {"tokens"}),
        ({"resources__workers": 4, "training__micro_batch_size": 1, "training__zero_stage": 3}, set()),
    ],
)
def test_a_setting_outdates_only_the_steps_that_it_decides(tmp_path, change, made_again):
    [before], [after] = plan(tmp_path), plan(tmp_path, **change)
    assert {step.name for step in after.steps if step.key not in before.record.steps} == made_again


def test_cells_that_differ_only_in_their_seed_have_equal_settings(tmp_path):
    first, second = (planned.record for planned in plan(tmp_path, seeds=[0, 1]))
    assert (first.settings, first.revisions) == (second.settings, second.revisions)
    assert first.settings != plan(tmp_path, lora__rank=2)[0].record.settings


def test_the_data_counts_by_content_and_not_by_path(tmp_path):
    def key(folder):
        return plan(tmp_path, data__path=str(tmp_path / folder / "idioms.csv"))[0].score.key

    grids.corpus(tmp_path / "one")
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    assert key("one") == key("two")
    shutil.copy(tmp_path / "two/images/1.png", tmp_path / "two/images/0.png")
    assert key("one") != key("two")


def test_frozen_features_outlast_a_new_split(tmp_path):
    corpus = {"data.path": str(grids.corpus(tmp_path))}
    [before], [after] = plan(tmp_path, **corpus), plan(tmp_path, **corpus, data__split__seed=1)
    kept = {step.name for step in after.steps if step.key in before.record.steps}
    assert kept == {"picture features", "signal features"}


def test_features_are_made_again_only_for_a_step_that_needs_them(tmp_path):
    [planned], store = plan(tmp_path), Store(tmp_path / "store")
    for step in planned.steps:
        if step.kind != "encode":
            with store.create(step.key, step.recipe):
                pass
    assert missing_steps(planned, store) == []
    store.discard(planned.record.artifacts("predict")[0])
    assert [step.name for step in missing_steps(planned, store)] == [
        "picture features",
        "signal features",
        "predictions",
    ]


@pytest.mark.parametrize("prompt", ["{meaning} {text}", "no field", "{text.__class__}", "{text"])
def test_a_prompt_can_name_only_the_records_words(tmp_path, prompt):
    with pytest.raises(InputError, match="prompt: "):
        plan(tmp_path, prompt=prompt)


def test_a_model_folder_is_pinned_by_its_content(tmp_path):
    def revision():
        return Revisions(Store(tmp_path / "store"), ask_hub=True).pin(Checkpoint(id=str(tmp_path / "model"))).revision

    (tmp_path / "model").mkdir()
    found = []
    for weights in (b"first", b"second", b"first"):
        (tmp_path / "model/model.safetensors").write_bytes(weights)
        found.append(revision())
    assert found[0] == found[2] != found[1]


def test_a_store_keeps_the_commit_that_it_first_saw(tmp_path, monkeypatch):
    for commit in ("first", "later"):
        monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, commit=commit, **__: f"{commit}/config.json")
        assert Revisions(Store(tmp_path), ask_hub=True).pin(Checkpoint(id="org/model")).revision == "first"


def test_a_gated_model_says_how_to_get_access(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise errors.GatedRepoError(
            "no", response=httpx.Response(403, request=httpx.Request("GET", "http://localhost"))
        )

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(InputError, match=r"accept its terms at https://huggingface\.co/HuggingFaceTB/SmolVLM"):
        Planner(Store(tmp_path), ask_hub=True).plan(Grid(find_document("quickstart")).cells())


def planned_set(name, folder, real_data, **changes):
    overrides = {"data.path": str(real_data / "suite"), "variants": ["zero_shot", "finetune"]} | changes
    return Planner(Store(folder), ask_hub=False).plan(Grid(find_document(name), overrides).cells())


def test_one_training_on_another_set_serves_every_language(tmp_path, real_data):
    cells = planned_set("mabl", tmp_path, real_data, **{"data.train": "fig-qa", "data.limit": 20})
    [_, own] = planned_set("fig-qa", tmp_path, real_data, **{"data.limit": 20})
    assert len({cell.score.key for cell in cells}) == 14
    assert {key for cell in cells for key in cell.record.artifacts("train")} == {*own.record.artifacts("train")}
    untrained, trained = (cell.record.data for cell in cells[:2])
    assert (untrained.trained_on, trained.trained_on) == (None, "Fig-QA")
    assert (trained.title, trained.languages, trained.items, trained.sampled_from) == ("MABL", ["hi"], 20, 1000)
    assert (own.record.data.split, own.record.data.split_is_ours, own.record.data.sampled_from) == ("dev", False, 1094)


def test_near_duplicates_are_counted_and_named_only_where_a_model_learns(tmp_path):
    rows = ["idiom,meaning,split", "cold feet,fear,train", "hot air,talk,validation", "get cold feet,panic,test"]
    (tmp_path / "t.csv").write_text("\n".join([*rows, "old hat,dated,test"]))
    data = {"path": str(tmp_path / "t.csv"), "language": "en"}
    untrained, trained = plan(tmp_path, data=data, variants=["zero_shot", "finetune"])
    assert (untrained.record.data.near_duplicates, trained.record.data.near_duplicates) == (0, 1)
    assert ["near-duplicate" in " ".join(warnings([cell])) for cell in (untrained, trained)] == [False, True]


def test_a_record_says_that_a_split_is_ours_or_is_cross_validation(tmp_path):
    corpus = {"data.path": str(grids.corpus(tmp_path))}
    split, folds = (plan(tmp_path, **corpus, **more)[0].record.data for more in ({}, {"data__cross_validation": 3}))
    assert (split.split_is_ours, split.folds, folds.split_is_ours, folds.folds) == (True, None, False, 3)
    assert split.items < folds.items / 2


def repeated(record, folder):
    (folder / "again.yaml").write_text(json.dumps(record.origin.benchmark))
    [cell] = Planner(Store(folder / "new"), ask_hub=False).plan(Grid(find_document(str(folder / "again.yaml"))).cells())
    return cell.record


def test_a_records_origin_plans_the_same_cell_and_holds_no_password(tmp_path):
    variants = [{"name": "mine", "base": "hybrid_moe", "set": {"lora.rank": 2}}]
    [planned] = plan(tmp_path, data__limit=30, variants=variants, tracking_uri="http://me:canary@localhost:1")
    origin = planned.record.origin
    assert (origin.file, origin.overrides["data.limit"]) == ("quickstart", 30)
    assert origin.versions.keys() >= {"torch", "transformers"} and "canary" not in planned.record.model_dump_json()
    defaults = [origin.benchmark["judges"]["tone"]["model"], origin.benchmark["signal_encoders"]["image"]]
    assert all(checkpoint["id"] in planned.record.revisions for checkpoint in defaults), "so that they can be pinned"
    assert repeated(planned.record, tmp_path).id == planned.record.id


def test_an_origin_names_shipped_sets_and_not_their_files(tmp_path, real_data):
    changes = {"data.train": "fig-qa", "data.limit": 20, "conditions": {}, "data.languages": ["jv"]}
    record = planned_set("mabl", tmp_path, real_data, **changes)[1].record
    assert "readers" not in json.dumps(record.origin.benchmark) and repeated(record, tmp_path).id == record.id


def test_stored_predictions_keep_the_versions_that_made_them(tmp_path, monkeypatch):
    store = Store(tmp_path / "store")
    for version in ("old", "new"):
        monkeypatch.setattr("idiomgrid.pipeline.origins._versions", lambda version=version: {"torch": version})
        [planned] = plan(tmp_path)
        register([planned], store)
        for key in planned.record.artifacts("predict"):
            if not store.has(key):
                with store.create(key, {}):
                    pass
    assert [record.origin.versions for record in read_cells(store)] == [{"torch": "old"}]


def test_a_suite_leaves_out_a_set_that_a_model_cannot_take(tmp_path, real_data, capsys):
    rows = {"models": [tiny.causal_lm(tmp_path / "lm")], "variants": ["zero_shot"], "data": {"path": str(real_data)}}
    (tmp_path / "mine.yaml").write_text(json.dumps({"include": ["bluck", "implication"], **rows}))
    assert [cell.record.benchmark for cell in grids.planned(tmp_path / "mine.yaml", tmp_path / "s")] == ["mine/bluck"]
    [line] = [line for line in capsys.readouterr().err.splitlines() if "left out" in line]
    assert line.startswith("mine/implication-en, mine/implication-zh left out: lm cannot see pictures")


@pytest.mark.slow
def test_another_set_of_pictures_reuses_the_features_that_the_store_has(tmp_path, monkeypatch):
    from idiomgrid.models.hf.backbones import PictureEncoder

    file, encoded = grids.benchmark(tmp_path, variants=["zero_shot"]), []
    encode = PictureEncoder.encode_batch
    monkeypatch.setattr(PictureEncoder, "encode_batch", lambda *arguments: encoded.append(1) or encode(*arguments))
    grids.run_here(file, tmp_path / "store", **{"data.limit": 12})
    first = len(encoded)
    [reused] = grids.run_here(file, tmp_path / "store").values()
    assert 0 < first < len(encoded) == 30
    [alone] = grids.run_here(file, tmp_path / "alone").values()
    key = next(step.key for step in alone.steps if step.name == "picture features")
    assert key in reused.record.steps
    assert Store(tmp_path / "store").manifest(key).digests == Store(tmp_path / "alone").manifest(key).digests


def test_the_literal_trap_runs_beside_the_quickstart_unless_that_is_changed():
    def rows(overrides, **only):
        cells = Grid(find_document("quickstart"), overrides).cells(only)
        return [(cell.settings.task, cell.variant) for cell in cells]

    assert rows({}, variant=["zero_shot"]) == [("explain", "zero_shot"), ("literal-trap", "zero_shot")]
    assert [task for task, _ in rows({})] == [*["explain"] * 4, "literal-trap"]
    assert [task for task, _ in rows({"training.epochs": 2})] == ["explain"] * 4
