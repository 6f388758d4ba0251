"""Sizes come from the model, and estimates of memory agree with what was measured.

As a program this writes `benchmarks/model_sizes.json`.
"""

import json
import subprocess
import sys
from dataclasses import asdict, replace

import pytest
import transformers as hf

from benchmarks.speed.architectures import CONFIGS
from idiomgrid.models import sizes
from idiomgrid.models.hf.backbones.families import family_of
from idiomgrid.models.hf.backbones.parts import skeleton
from idiomgrid.models.memory import GIB, Lengths, Trained, training_gib, weights_gib
from idiomgrid.models.sizes import ModelSize, shipped_sizes, size_of
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.training import Training


def decoder(model_type, width, inner, layers, heads, key_heads, vocabulary, **more):
    shape = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers, "vocab_size": vocabulary}
    return hf.AutoConfig.for_model(
        model_type, num_attention_heads=heads, num_key_value_heads=key_heads, **shape, **more
    )


SHIPPED = CONFIGS | {
    "deepseek-ai/DeepSeek-R1-Distill-Qwen-14B": lambda: decoder("qwen2", 5120, 13824, 48, 40, 8, 152064),
    # These three are taken to be as large as Mistral 7B and Llama 3.2 1B.
    "scb10x/typhoon-7b": lambda: decoder("mistral", 4096, 14336, 32, 32, 8, 32000),
    **dict.fromkeys(
        ["hishab/titulm-llama-3.2-1b-v2.0", "LingoIITGN/Ganga-2-1B"],
        lambda: decoder("llama", 2048, 8192, 16, 32, 8, 128256, tie_word_embeddings=True),
    ),
}
# Tokens of a picture, and the peak GiB of training on four examples at once in bf16, measured on an H100.
MEASURED = {
    "Salesforce/blip2-opt-6.7b": (32, 14.3),
    "google/paligemma2-10b-pt-224": (256, 31.0),
    "llava-hf/llava-1.5-7b-hf": (576, 26.4),
    "HuggingFaceTB/SmolVLM-Instruct": (81, 5.1),
    "google/gemma-3-12b-pt": (256, 37.3),
    "Qwen/Qwen2.5-VL-7B-Instruct": (324, 23.5),
}


def built(name):
    config = SHIPPED[name]()
    model = skeleton(family_of(config).loader, config)
    size = ModelSize.of({path: weight.shape for path, weight in model.named_parameters()})
    return replace(size, picture_tokens=None if "Qwen2.5-VL" in name else MEASURED.get(name, [0])[0])


@pytest.mark.slow
def test_the_shipped_sizes_are_those_of_the_models_on_the_meta_device():
    assert shipped_sizes() == {name: built(name) for name in SHIPPED}


@pytest.mark.parametrize("name", MEASURED)
def test_the_estimate_is_near_the_measured_peak(name):
    picture, peak = MEASURED[name]
    estimate = training_gib(shipped_sizes()[name], "bf16", None, Training(), Lengths(picture + 49, 25), Trained())
    assert 0.98 * peak < estimate < 1.15 * peak + 1


def test_nf4_leaves_the_experts_of_a_mixture_as_they_are(tmp_path):
    experts = {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768, "head_dim": 128}
    decoder("qwen3_moe", 2048, 6144, 48, 32, 4, 151936, **experts).save_pretrained(tmp_path)
    size = size_of(Checkpoint(id=str(tmp_path)))
    # Qwen3-30B-A3B has 30.5 billion parameters, of which 29 billion are its experts'.
    assert weights_gib(size, "bf16") == pytest.approx(2 * 30.5e9 / GIB, rel=0.01)
    assert 55 < weights_gib(size, "bf16", "nf4") < 56


@pytest.mark.parametrize("name", ["internvl", "gemma4", "qwen3_moe", "gemma3n_text", "falcon_h1", "t5"])
def test_the_headers_of_a_models_weights_give_the_size_of_the_model(checkpoint, name):
    config = hf.AutoConfig.from_pretrained(checkpoint(name).id)
    model, family = skeleton(family_of(config).loader, config), family_of(config)
    held = sum(weight.numel() for path, weight in model.named_parameters() if not path.startswith(family.tower))
    size = size_of(checkpoint(name))
    assert size.linear + size.experts + size.other == pytest.approx(held, rel=0.001)
    assert (bool(size.tower), bool(size.experts)) == (family.sees_pictures, name == "qwen3_moe")


@pytest.mark.slow
def test_a_configuration_alone_is_sized_offline_without_torch_in_the_asking_process(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    decoder("llama", 64, 128, 3, 4, 2, 100).save_pretrained(tmp_path)
    program = f"""
import sys
from idiomgrid.models.sizes import Checkpoint, size_of
print(size_of(Checkpoint(id={str(tmp_path)!r})).linear, "torch" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == [str(3 * 64 * (2 * 64 + 2 * 32 + 3 * 128)), "False"]
    assert list((tmp_path / "assets").rglob("*.json"))


if __name__ == "__main__":
    rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(asdict(built(name)))}" for name in SHIPPED)
    sizes.SIZES_FILE.write_text(f"{{\n{rows}\n}}\n")
