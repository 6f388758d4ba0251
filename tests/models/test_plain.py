"""Backbones outside the six families, against transformers used as its own documentation uses it."""

import pytest
import torch
import transformers as hf

from idiomgrid.models import export
from idiomgrid.models.hf.decoding import Decoding
from idiomgrid.spec.generative import Generation
from tests.models.support import ITEMS, architecture, build, examples, loss_and_gradients, noise


def test_an_encoder_decoder_gives_transformers_own_loss_and_answers(checkpoint):
    network = build(architecture(checkpoint, "t5", "zero_shot"))
    tokenizer = hf.AutoTokenizer.from_pretrained(checkpoint("t5").id)
    model = hf.AutoModelForSeq2SeqLM.from_pretrained(checkpoint("t5").id)
    loss, answers = 0, []
    for prompt, answer, _ in ITEMS:
        inputs = tokenizer(prompt, text_target=answer, return_tensors="pt", return_token_type_ids=False)
        loss += model(**inputs).loss * inputs["labels"].numel()
        written = model.generate(inputs["input_ids"], max_new_tokens=5)[0]
        answers.append(tokenizer.decode(written, skip_special_tokens=True).strip())
    batch = examples(network)
    assert network(batch).item() == pytest.approx(loss.item(), rel=1e-5)
    assert network.generate(batch, Decoding(5)) == answers


def test_another_vision_model_gives_transformers_own_loss_and_sees_the_picture(checkpoint):
    network, name = build(architecture(checkpoint, "llava_next", "zero_shot")), checkpoint("llava_next").id
    processor, model = hf.AutoProcessor.from_pretrained(name), hf.AutoModelForImageTextToText.from_pretrained(name)
    picture = noise(90, 36)
    inputs = processor(text="USER: <image>\nWhy? ASSISTANT: so</s>", images=picture, return_tensors="pt")
    labels = inputs["input_ids"].clone()
    labels[:, :-4] = -100
    example = network.prompter.example("Why?", "so", picture)
    assert network([example]).item() == pytest.approx(4 * model(**inputs, labels=labels).loss.item(), rel=1e-5)
    assert network([network.prompter.example("Why?", "so", noise(90, 36, 1))]) != network([example])

    asked = processor(text="USER: <image>\nWhy? ASSISTANT:", images=picture, return_tensors="pt")
    written = model.generate(**asked, max_new_tokens=5)[0, asked["input_ids"].shape[1] :]
    assert network.generate([example], Decoding(5))[0] == processor.decode(written, skip_special_tokens=True).strip()


@pytest.mark.parametrize(
    ("name", "parts"), [("t5", {"encoder", "decoder"}), ("llava_next", {"model.language_model"})], ids=["t5", "llava"]
)
def test_lora_trains_the_language_model_alone_and_is_exported(checkpoint, tmp_path, name, parts):
    settings = architecture(checkpoint, name, "finetune")
    network = build(settings)
    batch = examples(network)
    loss, gradients = loss_and_gradients(network, batch)
    assert all(gradient.any() for gradient in gradients.values())
    assert {next(part for part in parts if key.startswith(f"backbone.{part}.")) for key in gradients} == parts
    export.export(export.Pipeline(network, settings, "{text}", Generation()), tmp_path)
    loaded = export.load(tmp_path, device=torch.device("cpu")).network
    assert loaded(batch).item() == pytest.approx(loss.item(), rel=1e-5)
