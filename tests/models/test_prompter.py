import pytest
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from idiomgrid.errors import InputError
from idiomgrid.models.hf.backbones import Prompter
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Pictures
from tests import tiny
from tests.models.support import VISION_FAMILIES, noise


@pytest.mark.parametrize("family", [*VISION_FAMILIES, "gemma3_chat", "chat_lm", "base_lm"])
@pytest.mark.parametrize("picture", [None, noise(40, 40)], ids=["text", "picture"])
def test_text_that_looks_like_control_tokens_stays_text(checkpoint, family, picture):
    prompter = Prompter(checkpoint(family), Pictures())
    control = set(prompter.control_tokens.values())
    text = "<<image>>{0}\ue000\ue001" + "".join(list(prompter.control_tokens)[:12])

    def control_tokens(words):
        return [token for token in prompter.example(words, words, picture)["input_ids"].tolist() if token in control]

    assert control_tokens(text) == control_tokens("plain")


def test_a_chat_model_stops_at_the_end_of_its_turn_and_has_one_bos(checkpoint):
    prompter = Prompter(checkpoint("gemma3_chat"), Pictures())
    assert prompter.show(prompter.example("Why?", "So.", noise(40, 40))) == [
        (
            "<bos><start_of_turn>user\n\n\n<start_of_image><image_soft_token>×4<end_of_image>\n\n"
            "Why?<end_of_turn>\n<start_of_turn>model\n",
            False,
        ),
        ("So.<end_of_turn>", True),
    ]


@pytest.mark.parametrize(("family", "shown"), [("paligemma", "<bos>Why?\n"), ("blip2", "</s>Question: Why? Answer:")])
def test_a_prompt_without_a_picture(checkpoint, family, shown):
    prompter = Prompter(checkpoint(family), Pictures())
    assert prompter.show(prompter.example("Why?", None, None)) == [(shown, False)]


@pytest.mark.parametrize("family", [*VISION_FAMILIES, "chat_lm", "base_lm"])
def test_soft_tokens_follow_the_users_text(checkpoint, family):
    prompter = Prompter(checkpoint(family), Pictures())
    example = prompter.example("Why?", "So.", noise(40, 40))
    assert prompter.tokenizer.decode(example["input_ids"][: example["soft_tokens_at"]]).endswith("Why?")


@pytest.mark.parametrize(
    ("family", "pictures", "tokens"),
    [
        ("smolvlm", Pictures(), 4),
        ("smolvlm", Pictures(tiling=True), 12),
        ("gemma3", Pictures(), 4),
        ("gemma3", Pictures(tiling=True), 12),
        ("qwen", Pictures(max_pixels=64 * 32), 8),
    ],
)
def test_picture_settings_decide_the_number_of_tokens(checkpoint, family, pictures, tokens):
    prompter = Prompter(checkpoint(family), pictures)
    assert (prompter.example("Why?", None, noise(600, 300))["input_ids"] == prompter.picture_token).sum() == tokens


def test_sentencepiece_answers_are_spelt_as_in_running_text(tmp_path):
    """Alone, "b" would be "▁b". This tokenizer also ends every text with EOS, which a prompt must not."""
    core = Tokenizer(models.BPE({piece: i for i, piece in enumerate(["<s>", "</s>", "▁", "a", "b", "\n"])}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(prepend_scheme="first"), decoders.Metaspace()
    core.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1)])
    hf.TokenizersBackend(tokenizer_object=core, bos_token="<s>", eos_token="</s>").save_pretrained(tmp_path)
    hf.LlamaConfig().save_pretrained(tmp_path)
    example = Prompter(Checkpoint(id=str(tmp_path)), Pictures()).example("a", "b", None)
    assert example["input_ids"].tolist() == [0, 2, 3, 5, 4, 1]
    assert example["prompt_length"] == 4


def test_a_template_cannot_read_todays_date(tmp_path):
    folder = tiny.causal_lm(tmp_path)
    template = tmp_path / "chat_template.jinja"
    template.write_text("{{ strftime_now('%d %b %Y') }}" + template.read_text())
    prompter = Prompter(Checkpoint(id=folder), Pictures())
    assert prompter.show(prompter.example("Why?", None, None))[0][0].startswith("26 Jul 2024")


def test_an_example_longer_than_the_context_is_refused(checkpoint):
    with pytest.raises(InputError, match=r"takes 48 tokens, but .* reads at most 32"):
        Prompter(checkpoint("short_lm"), Pictures()).example("x" * 40, "y", None)


def test_a_picture_that_the_processor_refuses_is_bad_input(checkpoint):
    with pytest.raises(InputError, match="aspect ratio"):
        Prompter(checkpoint("qwen"), Pictures()).example("Why?", None, noise(1000, 4))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (hf.BertConfig, "'bert' cannot be a backbone"),
        (hf.WhisperConfig, "'whisper' cannot be a backbone"),
        (hf.CLIPConfig, "'clip' cannot be a backbone"),
    ],
)
def test_other_kinds_of_model_are_refused(tmp_path, config, message):
    config().save_pretrained(tmp_path)
    with pytest.raises(InputError, match=message):
        Prompter(Checkpoint(id=str(tmp_path)), Pictures())
