import pytest
import torch
import transformers as hf
from peft import PeftModel

from idiomgrid.errors import InputError
from idiomgrid.models import export
from idiomgrid.models.hf.lora import peft_config
from idiomgrid.spec.generative import Generation
from idiomgrid.spec.training import Lora
from idiomgrid.training.weights import trainable
from tests.models.support import architecture, build, loss_and_gradients


def with_options(checkpoint, name, **options):
    return architecture(checkpoint, name, "finetune").model_copy(update={"lora": Lora(rank=4, **options)})


@pytest.mark.parametrize(
    "options",
    [
        {"use_dora": True},
        {"use_rslora": True},
        {"target_modules": ["q_proj", "lm_head"], "rank_pattern": {"q_proj": 2}},
        {"layers_to_transform": [1], "modules_to_save": ["norm"]},
        {"init_lora_weights": "olora"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_option_gives_plain_pefts_logits_and_survives_export(checkpoint, tmp_path, options):
    settings = with_options(checkpoint, "chat_lm", **options)
    network = build(settings)
    with torch.no_grad():
        for weight in trainable(network).values():
            weight += 0.05 * torch.randn_like(weight)
    example = network.prompter.example("Why?", "because", None)
    ours = network.answer_logits([example])
    export.export(export.Pipeline(network, settings, "{text}", Generation()), tmp_path)

    base = hf.AutoModelForCausalLM.from_pretrained(settings.backbone.id)
    untuned = base(example["input_ids"][None, :-1]).logits[0, -len(ours) :]
    theirs = PeftModel.from_pretrained(base, tmp_path)(example["input_ids"][None, :-1]).logits[0, -len(ours) :]
    assert not torch.allclose(ours, untuned, atol=1e-2)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    merged = export.load(tmp_path, device=torch.device("cpu")).network
    torch.testing.assert_close(merged.answer_logits([example]), theirs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("targets", [["q_proj"], "all-linear"])
def test_named_targets_leave_the_vision_tower_frozen(checkpoint, targets):
    names = trainable(build(with_options(checkpoint, "smolvlm", target_modules=targets)))
    assert names
    assert all(".text_model." in name for name in names)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"use_dorra": True}, "did you mean 'use_dora'"), ({"init_lora_weights": "eva"}, "needs a pass over data")],
)
def test_an_option_that_cannot_work_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        peft_config(Lora(**options))


def test_pefts_names_for_our_settings_are_the_same_settings():
    assert Lora(r=4, lora_alpha=8) == Lora(rank=4, alpha=8)


ATTENTION = {"q_proj", "k_proj", "v_proj", "o_proj"}
MLP = {"gate_proj", "up_proj", "down_proj"}


@pytest.mark.parametrize(
    ("name", "layers"),
    [
        ("falcon_h1", ATTENTION | MLP | {"in_proj"}),
        ("mamba", {"in_proj", "x_proj"}),
        ("nemotron_h", ATTENTION | {"in_proj", "up_proj", "down_proj", "experts"}),
        ("qwen3_moe", ATTENTION | {"experts"}),
        ("mixtral", ATTENTION | {"experts"}),
        ("gpt_oss", ATTENTION | {"experts"}),
        ("llama4_text", ATTENTION | MLP | {"experts"}),
    ],
)
def test_the_default_reaches_state_spaces_and_experts_but_no_router(checkpoint, tmp_path, name, layers):
    settings = architecture(checkpoint, name, "finetune").model_copy(update={"lora_on_experts": True})
    network = build(settings)
    example = network.prompter.example("Why?", "because it is so", None)
    _, gradients = loss_and_gradients(network, [example])
    assert all(gradients[path].any() for path in trainable(network))
    assert {path.replace(".base_layer", "").split(".")[-4] for path in gradients} == layers

    ours = network.answer_logits([example])
    export.export(export.Pipeline(network, settings, "{text}", Generation()), tmp_path)
    base = hf.AutoModelForCausalLM.from_pretrained(settings.backbone.id)
    theirs = PeftModel.from_pretrained(base, tmp_path)(example["input_ids"][None, :-1]).logits[0, -len(ours) :]
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    merged = export.load(tmp_path).network
    assert not [path for path, _ in merged.named_parameters() if "lora_" in path]
    torch.testing.assert_close(merged.answer_logits([example]), theirs, atol=1e-4, rtol=1e-4)
