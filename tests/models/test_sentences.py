"""The expected vectors are worked out from the bare transformer's states."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

from idiomgrid.models.encoders.sentences import SentenceEncoder
from idiomgrid.spec.base import Checkpoint
from tests import tiny

TEXTS = ["a much longer sentence than the others are", "नाक कटना", "short", "", "short"]


def _states(folder, text, **limit):
    tokens = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt", **limit)
    return AutoModel.from_pretrained(folder)(**tokens).last_hidden_state[0].detach()


def _describe(folder, **modules):
    """Writes the files of a sentence-transformers checkpoint, as the hub's have them."""
    listed = [("", "Transformer"), *((f"{place}_{name}", name) for place, name in enumerate(modules, 1))]
    entries = [
        {"idx": place, "name": str(place), "path": path, "type": f"sentence_transformers.models.{name}"}
        for place, (path, name) in enumerate(listed)
    ]
    (folder / "modules.json").write_text(json.dumps(entries))
    for path, name in listed[1:]:
        (folder / path).mkdir()
        (folder / path / "config.json").write_text(json.dumps(modules[name]))


def test_a_checkpoint_that_names_no_pooling_is_mean_pooled(tmp_path):
    tiny.bert(tmp_path)
    expected = normalize(torch.stack([_states(tmp_path, text).mean(0) for text in TEXTS]))
    assert SentenceEncoder(Checkpoint(id=str(tmp_path))).encode(TEXTS) == pytest.approx(expected.numpy(), abs=1e-5)


def test_a_checkpoints_own_pooling_dense_layer_and_length_are_used(tmp_path):
    tiny.bert(tmp_path)
    _describe(
        tmp_path,
        Pooling={
            "word_embedding_dimension": tiny.WIDTH,
            "pooling_mode_cls_token": True,
            "pooling_mode_mean_tokens": False,
        },
        Dense={
            "in_features": tiny.WIDTH,
            "out_features": 8,
            "bias": False,
            "activation_function": "torch.nn.modules.activation.Tanh",
        },
    )
    weight = torch.randn(8, tiny.WIDTH, generator=torch.Generator().manual_seed(0)) / 8
    save_file({"linear.weight": weight}, tmp_path / "2_Dense" / "model.safetensors")
    (tmp_path / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 12}))

    first = torch.stack([_states(tmp_path, text, truncation=True, max_length=12)[0] for text in TEXTS])
    expected = normalize(torch.tanh(first @ weight.T))
    assert SentenceEncoder(Checkpoint(id=str(tmp_path))).encode(TEXTS) == pytest.approx(expected.numpy(), abs=1e-5)


def test_the_order_of_the_texts_changes_no_bit(tmp_path):
    tiny.bert(tmp_path)
    encoder = SentenceEncoder(Checkpoint(id=str(tmp_path)))
    texts = [f"sentence {'x' * (number % 7)} {number}" for number in range(70)]
    assert np.array_equal(encoder.encode(texts), encoder.encode(texts[::-1])[::-1])


@pytest.mark.slow
def test_minilm_gives_the_similarities_that_its_library_publishes():
    sentences = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    first, *others = SentenceEncoder(Checkpoint(id="sentence-transformers/all-MiniLM-L6-v2")).encode(sentences)
    assert np.stack(others) @ first == pytest.approx([0.6660, 0.1046], abs=1e-4)
