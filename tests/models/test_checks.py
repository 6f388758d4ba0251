"""A shortcut that is broken on purpose is left out, and the scores stay those of the model's own forward pass."""

import logging

import pytest
import torch

from idiomgrid.models.hf import checks, generative_model, likelihood
from idiomgrid.models.hf.backbones import families
from idiomgrid.models.hf.features import Features
from idiomgrid.models.hf.model import LocalModel
from idiomgrid.spec.generative import Generation
from idiomgrid.store.artifacts import Store
from idiomgrid.store.curves import read_curve
from tests import grids, tiny_current
from tests.models.support import architecture, build, noise

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


def forget_the_grid(monkeypatch):
    monkeypatch.setattr(families.Vision, "positions", families.Family.positions)


def lose_the_deeper_features(monkeypatch):
    insert = generative_model.pictures_at
    monkeypatch.setattr(generative_model, "pictures_at", lambda decoder, at, all: insert(decoder, at, all[:, :32]))


def let_branches_see_each_other(monkeypatch):
    mask = likelihood.additive_mask
    monkeypatch.setattr(likelihood, "additive_mask", lambda sees, dtype: mask(torch.ones_like(sees), dtype))


@pytest.mark.parametrize(
    ("damage", "name", "left"),
    [
        (forget_the_grid, "batches", "left_to_right"),
        (lose_the_deeper_features, "batches", "left_to_right"),
        (let_branches_see_each_other, "trees", "batches"),
    ],
)
def test_a_broken_shortcut_changes_no_score(checkpoint, tmp_path, monkeypatch, caplog, damage, name, left):
    noise(90, 36).save(tmp_path / "fox.png")
    prompts = [[tmp_path / "fox.png", "A night owl?"], "A night cap?"]

    def run():
        settings = architecture(checkpoint, "qwen3_vl")
        model = LocalModel(build(settings, keep_vision_tower=False), Features(settings), Generation())
        found = model.loglikelihood([(prompt, answer) for prompt in prompts for answer in ("up late", "up early")])
        values = [*found, *(value.per_token for value in found)]
        return model.network.shortcuts, values, model.generate(prompts, max_new_tokens=4)

    _, values, texts = run()
    assert "more slowly" not in caplog.text
    damage(monkeypatch)
    with caplog.at_level(logging.WARNING):
        shortcuts, found, written = run()
    assert left in shortcuts
    assert name not in shortcuts
    assert f"without the shortcut {name!r}" in caplog.text
    assert (found, written) == (pytest.approx(values, abs=1e-3), texts)


def test_a_store_has_each_model_checked_once(checkpoint, tmp_path, monkeypatch):
    store, checked, check = Store(tmp_path), [], checks._check
    monkeypatch.setattr(checks, "_check", lambda *arguments: checked.append(1) or check(*arguments))
    found = [build(architecture(checkpoint, "chat_lm", name), store=store) for name in ("zero_shot", "finetune")]
    assert found[0].shortcuts == found[1].shortcuts >= {"batches", "trees"}
    assert len(checked) == 1
    build(architecture(checkpoint, "chat_lm", "zero_shot", precision="bf16"), store=store)
    assert len(checked) == 2


def test_what_a_cache_would_lose_is_found_however_little_it_changes_the_logits(checkpoint, monkeypatch, caplog):
    monkeypatch.setitem(checks.TOLERANCES, torch.float32, 100)
    assert build(architecture(checkpoint, "ovis2", "zero_shot")).takes_pixels
    assert "changes the embeddings of the tokens around it" in caplog.text


@pytest.mark.slow
def test_a_run_with_a_broken_shortcut_trains_and_answers_as_with_a_sound_one(tmp_path, monkeypatch):
    settings = {"training": {"epochs": 1, "batch_size": 8}, "generation": {"max_new_tokens": 3}}
    file = grids.benchmark(tmp_path, models=[tiny_current.qwen3_vl(tmp_path / "qwen")], **settings)

    def run(store):
        cell = grids.run_here(file, store)["hybrid_moe"]
        losses = [point["loss"] for point in read_curve(Store(store), cell.record.artifacts("train")[0])]
        return losses, grids.predictions(store, cell)

    losses, texts = run(tmp_path / "sound")
    lose_the_deeper_features(monkeypatch)
    assert run(tmp_path / "broken") == (pytest.approx(losses, rel=1e-3), texts)
