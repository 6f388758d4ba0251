"""Whole generative cells on tiny models, in this process."""

import json
import shutil

import pytest
from safetensors.torch import load_file, save_file

from idiomgrid.cli import main
from idiomgrid.errors import InputError, StepError
from idiomgrid.models.export import load
from idiomgrid.models.hf.tuning import training_examples
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Job, run_step
from tests import grids, tiny
from tests.judges.scripted import completion, scripted_endpoint


def trained_on(cell, store):
    """The idioms of each of the cell's training steps."""
    steps = [step for step in cell.steps if step.kind == "train"]
    return [
        {one.prompt.subject for one in training_examples(Job(step, step.settings, Store(store), None))[0]}
        for step in steps
    ]


def test_a_named_variant_has_its_own_settings_and_shares_equal_work(benchmark, store):
    variants = [
        "finetune",
        {"name": "same", "base": "finetune"},
        {"name": "dora", "base": "finetune", "set": {"lora.use_dora": True}},
        {"name": "two_shot", "base": "zero_shot", "set": {"shots": 2}},
    ]
    cells = {cell.cell.variant: cell.record for cell in grids.planned(benchmark, store, variants=variants)}
    assert cells["same"].artifacts("train") == cells["finetune"].artifacts("train") != cells["dora"].artifacts("train")
    assert (cells["two_shot"].method, cells["two_shot"].settings["shots.count"]) == ("zero_shot", 2)
    assert not cells["two_shot"].artifacts("train")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"variants": ["dora"]}, "unknown variant 'dora'"),
        ({"variants": [{"name": "x", "base": "similarity"}]}, "unknown base 'similarity'"),
        ({"variants": [{"name": "finetune", "base": "zero_shot"}]}, "cannot be named finetune"),
        ({"options.finetune.width": 1}, "options.finetune.width: unknown setting"),
        ({"shots": 15}, "shots is 15, but the train split has only 14 rows"),
        ({"variants": ["finetune"], "lora.use_dorra": True}, "did you mean 'use_dora'"),
        (
            {"variants": ["finetune"], "models": [{"id": "m", "base_url": "http://127.0.0.1:1/v1"}]},
            "runs on the engine endpoint",
        ),
    ],
)
def test_planning_refuses(benchmark, store, changes, message):
    with pytest.raises(InputError, match=message):
        grids.planned(benchmark, store, **changes)


@pytest.mark.parametrize(
    ("write", "variant", "message"),
    [(tiny.bert, "zero_shot", "'bert' cannot be a backbone"), (tiny.t5, "hybrid_moe", "soft tokens need a causal")],
)
def test_plan_refuses_a_model_that_cannot_run(benchmark, store, capsys, write, variant, message):
    settings = ["--set", f"models=[{write(benchmark.parent / 'model')}]", "--set", f"variants=[{variant}]"]
    assert main(["plan", str(benchmark), "--out", str(store), *settings]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_cross_validation_answers_each_item_with_a_model_that_never_saw_it(store, run):
    cells = run(variants=["zero_shot", "finetune"], **{"data.cross_validation": 2})
    records = cells["finetune"].source.dataset.records
    for fold, idioms in enumerate(trained_on(cells["finetune"], store)):
        assert idioms
        assert idioms.isdisjoint(record.idiom for record in records if record.fold == fold)
    assert len(cells["zero_shot"].record.artifacts("predict")) == 1
    assert [len(grids.predictions(store, cell)) for cell in cells.values()] == [20, 20]


@pytest.mark.slow
def test_a_smaller_training_set_lies_in_a_larger_and_leaves_the_test_items(store, run):
    variants = [{"name": str(size), "base": "finetune", "set": {"training.examples": size}} for size in (3, 9)]
    small, large = run(variants=variants).values()
    [few], [many] = trained_on(small, store), trained_on(large, store)
    assert (len(few), len(many), few < many) == (3, 9, True)
    assert grids.predictions(store, small).keys() == grids.predictions(store, large).keys()


@pytest.mark.slow
@pytest.mark.parametrize("write", [tiny.t5, tiny.llava_next])
def test_a_backbone_outside_the_families_trains_and_answers(tmp_path, store, run, write):
    settings = {"data.path": str(grids.corpus(tmp_path / "pictured", 12)), "models": [write(tmp_path / "model")]}
    cell = run(variants=["finetune"], **settings)["finetune"]
    assert all(weight.any() for weight in grids.weights(store, "finetune").values())
    assert len(grids.predictions(store, cell)) == 3


def test_the_generation_batch_size_changes_nothing_in_fp32_and_is_hashed_in_bf16(benchmark, tmp_path, store):
    answers = [
        grids.predictions(out, grids.run_here(benchmark, out, **{"generation.batch_size": size})["zero_shot"])
        for size, out in [(1, tmp_path / "single"), (16, store)]
    ]
    assert answers[0] == answers[1]
    assert not grids.to_do(benchmark, store, **{"generation.batch_size": 1})
    [one], [many] = (grids.planned(benchmark, store, precision="bf16", **{"generation.batch_size": n}) for n in (1, 16))
    assert one.record.artifacts("predict") != many.record.artifacts("predict")
    assert one.record.settings["bf16_batch_size"] == 1


def test_a_few_shot_export_answers_as_the_cell_did_until_its_backbone_changes(tmp_path, store, run, capsys):
    model = shutil.copytree(tiny.causal_lm(tmp_path / "original"), tmp_path / "model")
    cell = run(models=[str(model)], shots=2, system_prompt="Be brief.")["zero_shot"]
    assert main(["export", str(tmp_path / "exported"), "--out", str(store)]) == 0
    idioms, exported = {record.id: record.idiom for record in cell.source.dataset.records}, load(tmp_path / "exported")
    answers = grids.predictions(store, cell)
    assert {id_: exported.explain(idioms[id_]) for id_ in answers} == answers

    weights = {name: 2 * weight for name, weight in load_file(model / "model.safetensors").items()}
    save_file(weights, model / "model.safetensors")
    assert main(["explain", "an idiom", "--out", str(store)]) == 2
    assert "has changed since this cell was made" in capsys.readouterr().err
    with pytest.raises(InputError, match="has changed"):
        load(tmp_path / "exported")


def test_an_endpoint_model_is_a_row_and_its_key_stays_out_of_the_store(tmp_path, store, run, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-secret")
    asked = []
    with scripted_endpoint(lambda body: asked.append(body) or completion("ahead"), key="sk-secret") as url:
        model = {"id": "remote", "base_url": url, "api_key_env": "MY_KEY"}
        settings = {"data.path": str(grids.corpus(tmp_path / "pictured")), "shots": 1, "system_prompt": "Be brief."}
        cell = run(models=[model], **settings)["zero_shot"]
    assert list(grids.predictions(store, cell).values()) == ["ahead"] * 3
    assert [message["role"] for message in asked[0]["messages"]] == ["system", "user", "assistant", "user"]
    assert "data:image/" in json.dumps(asked[0]["messages"][-1])
    assert not [file for file in store.rglob("*") if file.is_file() and b"sk-secret" in file.read_bytes()]


@pytest.mark.slow
def test_training_that_diverges_in_its_only_step_is_not_done(benchmark, store, run):
    training = {"epochs": 1, "batch_size": 32, "learning_rate": 1e30}
    settings = {"variants": ["finetune"], "training": training, "data.split": {"train": 0.8, "validation": 0}}
    with pytest.raises(StepError, match="diverged"):
        run(**settings)
    assert "training" in grids.to_do(benchmark, store, **settings)


def test_a_local_models_reasoning_is_not_scored(benchmark, store, run, reasoning_model):
    rows = [f"{idiom},en,very happy,test" for idiom in ("over the moon", "on cloud nine")]
    (benchmark.parent / "idioms.csv").write_text("\n".join(["idiom,language,meaning,split", *rows]))
    cell = run(models=[reasoning_model], prompt="{text}", **{"generation.max_new_tokens": 11})["zero_shot"]
    assert list(grids.predictions(store, cell).values()) == ["very happy"] * 2
    assert cell.record.settings["layout.reasoning"]


def test_a_local_model_samples_at_its_temperature_once_for_each_seed(benchmark, store, language_model):
    def answers(**settings):
        return grids.predictions(store, grids.run_here(benchmark, store, **settings)["zero_shot"])

    hot = [{"id": language_model, "temperature": 2}]
    assert answers(seeds=[0]) == answers(seeds=[1]) != answers(models=hot, seeds=[0]) != answers(models=hot, seeds=[1])


def test_a_worker_whose_model_folder_differs_from_the_drivers_gives_no_result(tmp_path, benchmark, store):
    [cell] = grids.planned(benchmark, store, models=[tiny.causal_lm(tmp_path / "model")])
    cell.source.import_into(Store(store))
    tiny.causal_lm(tmp_path / "model", chat_template=False)
    with pytest.raises(InputError, match="Every node needs the same files"):
        run_step(cell.score.inputs["predictions"], Store(store))
