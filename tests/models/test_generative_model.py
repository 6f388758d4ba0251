import json
import shutil

import peft
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from idiomgrid.api.tasks.base import TASKS
from idiomgrid.builtin.hybrid_moe.settings import HybridMoe
from idiomgrid.errors import InputError, StepError
from idiomgrid.models import export
from idiomgrid.models.hf.backbones import Prompter
from idiomgrid.models.hf.building import build_model
from idiomgrid.models.hf.decoding import Decoding
from idiomgrid.models.hf.signals import SignalEncoder
from idiomgrid.spec.base import Checkpoint, digest
from idiomgrid.spec.generative import Generation, Pictures
from tests.models.support import ITEMS, architecture, build, examples, noise

VARIANTS = list(TASKS["explain"].methods)
CPU = torch.device("cpu")


def at(folder, variant="finetune"):
    return architecture(lambda _: Checkpoint(id=str(folder)), "", variant)


def test_variants_of_one_seed_start_from_the_same_values(checkpoint):
    def start(variant, seed=0):
        torch.manual_seed(seed)
        network = build_model(architecture(checkpoint, "smolvlm", variant), keep_vision_tower=variant == "finetune")
        return {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}

    starts = {variant: start(variant) for variant in VARIANTS}
    assert not starts["zero_shot"]
    for variant in VARIANTS[1:]:
        shared = starts[variant].keys() & starts["hybrid_moe"].keys()
        assert shared >= starts["finetune"].keys()
        assert all(torch.equal(starts[variant][name], starts["hybrid_moe"][name]) for name in shared)
    assert not torch.equal(*(next(iter(start("finetune", seed).values())) for seed in (0, 1)))


def test_unused_settings_stay_out_of_the_hash(checkpoint):
    def same(variant):
        return len({digest(architecture(checkpoint, "smolvlm", variant, experts=count)) for count in (2, 4)}) == 1

    assert [variant for variant in VARIANTS if same(variant)] == ["zero_shot", "finetune"]
    with pytest.raises(ValueError, match="only 4 experts"):
        HybridMoe(top_k=5)


@pytest.mark.parametrize("family", ["smolvlm", "gemma3"])
def test_soft_tokens_have_the_scale_of_embeddings(checkpoint, family):
    network = build(architecture(checkpoint, family))
    batch = examples(network)
    embeddings = network.language_model.get_input_embeddings()(torch.arange(20, 260))
    assert_close(network.soft_tokens(batch).square().mean(), embeddings.square().mean(), rtol=0.1, atol=0)


def test_generation_ignores_the_checkpoints_own_settings(checkpoint, tmp_path):
    plain = build(architecture(checkpoint, "chat_lm", "finetune"))
    batch = examples(plain)
    first = int(plain.answer_logits(batch[:1])[0].argmax())
    shutil.copytree(checkpoint("chat_lm").id, tmp_path, dirs_exist_ok=True)
    settings = {"do_sample": True, "temperature": 9.0, "repetition_penalty": 9.0, "eos_token_id": first}
    (tmp_path / "generation_config.json").write_text(json.dumps(settings))
    assert build(at(tmp_path)).generate(batch, Decoding(8)) == plain.generate(batch, Decoding(8))


def test_generation_is_cut_off_at_the_end_of_the_context(checkpoint):
    network, steps = build(architecture(checkpoint, "short_lm", "finetune")), []
    network.backbone.register_forward_hook(lambda *call: steps.append(call[2].logits.shape[:2].numel()))
    generated = network.generate(
        [network.prompter.example("x" * count, None, None) for count in (25, 23)], Decoding(100)
    )
    assert [answer.cut_off for answer in generated] == [True, True]
    assert steps == [2] * 5 + [1] * 2


@pytest.mark.parametrize(
    ("model_type", "changes"),
    [
        ("gpt2", {}),
        ("bloom", {}),
        ("gpt_neox", {}),
        ("mistral", {"sliding_window": 8}),
        ("gemma2", {"head_dim": 8, "final_logit_softcapping": 0.1}),
        ("cohere", {"logit_scale": 3.0}),
    ],
)
def test_other_causal_language_models(checkpoint, tmp_path, model_type, changes):
    tokenizer = hf.AutoTokenizer.from_pretrained(checkpoint("base_lm").id)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    ids = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    config = hf.AutoConfig.for_model(
        model_type, num_key_value_heads=2, initializer_range=0.3, **sizes, **ids, **changes
    )
    torch.manual_seed(0)
    hf.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    network = build(at(tmp_path))
    batch = [network.prompter.example(prompt, answer, None) for prompt, answer, _ in ITEMS if prompt.isascii()]
    logits, texts = [], []
    for example in batch:
        ids, split = example["input_ids"][None], int(example["prompt_length"])
        logits.append(network.backbone(ids).logits[0, split - 1 : -1])
        texts.append(network.prompter.decode(network.backbone.generate(ids[:, :split], max_new_tokens=5)[0, split:]))
    assert_close(network.answer_logits(batch), torch.cat(logits), atol=1e-4, rtol=1e-4)
    network.merge_lora()
    assert network.generate(batch, Decoding(5)) == texts


def test_a_checkpoint_with_weights_missing_is_refused(checkpoint, tmp_path):
    shutil.copytree(checkpoint("base_lm").id, tmp_path, dirs_exist_ok=True)
    weights = load_file(f"{checkpoint('base_lm').id}/model.safetensors")
    del weights["model.norm.weight"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"lacks 1 .*model\.norm\.weight"):
        build(at(tmp_path))


def test_features_of_another_picture_size_are_refused(checkpoint):
    network = build(architecture(checkpoint, "smolvlm", "finetune"))
    with pytest.raises(StepError, match=r"5 features, but .* 4 places"):
        network([network.prompter.example(*ITEMS[0]) | {"picture_features": torch.zeros(5, 32)}])


def test_an_export_explains_as_the_trained_model_does(checkpoint, tmp_path):
    settings, picture = architecture(checkpoint, "smolvlm"), noise(40, 40)
    network, signals = build(settings), SignalEncoder(settings.signal_encoders, CPU)
    example = Prompter(settings.backbone, Pictures()).example("th: งูๆ {x}", None, picture)
    (expected,) = network.generate([example | signals.text("งูๆ {x}") | signals.picture(picture)], Decoding(9))
    export.export(export.Pipeline(network, settings, "{language}: {text}", Generation(max_new_tokens=9)), tmp_path)
    loaded = export.load(tmp_path, device=CPU)
    assert loaded.explain("งูๆ {x}", picture, language="th") == expected != loaded.explain("งูๆ {x}", language="th")
    with pytest.raises(InputError, match="needs the field 'language'"):
        loaded.explain("งูๆ")
    with pytest.raises(ValueError, match="before merging"):
        export.export(export.Pipeline(loaded.network, settings, "{text}", Generation()), tmp_path)


def test_an_export_cannot_allow_remote_code_by_itself(checkpoint, tmp_path):
    settings = architecture(checkpoint, "base_lm", "zero_shot")
    trusting = settings.backbone.model_copy(update={"trust_remote_code": True})
    export.export(
        export.Pipeline(build(settings), settings.model_copy(update={"backbone": trusting}), "{text}", Generation()),
        tmp_path,
    )
    with pytest.raises(InputError, match="pass trust_remote_code=True"):
        export.load(tmp_path)


def test_long_text_is_cut_to_what_the_signal_encoder_reads(checkpoint):
    signals = SignalEncoder(architecture(checkpoint, "base_lm").signal_encoders, CPU)
    assert signals.text("x" * 600)["text_states"].shape == (512, 32)


@pytest.mark.parametrize(
    ("family", "loader"),
    [("chat_lm", "AutoPeftModelForCausalLM"), ("t5", "AutoPeftModelForSeq2SeqLM"), ("smolvlm", "AutoPeftModel")],
)
def test_an_export_loads_in_pefts_auto_class_and_is_readable_as_any_file(checkpoint, tmp_path, family, loader):
    settings = architecture(checkpoint, family, "finetune")
    network, ids = build(settings), torch.tensor([[20, 30, 40]])
    export.export(export.Pipeline(network, settings, "{text}", Generation()), tmp_path)
    inputs = {"input_ids": ids} | ({"decoder_input_ids": ids} if family == "t5" else {})
    assert_close(getattr(peft, loader).from_pretrained(tmp_path)(**inputs).logits, network.backbone(**inputs).logits)
    (tmp_path / "plain").touch()
    assert len({file.stat().st_mode for file in tmp_path.iterdir()}) == 1
