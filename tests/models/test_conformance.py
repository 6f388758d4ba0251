"""What must hold for every family of backbones."""

import copy

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load, save
from torch.testing import assert_close
from transformers import AutoProcessor

from idiomgrid.models import export
from idiomgrid.models.hf.backbones import PictureEncoder, with_features
from idiomgrid.models.hf.backbones.weights import load_backbone
from idiomgrid.models.hf.decoding import Decoding
from idiomgrid.spec.generative import Generation
from tests.models.support import ITEMS, VISION_FAMILIES, architecture, build, examples, loss_and_gradients, noise

CPU = torch.device("cpu")
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
CLOSE = {"atol": 2e-4, "rtol": 2e-4}

# Each family's prompt as its own documentation writes it, what precedes the answer, and the token that ends it.
CHATML = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
LAYOUTS = {
    "smolvlm": ("<|im_start|>User: <image>{}<end_of_utterance>\nAssistant:", " ", "<end_of_utterance>"),
    "llava": ("USER: <image>\n{} ASSISTANT:", " ", "</s>"),
    "blip2": ("Question: {} Answer:", " ", "</s>"),
    "paligemma": ("<image>{}", "", "<eos>"),
    "gemma3": ("<start_of_image>{}\n", "", "<eos>"),
    "qwen": (CHATML.format("<|vision_start|><|image_pad|><|vision_end|>{}"), "", "<|im_end|>"),
    "chat_lm": (CHATML, "", "<|im_end|>"),
    "base_lm": ("{}\n", "", "</s>"),
}


@pytest.fixture(
    scope="module", params=[pytest.param(name, marks=[] if name == "smolvlm" else pytest.mark.slow) for name in LAYOUTS]
)
def family(request):
    return request.param


@pytest.fixture(scope="module")
def settings(checkpoint, family):
    return architecture(checkpoint, family, tiling=True)


@pytest.fixture(scope="module")
def network(settings):
    return build(settings)


@pytest.fixture(scope="module")
def batch(network):
    return examples(network)


@pytest.fixture(scope="module")
def plain(checkpoint, family):
    return build(architecture(checkpoint, family, "finetune", tiling=True))


def processed(settings, family, prompt, answer, picture):
    """Inputs from transformers' processor alone."""
    layout, before_answer, stop = LAYOUTS[family]
    processor = AutoProcessor.from_pretrained(settings.backbone.id)
    text, options = layout.format(prompt), {"images": [picture]} if family in VISION_FAMILIES else {}
    if answer and family == "paligemma":
        options["suffix"] = answer
    elif answer:
        text += before_answer + answer + stop
    inputs = processor(text=[text], return_tensors="pt", **options)
    inputs.pop("labels", None)
    return inputs


def cached(settings, batch):
    encoder = PictureEncoder(settings.backbone, settings.precision, CPU)
    return [load(save(with_features(example, encoder.encode(example)))) for example in batch]


def test_only_the_answer_and_its_stop_token_are_supervised(network, batch, family):
    _, before_answer, stop = LAYOUTS[family]
    for (prompt, answer, picture), example in zip(ITEMS, batch, strict=True):
        (shown, prompt_supervised), supervised = network.prompter.show(example)
        assert prompt in shown
        assert not prompt_supervised
        assert supervised == (before_answer + answer + stop, True)
        question = network.prompter.example(prompt, None, picture)["input_ids"]
        assert torch.equal(question, example["input_ids"][: -network.answer_tokens(example)])


def test_loss_equals_that_of_plain_transformers(plain, settings, family):
    example = plain.prompter.example(*ITEMS[1])
    inputs = processed(settings, family, *ITEMS[1])
    assert torch.equal(inputs["input_ids"][0], example["input_ids"])
    labels = inputs["input_ids"].clone()
    labels[:, : processed(settings, family, ITEMS[1][0], None, ITEMS[1][2])["input_ids"].shape[1]] = -100
    assert_close(plain([example]) / plain.answer_tokens(example), plain.backbone(**inputs, labels=labels).loss)


def test_generation_equals_that_of_plain_transformers(plain, settings, family):
    prompt, _, picture = ITEMS[1]
    steps = []
    with plain.language_model.get_output_embeddings().register_forward_hook(lambda *call: steps.append(call[2][0, -1])):
        plain.generate([plain.prompter.example(prompt, None, picture)], Decoding(6))
        count = len(steps)
        plain.backbone.generate(**processed(settings, family, prompt, None, picture), max_new_tokens=6, do_sample=False)
    assert count > 1
    assert_close(steps[:count], steps[count:], **CLOSE)


def test_no_token_sees_a_later_answer_token(network, batch):
    for example in batch[1:3]:
        changed = example | {"input_ids": example["input_ids"].clone()}
        changed["input_ids"][int(example["prompt_length"]) + 2] += 1
        before, after = network.answer_logits([example]), network.answer_logits([changed])
        assert_close(before[:3], after[:3])
        assert not torch.allclose(before[3], after[3], atol=1e-4)


def test_the_picture_and_each_signal_change_the_logits(network, batch):
    example = batch[0]
    logits = network.answer_logits([example])
    for key in ("text_states", "picture_states"):
        assert not torch.allclose(logits, network.answer_logits([example | {key: -example[key]}]), atol=1e-4)
    other = example | network.prompter.example(*ITEMS[0][:2], noise(40, 40, 9).point(lambda value: value // 4))
    assert torch.allclose(logits, network.answer_logits([other]), atol=1e-4) != network.prompter.sees_pictures


def test_gradients_reach_all_that_is_new_and_nothing_else(network, batch):
    _, gradients = loss_and_gradients(network, batch)
    new = {name for name, _ in network.named_parameters() if "lora_" in name or name.startswith("soft_tokens.")}
    assert {name for name, parameter in network.named_parameters() if parameter.requires_grad} == new
    assert {name for name, gradient in gradients.items() if gradient.any()} == new


def test_cached_features_and_checkpointing_change_neither_loss_nor_gradients(network, settings, batch):
    lean = build(settings, keep_vision_tower=False, activation_checkpointing=True)
    assert lean.language_model.is_gradient_checkpointing
    assert not [name for name, _ in lean.named_parameters() if "vis" in name or "qformer" in name]
    assert_close(loss_and_gradients(lean, cached(settings, batch)), loss_and_gradients(network, batch), **CLOSE)


def test_batched_equals_single(network, batch):
    singles = torch.cat([network.answer_logits([example]) for example in batch])
    assert_close(network.answer_logits(batch), singles, **CLOSE)
    assert network.generate(batch, Decoding(5)) == [network.generate([example], Decoding(5))[0] for example in batch]


@pytest.mark.slow
def test_it_learns_four_examples_by_heart(settings, batch):
    network, batch = build(settings, keep_vision_tower=False).train(), cached(settings, batch)
    optimiser = torch.optim.Adam([p for p in network.parameters() if p.requires_grad], lr=3e-3)
    answers = torch.cat([example["input_ids"][example["prompt_length"] :] for example in batch])
    for _ in range(400):
        optimiser.zero_grad()
        logits = network.answer_logits(batch)
        if torch.equal(logits.argmax(-1), answers):
            break
        torch.nn.functional.cross_entropy(logits, answers).backward()
        optimiser.step()
    network.eval().merge_lora()
    assert network.generate(batch, Decoding(16)) == [answer for _, answer, _ in ITEMS]
    assert [generated.cut_off for generated in network.generate(batch, Decoding(7))] == [True, False, True, False]


def test_it_reloads_exactly(network, settings, batch, tmp_path):
    export.export(export.Pipeline(network, settings, "{text} ({language})", Generation(max_new_tokens=4)), tmp_path)
    torch.manual_seed(1)
    loaded = export.load(tmp_path, device=CPU)
    merged = copy.deepcopy(network)
    merged.merge_lora()
    assert torch.equal(loaded.network.answer_logits(batch), merged.answer_logits(batch))
    assert_close(merged.answer_logits(batch), network.answer_logits(batch), **CLOSE)


def test_plain_peft_loads_the_exported_adapter(plain, checkpoint, family, tmp_path):
    settings = architecture(checkpoint, family, "finetune", tiling=True)
    export.export(export.Pipeline(build(settings, keep_vision_tower=False), settings, "{text}", Generation()), tmp_path)
    adapted = PeftModel.from_pretrained(load_backbone(settings.backbone, "fp32"), tmp_path)
    inputs = processed(settings, family, *ITEMS[0])
    assert_close(adapted(**inputs).logits, plain.backbone(**inputs).logits)


def test_bf16_is_close_to_fp32(network, settings, batch):
    settings = settings.model_copy(update={"precision": "bf16"})
    halved = build(settings)
    loss, gradients = loss_and_gradients(halved, cached(settings, batch))
    assert loss.dtype == torch.float32
    assert_close(loss, network(batch), rtol=0.02, atol=0)
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients.values())
    # As after DeepSpeed has cast the trainable parts too.
    assert_close(halved.bfloat16()(batch), loss, rtol=0.02, atol=0)
    assert len(halved.generate(batch, Decoding(2))) == len(batch)
