"""What the planner chooses for a GPU that it is told of."""

import json

import pytest

from idiomgrid.cli import main
from idiomgrid.errors import InputError
from idiomgrid.models.hf.encoding import read_tokens
from idiomgrid.pipeline.demand import Demand, trained_by
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.hardware import Gpu, local_gpu
from idiomgrid.pipeline.plan import Planner
from idiomgrid.report.identity import cell_identity
from idiomgrid.store.artifacts import Store
from tests import grids, tiny, tiny_current
from tests.models.support import noise

QWEN, GEMMA = "Qwen/Qwen2.5-VL-7B-Instruct", "google/gemma-3-12b-pt"


@pytest.fixture
def plan(tmp_path, capsys):
    grids.corpus(tmp_path)
    settings = {"data": {"path": "idioms.csv"}, "variants": ["hybrid_moe"], "scoring": {"metrics": ["chrf"]}}

    def plan(model, gib=24, **changes):
        own = {"models": [model], "resources": {"gpu_memory_gib": gib}}
        (tmp_path / "b.yaml").write_text(json.dumps(settings | own | changes))
        status = main(["plan", str(tmp_path / "b.yaml"), "--out", str(tmp_path / "store"), "--json"])
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)["cells"][0]

    return plan


def test_a_7b_model_fits_24_gib_with_the_default_settings(plan):
    small, large = plan(QWEN), plan(QWEN, 80)
    assert (small["precision"], small["activation_checkpointing"]) == ("bf16", True)
    assert 7.6e9 * 2 / 2**30 < small["gpu_memory_gib"] <= 24
    assert (large["micro_batch_size"], large["activation_checkpointing"]) == (4, False)


def test_what_cannot_fit_is_refused_with_the_settings_that_would(plan):
    assert "It would fit with quantization: nf4" in plan(GEMMA)
    assert plan(GEMMA, quantization="nf4")["gpu_memory_gib"] <= 24
    assert "It would fit with precision: bf16" in plan(QWEN, precision="fp32")
    assert "left unset" in plan(QWEN, training={"micro_batch_size": 4, "activation_checkpointing": False})
    assert "needs a larger GPU" in plan(GEMMA, 6)


def test_pictures_are_capped_where_their_area_decides_their_tokens(tmp_path):
    file = grids.benchmark(tmp_path, variants=["zero_shot"])
    [tiles] = grids.planned(file, tmp_path / "store")
    [area] = grids.planned(file, tmp_path / "store", models=[tiny.qwen(tmp_path / "qwen")])
    assert (tiles.record.settings.get("pictures.max_pixels"), area.record.settings["pictures.max_pixels"]) == (
        None,
        512 * 28**2,
    )


def test_auto_is_bf16_on_a_gpu_but_a_row_finished_in_fp32_stays(tmp_path):
    file, store = grids.benchmark(tmp_path, variants=["zero_shot"], precision="auto"), tmp_path / "store"

    def precisions(**changes):
        return [cell.record.settings["precision"] for cell in grids.planned(file, store, seeds=[0, 1], **changes)]

    on_gpu = {"resources.gpu_memory_gib": 24}
    assert (precisions(), precisions(**on_gpu)) == (["fp32"] * 2, ["bf16"] * 2)
    grids.run_here(file, store)
    assert not grids.to_do(file, store, **on_gpu)
    assert precisions(**on_gpu, shots=1) == ["bf16"] * 2
    assert precisions(**on_gpu, precision="bf16") == ["bf16"] * 2


def test_the_least_of_a_machines_gpus_counts(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert local_gpu() is None
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho '24576, 8.9'\necho '15360, 7.5'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert local_gpu() == Gpu(15, has_bf16=False)


def test_a_judge_that_cannot_fit_is_refused_before_any_training(plan):
    settings = {"scoring": {"metrics": ["idio_tone"]}, "judges": {"tone": {"engine": "vllm"}}}
    assert "judges.tone" in plan(QWEN, **settings)
    assert not plan(QWEN, 80, **settings)["done"]


def test_a_gpu_without_bf16_is_not_advised_to_use_it(tmp_path):
    file = str(grids.benchmark(tmp_path, variants=["zero_shot"], models=[QWEN]))

    def plan_on_a_t4(**changes):
        planner = Planner(Store(tmp_path / "store"), ask_hub=False, gpu=lambda: Gpu(15, has_bf16=False))
        planner.plan(Grid(find_document(file), changes).cells())

    with pytest.raises(InputError, match=r"It would fit with quantization: nf4\."):
        plan_on_a_t4()
    with pytest.raises(InputError, match="has no bf16"):
        plan_on_a_t4(precision="bf16", models=[{"id": QWEN, "engine": "vllm"}])


def test_lengths_are_those_of_the_data_and_of_the_models_own_processor(tmp_path):
    file = grids.benchmark(tmp_path, variants=["finetune"], models=[tiny_current.onevision(tmp_path / "model")])
    cell = grids.run_here(file, tmp_path / "store", **{"training.epochs": 1})["finetune"]
    [tokens] = [step for step in cell.steps if step.name == "tokens"]
    longest = max(len(one["input_ids"]) for one in read_tokens(Store(tmp_path / "store").open(tokens.key)).values())
    assert Demand.of(cell, cell.steps).lengths.whole == pytest.approx(longest, rel=0.15)


@pytest.mark.parametrize(
    ("entry", "lora", "said"),
    [
        ({}, {}, "linear layers and its experts"),
        ({}, {"dropout": 0.1}, "linear layers, but not on its experts"),
        ({"engine": "vllm", "gpus": 0}, {}, "linear layers, but not on its experts"),
        ({}, {"target_modules": ["q_proj"]}, "on target_modules ['q_proj']"),
    ],
)
def test_it_is_said_whether_experts_are_trained(tmp_path, entry, lora, said):
    model = {"id": tiny_current.text_model(tmp_path / "model", "qwen3_moe"), **entry}
    [cell] = grids.planned(grids.benchmark(tmp_path, models=[model], variants=["finetune"], lora=lora), tmp_path / "s")
    assert trained_by(cell).endswith(said)


@pytest.mark.parametrize(("second_picture", "is_redone"), [({}, False), ({"image2": "b.png"}, True)])
def test_onevision_is_redone_only_where_an_item_has_several_pictures(tmp_path, second_picture, is_redone):
    for seed, name in enumerate(["a.png", "b.png"]):
        noise(40, 40, seed).save(tmp_path / name)
    row = {"context": "Which?", "options": ["owl", "fox"], "answer": "owl", "image1": "a.png", "split": "test"}
    (tmp_path / "set.jsonl").write_text(json.dumps(row | second_picture))
    settings = {"task": "choice", "data": {"path": "set.jsonl", "language": "en"}, "variants": ["zero_shot"]}
    (tmp_path / "set.yaml").write_text(json.dumps(settings | {"models": [tiny_current.onevision(tmp_path / "model")]}))
    [cell] = grids.planned(tmp_path / "set.yaml", tmp_path / "store")
    [predict] = [step for step in cell.steps if step.kind == "predict"]
    assert bool(predict.settings.architecture.layout.correction) == is_redone


@pytest.mark.parametrize("chat", [True, False])
def test_a_corrected_cell_takes_the_place_of_the_wrong_one_in_its_row(tmp_path, monkeypatch, chat):
    model = tiny_current.text_model(tmp_path / "model", "falcon_h1")
    file = grids.benchmark(tmp_path, variants=["finetune"], models=[model], chat=chat)
    [corrected] = grids.planned(file, tmp_path / "store")
    monkeypatch.setattr("idiomgrid.models.hf.backend.layout_of", lambda _, layout, *__, **___: layout)
    [released] = grids.planned(file, tmp_path / "store")
    assert corrected.record.artifacts("train") != released.record.artifacts("train")
    assert cell_identity(corrected.record) == cell_identity(released.record)
