"""Likelihoods through the prefix tree equal those of one plain forward pass for each text."""

import numpy as np
import pytest
import torch
import transformers as hf
from numpy.testing import assert_allclose

from idiomgrid.models.hf.backbones.parts import decoder_layers
from idiomgrid.models.hf.likelihood import continued, token_log_probabilities
from idiomgrid.models.prefix_tree import PrefixTree
from idiomgrid.spec.base import Checkpoint
from tests import tiny
from tests.models.support import VISION_FAMILIES, architecture, build, examples, noise

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
OWL, FOX = noise(40, 40, 1), noise(90, 36, 2)
# The same words with another picture or none, options that begin alike, one that begins another, and a repeated one.
ITEMS = [
    (prompt, answer, picture)
    for prompt, picture in [("a night owl", OWL), ("a night owl", FOX), ("a night owl", None), ("a night cap", OWL)]
    for answer in ["up late", "up late again", "up early", "नौ", "up late"]
]


def log_likelihoods(network, examples):
    return [tokens.sum() for tokens in token_log_probabilities(network, examples)]


def plain(network, example):
    answer = example["input_ids"][int(example["prompt_length"]) :]
    with torch.no_grad():
        return network.answer_logits([example]).log_softmax(-1)[torch.arange(len(answer)), answer].numpy()


def fed(network, batch, **options):
    """The values, and how many tokens the decoder read and the head turned into logits for them."""
    model, counts = network.language_model, {"decoder": 0, "head": 0}

    def count(name, tensor):
        counts[name] += tensor.shape[0] * tensor.shape[1]

    with (
        decoder_layers(network.decoder)[0].register_forward_pre_hook(lambda _, states: count("decoder", states[0])),
        model.get_output_embeddings().register_forward_hook(lambda _, __, logits: count("head", logits)),
    ):
        return token_log_probabilities(network, batch, **options), counts


def check(network, batch, shares=True):
    expected = [plain(network, example) for example in batch]
    for size in (7, 500):
        found, counts = fed(network, batch, tokens_at_once=size)
        for ours, theirs in zip(found, expected, strict=True):
            assert_allclose(ours, theirs, atol=2e-4)
        assert (counts["decoder"] < sum(len(example["input_ids"]) for example in batch) / 2) == shares
    return found


def test_the_tree_holds_a_common_beginning_once():
    tree = PrefixTree([[1, 2, 4], [5], [1, 2], [1, 2, 3], [1, 2]])
    assert [path.tolist() for path in tree.paths] == [[0, 1, 3], [4], [0, 1], [0, 1, 2], [0, 1]]
    assert (tree.parent.tolist(), tree.end.tolist()) == ([-1, 0, 1, 1, -1], [4, 4, 3, 4, 5])


@pytest.mark.parametrize("variant", ["zero_shot", "hybrid_moe"])
@pytest.mark.parametrize(
    "family",
    [pytest.param(name, marks=[] if name == "smolvlm" else pytest.mark.slow) for name in VISION_FAMILIES]
    + ["chat_lm", "base_lm"],
)
def test_every_family_agrees_with_a_plain_pass(checkpoint, family, variant):
    network = build(architecture(checkpoint, family, variant))
    batch = examples(network, ITEMS)
    # Options of one item have the same signals.
    batch = [
        example | {k: v for k, v in batch[at // 5 * 5].items() if "states" in k} for at, example in enumerate(batch)
    ]
    found = check(network, batch)
    assert np.array_equal(found[0], found[4])
    if family in VISION_FAMILIES:
        assert abs(found[0].sum() - found[5].sum()) > 1e-3, "the picture must matter"


def text_model(folder, kind, **changes):
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny.causal_lm(folder, chat_template=False))
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    more = {"num_key_value_heads": 2, "initializer_range": 0.1, "pad_token_id": None, "vocab_size": len(tokenizer)}
    torch.manual_seed(0)
    hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model(kind, **sizes, **more, **changes)).save_pretrained(
        folder
    )
    return build(architecture(lambda _: Checkpoint(id=str(folder)), kind, "zero_shot"))


WINDOW = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
CHANGES = {
    "gemma": {"head_dim": 16},
    "gemma2": {"head_dim": 16, **WINDOW},
    "gemma3_text": {"head_dim": 16, **WINDOW},
    "mistral": {"sliding_window": 5},
    "phi3": {"sliding_window": 5},
    "qwen2": {"use_sliding_window": True, **WINDOW},
    "qwen3": {"use_sliding_window": True, **WINDOW},
    "smollm3": {"use_sliding_window": True, **WINDOW},
}


SHARING = [*CHANGES, "gpt2", "gpt_neox", "granite", "llama", "olmo2"]


@pytest.mark.parametrize("kind", [*SHARING, "bloom"])
def test_a_decoder_that_takes_any_mask_shares_and_another_does_not(tmp_path, kind):
    network = text_model(tmp_path, kind, **CHANGES.get(kind, {}))
    batch = [network.prompter.example(prompt, answer, None) for prompt, answer, _ in ITEMS[11:19]]
    check(network, batch, shares=kind in SHARING)


@pytest.mark.parametrize("kind", ["gpt2", "bloom"])
def test_the_whole_text_gets_the_loss_that_transformers_gives(tmp_path, kind):
    network = text_model(tmp_path, kind)
    batch = [network.prompter.example(prompt, answer, None) for prompt, answer, _ in ITEMS[12:17]]
    for example, found in zip(batch, token_log_probabilities(network, batch, [0] * len(batch)), strict=True):
        ids = example["input_ids"][None]
        assert -found.mean() == pytest.approx(network.backbone(ids, labels=ids).loss.item(), abs=1e-4)


def test_a_prompt_that_is_read_in_both_directions_has_no_probability(checkpoint):
    network = build(architecture(checkpoint, "paligemma", "zero_shot"))
    [example] = examples(network, ITEMS[:1])
    assert_allclose(token_log_probabilities(network, [example], [0])[0], plain(network, example), atol=2e-4)


def test_logits_are_made_only_where_they_are_read(checkpoint):
    network = build(architecture(checkpoint, "base_lm", "zero_shot"))
    prompt = network.prompter.example("a long prompt", None, None)
    batch = [continued(prompt, [10, 11, 12]), continued(prompt, [10, 13])]
    # The prompt's last token predicts 10, which predicts 11 and 13; 11 predicts 12.
    assert fed(network, batch)[1] == {"decoder": len(prompt["input_ids"]) + 2, "head": 3}
    assert log_likelihoods(network, batch) == pytest.approx([plain(network, e).sum() for e in batch], abs=1e-4)
    assert log_likelihoods(network, []) == []


def test_an_encoder_decoder_gets_the_loss_that_transformers_gives(tmp_path):
    network = build(architecture(lambda _: Checkpoint(id=tiny.t5(tmp_path)), "t5", "zero_shot"))
    batch = [network.prompter.example(prompt, answer, None) for prompt, answer, _ in ITEMS[12:17]]
    for example, found in zip(batch, token_log_probabilities(network, batch, [0] * len(batch)), strict=True):
        prompt, answer = example["input_ids"][None].tensor_split([int(example["prompt_length"])], dim=1)
        assert -found.mean() == pytest.approx(network.backbone(prompt, labels=answer).loss.item(), abs=1e-4)


def test_a_vision_model_of_no_known_family_tells_its_pictures_apart(tmp_path):
    network = build(architecture(lambda _: Checkpoint(id=tiny.llava_next(tmp_path)), "llava_next", "zero_shot"))
    batch = [network.prompter.example("an owl", "late", noise(40, 40, seed)) for seed in (1, 2)]
    first, second = log_likelihoods(network, batch)
    assert [first, second] == pytest.approx([plain(network, example).sum() for example in batch], abs=1e-4)
    assert abs(first - second) > 1e-3


@pytest.mark.parametrize("shares", [True, False])
def test_letters_that_bf16_cannot_tell_apart_do_not_tie(checkpoint, shares, monkeypatch):
    network = build(architecture(checkpoint, "chat_lm", "zero_shot")).bfloat16()
    monkeypatch.setattr(type(network), "reads_trees", shares)
    prompt, head = examples(network, ITEMS[10:11])[0], network.language_model.get_output_embeddings()
    head.bias = torch.nn.Parameter(torch.zeros(head.out_features).bfloat16())
    head.weight.data[51] = head.weight.data[50]
    head.bias.data[50:52] = 200  # Here bf16 moves in steps of 1.
    head.weight.data[51, 0] += 0.01
    first, second = log_likelihoods(network, [continued(prompt, [letter]) for letter in (50, 51)])
    assert 0 < abs(first - second) < 0.1
