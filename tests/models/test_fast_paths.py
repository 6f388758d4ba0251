"""Packed rows, the static cache and LoRA's fused arithmetic give what the plain paths give."""

import copy
import logging
import random

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from transformers.models.gemma2.modeling_gemma2 import eager_attention_forward

from benchmarks.speed.gpu.counts import counting
from idiomgrid.models.hf import generation
from idiomgrid.models.hf.attention import additive, capped_attention, choose_attention
from idiomgrid.models.hf.decoding import Decoding, Hypothesis
from idiomgrid.models.hf.fusion import FirstThatAgrees, fuse
from idiomgrid.models.hf.lora_layers import AddedInPlace
from tests.models.support import VISION_FAMILIES, architecture, build, examples, loss_and_gradients
from tests.models.test_current_families import SHORTCUTS

CLOSE = {"atol": 2e-4, "rtol": 2e-4}
FAMILIES = [*VISION_FAMILIES, "chat_lm", *sorted(SHORTCUTS.keys() - {"mllama"})]
NOT_PACKED = {name for name, shortcuts in SHORTCUTS.items() if "layouts" not in shortcuts}


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=[] if name in ("qwen", "gemma3") else pytest.mark.slow) for name in FAMILIES],
)
def family(request):
    return request.param


@pytest.fixture(scope="module")
def fast_and_plain(checkpoint, family):
    fast = build(architecture(checkpoint, family))
    plain = copy.deepcopy(fast)
    plain.shortcuts -= {"layouts"}
    choose_attention(plain.backbone.config.get_text_config(), takes_layouts=False)
    fast.speed_up_training()
    return fast, plain


def test_the_same_loss_and_gradients(fast_and_plain, family):
    fast, plain = fast_and_plain
    batch = examples(fast)
    assert fast.can_pack(batch) == (family not in NOT_PACKED)
    assert any(isinstance(layer, AddedInPlace) for layer in fast.modules())
    assert_close(loss_and_gradients(fast, batch), loss_and_gradients(plain, batch), **CLOSE)


def test_the_same_tokens_when_rows_stop_early_and_the_cache_grows(fast_and_plain, monkeypatch):
    monkeypatch.setattr(generation, "_MOST_ROOM_AT_FIRST", 1)
    monkeypatch.setattr(generation, "_PROMPT_TOKENS_AT_ONCE", 160)

    def tokens(network):
        batch = examples(network)
        hypotheses = [Hypothesis(Decoding(20), network.prompter, set(), room) for room in (3, 20, 1, 18)]
        with torch.no_grad():
            network._decode(batch, hypotheses)
        return [hypothesis.tokens for hypothesis in hypotheses]

    fast, plain = map(tokens, fast_and_plain)
    assert fast == plain
    assert list(map(len, fast)) == [3, 20, 1, 18]


def test_a_decoding_step_never_waits_for_the_host(fast_and_plain, family):
    """A step that does cannot be replayed as a CUDA graph."""
    if family in NOT_PACKED:
        pytest.skip("it decodes with its own cache")
    network, _ = fast_and_plain
    with torch.no_grad():
        steps, logits = network.read_prompts(examples(network), 2)
        with counting(network) as counts:
            steps.step(logits.argmax(-1))
    assert (counts.passes, counts.waits) == (1, 0)


def test_no_layer_is_given_padding(checkpoint):
    network, seen = build(architecture(checkpoint, "qwen")), []
    batch = examples(network)
    network.decoder.layers[0].mlp.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[:2]))
    network(batch)
    # Each has four soft tokens more, and its stop token is not fed in.
    assert seen == [(1, sum(len(example["input_ids"]) + 4 - 1 for example in batch))]


def test_rows_that_idle_as_on_a_gpu_change_nothing(checkpoint, monkeypatch):
    network = build(architecture(checkpoint, "gemma3"))
    batch = examples(network)

    @torch.no_grad()
    def last_logits(*, idle):
        steps, _ = network.read_prompts(batch, 4)
        steps._may_replay = idle
        monkeypatch.setattr(steps, "_capture", lambda: setattr(steps, "_logits", steps._forward()))
        steps.step(torch.tensor([30, 31, 32, 33]))
        steps.keep_rows([1, 3])
        steps.step(torch.tensor([34, 35]))
        steps.keep_rows([1])
        return steps.step(torch.tensor([36])), len(steps._cache.lengths)

    (idled, held), (dropped, kept) = last_logits(idle=True), last_logits(idle=False)
    assert (held, kept) == (4, 1)
    assert_close(idled, dropped, **CLOSE)


def test_capped_attention_equals_gemmas_own():
    draw = torch.Generator().manual_seed(0)
    query, key, value = (3 * torch.randn(2, heads, 5, 8, generator=draw) for heads in (4, 2, 2))
    sees = torch.ones(1, 1, 5, 5, dtype=torch.bool).tril()
    layer = nn.Module()
    layer.num_key_value_groups = 2
    own, _ = eager_attention_forward(layer, query, key, value, additive(sees, torch.float32), scaling=0.4, softcap=2.0)
    assert_close(capped_attention(query, key, value, sees, 0.4, 2.0), own)


class _WrongGradient(torch.autograd.Function):
    forward = staticmethod(lambda _, states: states.tanh())
    backward = staticmethod(lambda _, gradient: gradient)


def _failing(states):
    raise RuntimeError("no compiler")


def test_a_kernel_is_used_only_if_its_outputs_and_its_gradients_agree(caplog):
    states, module = torch.linspace(-2, 3, 24).view(1, 3, 8), nn.Tanh()
    wrong = [torch.sigmoid, _WrongGradient.apply, _failing, lambda states: states * torch.nan]
    chooser = FirstThatAgrees("tanh", module, module.forward, [*wrong, torch.tanh])
    assert torch.equal(chooser(states), states.tanh())
    assert chooser.chosen is torch.tanh
    with caplog.at_level(logging.WARNING):
        assert torch.equal(FirstThatAgrees("tanh", module, module.forward, wrong)(states), states.tanh())
    assert "tanh runs without its fused kernel" in caplog.text


@pytest.mark.slow
def test_kernels_that_cannot_run_leave_a_checkpointed_training_as_it_was(checkpoint):
    """Liger's kernels need a GPU. With one, this compares them with the plain modules."""
    network = build(architecture(checkpoint, "qwen", "finetune"), activation_checkpointing=True)
    batch = examples(network)
    expected = loss_and_gradients(network, batch)
    fuse(network.decoder)
    assert_close(loss_and_gradients(network, batch), expected, **CLOSE)
    assert network.decoder.layers[0].mlp.forward.chosen is not None


def test_a_reply_ends_at_the_first_token_that_completes_a_stop_text(checkpoint):
    prompter, draw = build(architecture(checkpoint, "chat_lm", "finetune")).prompter, random.Random(0)
    parts = ["a", " the", "\n", "น้ำ", "ক", "in", ".", " "]
    for _ in range(200):
        tokens = prompter.tokenizer.encode("".join(draw.choices(parts, k=12)), add_special_tokens=False)
        stop = "".join(draw.choices(parts, k=draw.randint(1, 2)))
        ends = (end for end in range(len(tokens)) if stop in prompter.decode(tokens[:end]).lstrip())
        hypothesis = Hypothesis(Decoding(len(tokens), stop=[stop]), prompter, set(), room=1000)
        while not hypothesis.done:
            hypothesis.add(tokens[len(hypothesis.tokens)])
        assert len(hypothesis.tokens) == next(ends, len(tokens))


def test_a_plain_reply_is_not_decoded_on_each_step(checkpoint, monkeypatch):
    prompter, decoded = build(architecture(checkpoint, "chat_lm", "finetune")).prompter, []
    tokens = prompter.tokenizer.encode("An owl that stays up late", add_special_tokens=False)
    decode = prompter.decode
    monkeypatch.setattr(prompter, "decode", lambda ids: decoded.append(len(ids)) or decode(ids))
    hypothesis = Hypothesis(Decoding(100), prompter, set(), room=1000)
    for token in tokens:
        hypothesis.add(token)
    assert decoded == [1]


def test_sampling_draws_what_multinomial_would(checkpoint):
    network = build(architecture(checkpoint, "chat_lm", "finetune"))
    example = examples(network)[0]
    probabilities = (network.answer_logits([example])[0] / 2).softmax(-1)
    hypotheses = [Hypothesis(Decoding(1, temperature=2.0), network.prompter, set(), 9, seed) for seed in range(20)]
    with torch.no_grad():
        network._decode([example] * 20, hypotheses)
    drawn = [torch.multinomial(probabilities, 1, generator=torch.Generator().manual_seed(seed)) for seed in range(20)]
    assert [hypothesis.tokens for hypothesis in hypotheses] == [token.tolist() for token in drawn]
