"""Checkpoints as people have them: adapters, exports, packed weights, and folders that cannot work."""

import json
import shutil

import peft
import pytest
import torch
import transformers as hf

from idiomgrid.cli import main
from idiomgrid.errors import InputError
from idiomgrid.models import export
from idiomgrid.models.hf.backbones.weights import load_backbone
from idiomgrid.models.hf.building import build_model
from idiomgrid.models.hf.features import Features
from idiomgrid.models.hf.model import LocalModel
from idiomgrid.models.hf.resident import keeping_a_model
from idiomgrid.pipeline.revisions import Revisions
from idiomgrid.spec.base import Checkpoint, digest
from idiomgrid.spec.generative import Generation
from idiomgrid.store.artifacts import Store
from tests import grids, tiny
from tests.models.support import architecture, build, examples, loss_and_gradients, noise

PAIRS = [("A night owl?", "up late"), ("A night owl?", "a bird")]


def benchmark(folder, model, **changes):
    (folder / "idioms.csv").write_text(
        "idiom,language,meaning,split\nold hat,en,dull,train\nred tape,en,rules,train\nnight owl,en,up late,test\n"
    )
    settings = {"data": {"path": "idioms.csv"}, "models": [model], "variants": ["zero_shot"]}
    (folder / "b.yaml").write_text(json.dumps(settings | {"scoring": {"metrics": ["chrf"]}} | changes))
    return folder / "b.yaml"


def opened(folder, model, **changes):
    """The model as a cell of a benchmark gets it."""
    [cell] = grids.planned(benchmark(folder, model, **changes), folder / "store")
    settings = next(step.settings.architecture for step in cell.steps if step.kind == "predict")
    return LocalModel(build_model(settings, keep_vision_tower=False), Features(settings), Generation())


@pytest.fixture
def adapted(tmp_path):
    """Writes `base`, `adapter` and `merged`, as a user's own training leaves them."""
    base = hf.AutoModelForCausalLM.from_pretrained(tiny.causal_lm(tmp_path / "base"))
    base.name_or_path = "base"
    torch.manual_seed(1)
    config = peft.LoraConfig(r=2, target_modules=["v_proj", "up_proj"], init_lora_weights=False, task_type="CAUSAL_LM")
    model = peft.get_peft_model(base, config)
    model.save_pretrained(tmp_path / "adapter")
    shutil.copytree(tmp_path / "base", tmp_path / "merged")
    model.merge_and_unload().save_pretrained(tmp_path / "merged")
    return tmp_path


def test_an_adapter_gives_the_scores_of_its_merged_model(adapted):
    found, merged, base = (opened(adapted, f"./{name}").loglikelihood(PAIRS) for name in ("adapter", "merged", "base"))
    assert found == pytest.approx(merged, abs=1e-4)
    assert found != pytest.approx(base, abs=0.1)
    halved = opened(adapted, "./adapter", precision="bf16")
    assert any("lora_A" in name for name, _ in halved.network.named_parameters()), "merging would round it"
    assert halved.loglikelihood(PAIRS) == pytest.approx(merged, abs=0.15)


def test_an_adapter_is_trained_on_as_its_merged_model_is(adapted):
    pin = Revisions(Store(adapted / "store"), ask_hub=False).pin
    found = []
    for name in ("adapter", "merged"):
        network = build(pin(architecture(lambda _, name=name: Checkpoint(id=str(adapted / name)), "", "finetune")))
        found.append(float(loss_and_gradients(network, examples(network))[0]))
    assert found[0] == pytest.approx(found[1], rel=0.01)


def test_an_adapters_results_depend_on_its_base_and_it_keeps_its_own_template(adapted):
    def pinned():
        return Revisions(Store(adapted / "store"), ask_hub=True).pin(Checkpoint(id=str(adapted / "adapter")))

    before = digest(pinned())
    (adapted / "base" / "generation_config.json").write_text("{}")
    assert digest(pinned()) != before
    tokenizer = hf.AutoTokenizer.from_pretrained(adapted / "base")
    tokenizer.chat_template = "Mine. " + tokenizer.chat_template
    tokenizer.save_pretrained(adapted / "adapter")
    assert opened(adapted, "./adapter").network.prompter.text("Why?").startswith("Mine. ")


def test_an_adapter_on_the_hub_finds_its_base_there(adapted, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(adapted / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    config = adapted / "adapter" / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"base_model_name_or_path": "tiny/base"}))
    for name in ("base", "adapter"):
        repository = adapted / "hub" / f"models--tiny--{name}"
        shutil.copytree(adapted / name, repository / "snapshots" / ("1" * 40))
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text("1" * 40)
    found, merged = (opened(adapted, name).loglikelihood(PAIRS) for name in ("tiny/adapter", "./merged"))
    assert found == pytest.approx(merged, abs=1e-4)


def test_a_moved_base_can_be_named_and_a_wrong_one_is_refused(adapted, checkpoint):
    (adapted / "base").rename(adapted / "moved")
    found = opened(adapted, {"id": "./adapter", "base": "./moved"}).loglikelihood(PAIRS)
    assert found == pytest.approx(opened(adapted, "./merged").loglikelihood(PAIRS), abs=1e-4)
    with pytest.raises(InputError, match="does not fit"):
        load_backbone(Checkpoint(id=str(adapted / "adapter"), base=checkpoint("llava")), "fp32")


@pytest.mark.parametrize("variant", ["finetune", "hybrid_moe"])
def test_an_export_is_a_model_with_all_that_it_has_learnt(checkpoint, tmp_path, variant):
    settings = architecture(checkpoint, "smolvlm", variant)
    network = build(settings)
    export.export(export.Pipeline(network, settings, "{text}", Generation()), tmp_path / "mine")
    noise(40, 40).save(tmp_path / "owl.png")
    pairs = [([tmp_path / "owl.png", prompt], answer) for prompt, answer in PAIRS]
    expected = LocalModel(network, Features(settings), Generation()).loglikelihood(pairs)
    assert opened(tmp_path, "./mine").loglikelihood(pairs) == pytest.approx(expected, abs=1e-4)
    if variant == "hybrid_moe":
        with pytest.raises(InputError, match="only the variant zero_shot"):
            opened(tmp_path, "./mine", variants=["finetune"])


@pytest.mark.slow
def test_a_checkpoint_saved_in_four_bits_trains(tmp_path):
    packed = hf.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    model = hf.AutoModelForCausalLM.from_pretrained(tiny.causal_lm(tmp_path / "nf4"), quantization_config=packed)
    model.save_pretrained(tmp_path / "packed")
    hf.AutoTokenizer.from_pretrained(tmp_path / "nf4").save_pretrained(tmp_path / "packed")
    file = benchmark(
        tmp_path, "./packed", variants=["finetune"], training={"epochs": 2}, generation={"max_new_tokens": 2}
    )
    with keeping_a_model():
        load_backbone(Checkpoint(id=str(tmp_path / "packed")), "fp32")(torch.tensor([[5, 6]]))
    cell = grids.run_here(file, tmp_path / "store")["finetune"]
    assert all(weight.any() for weight in grids.weights(tmp_path / "store", "finetune").values())
    assert len(grids.predictions(tmp_path / "store", cell)) == 1


def without_tokenizer(folder):
    for file in folder.glob("tokenizer*"):
        file.unlink()


def as_gguf(folder):
    shutil.rmtree(folder)
    folder.mkdir()
    (folder / "model.gguf").write_bytes(b"GGUF")


def with_config(**changes):
    def change(folder):
        (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))

    return change


def beside_its_adapter(folder):
    shutil.copytree(folder.parent / "adapter", folder, dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("model", "damage", "cause"),
    [
        ("./merged", without_tokenizer, "has no tokenizer"),
        ("./merged", as_gguf, "holds a GGUF file"),
        ("./merged/model.gguf", as_gguf, "is a GGUF file"),
        ("./mreged", None, "./mreged: no such model folder"),
        ("./merged", with_config(quantization_config={"quant_method": "aqlm"}), "pip install aqlm"),
        ("./merged", with_config(model_type="of_next_year"), "of_next_year"),
        ("./merged", beside_its_adapter, "is ambiguous"),
        ({"id": "./merged", "base": "./base"}, None, "takes no `base`"),
    ],
)
def test_plan_refuses_in_one_line_what_cannot_work(adapted, capsys, model, damage, cause):
    if damage:
        damage(adapted / "merged")
    capsys.readouterr()
    assert main(["plan", str(benchmark(adapted, model)), "--out", str(adapted / "store")]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
