"""Features that are made as on a GPU, in batches and with threads, are those of one input at a time."""

import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close

from idiomgrid.compute import ahead
from idiomgrid.models.hf import feature_files, vision_windows
from idiomgrid.models.hf.backbones import PictureEncoder, Prompter
from idiomgrid.models.hf.backbones.pictures import batch_features
from idiomgrid.models.hf.backbones.weights import load_backbone
from idiomgrid.models.hf.feature_files import FeatureWriter, picture_writer
from idiomgrid.models.hf.signals import SignalEncoder
from idiomgrid.spec.generative import Pictures, SignalEncoders
from tests.models.support import noise

CPU = torch.device("cpu")
CLOSE = {"atol": 1e-4, "rtol": 1e-4}


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    monkeypatch.setitem(feature_files._BATCH_SIZE, "cpu", 3)
    monkeypatch.setattr(ahead, "_idle_cores", lambda: 3)
    monkeypatch.setattr(ahead, "_MOST_WAITING", 2)


@pytest.mark.parametrize("family", ["qwen", "smolvlm"])
def test_each_picture_gets_its_own_features(checkpoint, family, tmp_path):
    pictures = {tmp_path / f"{seed}.safetensors": tmp_path / f"{seed}.png" for seed in range(8)}
    for seed, picture in enumerate(pictures.values()):
        noise(40 + 9 * seed, 70 - 4 * seed, seed).save(picture)
    prompter, encoder = Prompter(checkpoint(family), Pictures()), PictureEncoder(checkpoint(family), "fp32", CPU)
    picture_writer(prompter, encoder).write(pictures)
    for file, picture in pictures.items():
        assert_close(load_file(file), encoder.encode(prompter.example([picture, "?"], None)), **CLOSE)


def test_signals_in_a_batch_have_no_padding(checkpoint, tmp_path):
    encoder = SignalEncoder(SignalEncoders(text=checkpoint("bert"), image=checkpoint("vit")), CPU)
    texts = {tmp_path / f"text-{count}": "owl " * count for count in (1, 5, 2, 9)}
    pictures = {tmp_path / f"picture-{seed}": noise(40, 40, seed) for seed in range(4)}
    FeatureWriter(str, encoder.texts).write(texts)
    FeatureWriter(encoder.pixels, encoder.pictures).write(pictures)
    assert_close(list(map(load_file, texts)), list(map(encoder.text, texts.values())), **CLOSE)
    assert_close(list(map(load_file, pictures)), list(map(encoder.picture, pictures.values())), **CLOSE)


def test_a_batch_that_does_not_fit_is_halved(tmp_path):
    def encode(numbers):
        if len(numbers) > 1:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return [{"number": torch.tensor(numbers)}]

    files = {tmp_path / str(number): number for number in range(5)}
    FeatureWriter(int, encode).write(files)
    assert [load_file(file)["number"].item() for file in files] == [0, 1, 2, 3, 4]


def test_the_fused_kernel_is_told_the_windows_of_the_towers_own_loop(checkpoint, monkeypatch):
    def as_documented(query, key, value, bounds, _, longest, __, *, scale):
        """torch's kernel needs a GPU."""
        assert longest == bounds.diff().max()
        window = torch.bucketize(torch.arange(len(query)), bounds, right=True)
        by_head = (states.transpose(0, 1) for states in (query, key, value))
        return scaled_dot_product_attention(*by_head, window[:, None] == window, scale=scale).transpose(0, 1)

    model, prompter = load_backbone(checkpoint("qwen"), "fp32"), Prompter(checkpoint("qwen"), Pictures())
    batch = [prompter.example("?", None, noise(*size)) for size in [(90, 90), (48, 80)]]
    expected = batch_features(model, batch)
    [config] = vision_windows._windowed_configs(model)
    config._attn_implementation = vision_windows.IMPLEMENTATION
    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", as_documented)
    assert_close(batch_features(model, batch), expected, **CLOSE)
