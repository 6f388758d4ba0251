"""Current families give what their own processor, chat template and `forward` give, in every variant."""

import bitsandbytes as bnb
import pytest
import torch
import transformers as hf
from torch.testing import assert_close

from idiomgrid.api.model import Prompt
from idiomgrid.models.hf.backbones import PictureEncoder
from idiomgrid.models.hf.features import Features
from idiomgrid.models.hf.model import LocalModel
from idiomgrid.models.hf.plain import PlainModel
from idiomgrid.spec.generative import Generation
from tests.models.support import architecture, build, examples, loss_and_gradients, noise

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
CLOSE = {"atol": 3e-4, "rtol": 3e-4}
ALL, BATCHES = {"batches", "layouts", "trees"}, {"batches"}
SHORTCUTS = {
    "qwen3_vl": ALL,
    "qwen3_5": BATCHES,
    "gemma4": ALL,
    "gemma4_two_way": {"batches", "trees"},  # Its pictures are longer than its window.
    "internvl": ALL,
    "aya_vision": ALL,
    "onevision": ALL,
    "smolvlm2": ALL,
    "mistral3": ALL,
    "mllama": {"left_to_right"},
    "falcon_h1": BATCHES,
    "gemma3n_text": ALL,
    "gpt_oss": {"batches", "trees"},
    "qwen3_moe": ALL,
}
TEXT_ONLY = ("falcon_h1", "gemma3n_text", "gpt_oss", "qwen3_moe")
ANSWERS = ("up late", "up early")


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=[] if name == "qwen3_vl" else pytest.mark.slow) for name in SHORTCUTS],
)
def family(request):
    return request.param


@pytest.fixture(scope="module")
def prompts(tmp_path_factory, family):
    """With no, one and two pictures."""
    owl, fox = (tmp_path_factory.mktemp("pictures") / name for name in ("owl.png", "fox.png"))
    noise(40, 40, 1).save(owl)
    noise(90, 36, 2).save(fox)
    if family in TEXT_ONLY:
        return [Prompt(("A night owl?",)), Prompt(("A night cap, then?",))]
    return [Prompt(("A night owl?",)), Prompt((fox, "A night owl?")), Prompt((owl, fox, "Which one is it?"))]


class Own:
    """The model as transformers' documentation uses it."""

    def __init__(self, folder, family):
        self.sees = family not in TEXT_ONLY
        self.processor = hf.AutoProcessor.from_pretrained(folder)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        self.model = (hf.AutoModelForImageTextToText if self.sees else hf.AutoModelForCausalLM).from_pretrained(folder)
        self.options = {"do_image_splitting": False, "do_resize": False} if family == "smolvlm2" else {}
        self.space = " " if family in ("smolvlm2", "mllama") else ""

    def inputs(self, prompt, ending=""):
        parts = [{"type": "image"} for _ in prompt.pictures] + [{"type": "text", "text": prompt.texts[0]}]
        chat = [{"role": "user", "content": parts}]
        text = self.processor.apply_chat_template(
            chat, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        pictures = [[hf.image_utils.load_image(str(file)) for file in prompt.pictures]]
        shown = {"images": pictures, **self.options} if prompt.pictures else {}
        return self.processor(text=[text + ending], add_special_tokens=False, return_tensors="pt", **shown)

    @torch.no_grad()
    def likelihood(self, prompt, answer):
        inputs, start = self.inputs(prompt, self.space + answer), self.inputs(prompt)["input_ids"].shape[1]
        logits = self.model(**inputs).logits[0, start - 1 : -1]
        return logits.log_softmax(-1).gather(1, inputs["input_ids"][0, start:, None]).sum().item()

    def greedy(self, prompt):
        inputs = self.inputs(prompt)
        written = self.model.generate(**inputs, max_new_tokens=4, do_sample=False)
        return self.tokenizer.decode(written[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip()


@pytest.fixture(scope="module")
def own(checkpoint, family):
    return Own(checkpoint(family).id, family)


@pytest.fixture(scope="module")
def model(checkpoint, family):
    settings = architecture(checkpoint, family, "zero_shot")
    return LocalModel(build(settings, keep_vision_tower=False), Features(settings), Generation())


def test_it_takes_every_shortcut_that_suits_it(model, family):
    assert model.network.shortcuts == SHORTCUTS[family]


def test_likelihoods_are_its_own(model, own, prompts):
    pairs = [(prompt, answer) for prompt in prompts for answer in ANSWERS]
    found = model.loglikelihood(pairs)
    assert found == pytest.approx([own.likelihood(*pair) for pair in pairs], abs=1e-3)
    assert len({round(value, 3) for value in found}) == len(pairs), "pictures and words must matter"


def test_the_mean_is_over_the_prompts_text_too(model, own, prompts):
    [found] = model.loglikelihood([(prompts[1], ANSWERS[0])])
    inputs = own.inputs(prompts[1], own.space + ANSWERS[0])
    ids = inputs["input_ids"][0]
    start = next(at for at in range(len(ids)) if own.tokenizer.decode(ids[at:]).startswith(prompts[1].texts[0]))
    values = own.model(**inputs).logits[0, start - 1 : -1].log_softmax(-1).gather(1, ids[start:, None])
    assert found.per_token == pytest.approx(values.mean().item(), abs=1e-3)


def test_greedy_texts_are_its_own(model, own, prompts):
    assert model.generate(prompts, max_new_tokens=4) == [own.greedy(prompt) for prompt in prompts]


def test_the_first_loss_is_its_own(model, own, prompts):
    prompter = model.network.prompter
    batch = [prompter.example(prompt, ANSWERS[0]) | model.features.of(prompt) for prompt in prompts]
    ending = ANSWERS[0] + own.tokenizer.decode([prompter.stop_token])
    expected = -sum(own.likelihood(prompt, ending) for prompt in prompts)
    assert model.network(batch).item() == pytest.approx(expected, abs=2e-3)


def test_features_in_a_batch_are_those_of_each_picture(model, checkpoint, family):
    if family in (*TEXT_ONLY, "mllama"):
        pytest.skip("it has no features to cache")
    encoder = PictureEncoder(checkpoint(family), "fp32", torch.device("cpu"))
    pictures = [noise(40, 40, 1), noise(90, 36, 2), noise(40, 40, 3)]
    batch = [model.network.prompter.example("?", None, picture) for picture in pictures]
    assert_close(encoder.encode_batch(batch), [encoder.encode(example) for example in batch], **CLOSE)


def test_hybrid_moe_trains_all_that_is_new_as_the_reference_does(checkpoint, family):
    network = build(architecture(checkpoint, family), activation_checkpointing=True)
    batch = examples(network)
    loss, gradients = loss_and_gradients(network, batch)
    new = {name for name, weight in network.named_parameters() if weight.requires_grad}
    assert {name for name, gradient in gradients.items() if gradient.any()} == new
    assert any(name.startswith("soft_tokens.") for name in new)
    assert not [name for name in new if name.removeprefix("backbone.").startswith(network.family.tower)]
    reference = PlainModel(network.backbone, network.prompter, network.soft_tokens)
    assert_close(reference(batch), loss, **CLOSE)


def test_nf4_packs_the_decoder_and_spares_the_tower(checkpoint, family):
    network = build(architecture(checkpoint, family, "finetune").model_copy(update={"quantization": "nf4"}))
    packed = [name for name, layer in network.backbone.named_modules() if isinstance(layer, bnb.nn.Linear4bit)]
    assert packed
    assert all(name.startswith(network.family.decoder(network.backbone)) for name in packed)
    assert network.shortcuts == SHORTCUTS[family]
    _, gradients = loss_and_gradients(network, examples(network)[:1])
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients.values())
