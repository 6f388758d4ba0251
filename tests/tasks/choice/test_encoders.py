"""Encoders as rows of choice, against plain transformers."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers as hf
from PIL import Image
from torch.nn.functional import cosine_similarity

from idiomgrid.engine.scoring.stored import read_summary
from idiomgrid.errors import InputError
from idiomgrid.models.encoders.cross import CrossEncoder
from idiomgrid.models.encoders.cross_settings import CrossEncoderSettings
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.training import Lora
from idiomgrid.store.artifacts import Store
from tests import grids, tiny
from tests.admire_files import siglip
from tests.tasks.choice.test_choice_task import picture, planned, run


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoders")
    found = {"bare": tiny.bert(folder / "bare"), "nli": tiny.nli(folder / "nli"), "siglip": siglip(folder / "siglip")}
    found["sentences"] = tiny.bert(folder / "sentences")
    listed = [("", "Transformer"), ("1_Pooling", "Pooling")]
    modules = [
        {"idx": at, "name": str(at), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for at, (path, kind) in enumerate(listed)
    ]
    Path(found["sentences"], "modules.json").write_text(json.dumps(modules))
    Path(found["sentences"], "1_Pooling").mkdir()
    pooling = {"word_embedding_dimension": tiny.WIDTH, "pooling_mode_mean_tokens": True}
    Path(found["sentences"], "1_Pooling", "config.json").write_text(json.dumps(pooling))
    return found


@torch.no_grad()
def test_a_sentence_encoder_ranks_by_cosine_under_the_signature_of_likelihoods(tmp_path, models):
    summary, rows = run(tmp_path, models=[models["sentences"]], scoring={"headline": "accuracy_mean"})
    tokenizer, network = hf.AutoTokenizer.from_pretrained(models["bare"]), hf.AutoModel.from_pretrained(models["bare"])
    right = 0
    for question, row in rows:
        texts = [tokenizer(text, return_tensors="pt") for text in (question.context, *question.options)]
        vectors = torch.cat([network(**text).last_hidden_state.mean(1) for text in texts])
        expected = cosine_similarity(vectors[:1], vectors[1:])
        assert row["scores"] == pytest.approx(expected.tolist(), abs=1e-5)
        right += expected.argmax().item() == question.answer
    assert summary.scores["accuracy"] == summary.scores["accuracy_mean"] == pytest.approx(right / 6)
    assert summary.signatures["accuracy"].startswith("highest|")
    assert "accuracy_norm" not in summary.scores


@torch.no_grad()
def test_siglip_compares_the_picture_with_each_option(tmp_path, models):
    _, rows = run(tmp_path, models=[models["siglip"]], pictures={"tiling": False})
    processor, network = (
        hf.AutoProcessor.from_pretrained(models["siglip"]),
        hf.AutoModel.from_pretrained(models["siglip"]),
    )
    for question, row in rows:
        shown = {"images": Image.open(picture(tmp_path, question.image)), "text": list(question.options)}
        found = network(**processor(**shown, padding="max_length", max_length=64, return_tensors="pt"))
        assert row["scores"] == pytest.approx((found.text_embeds @ found.image_embeds[0]).tolist(), abs=1e-5)


@torch.no_grad()
def test_an_entailment_head_chooses_untrained(tmp_path, models):
    (question, row), *_ = run(tmp_path, models=[models["nli"]])[1]
    pair = hf.AutoTokenizer.from_pretrained(models["nli"])(question.context, question.options[1], return_tensors="pt")
    logits = hf.AutoModelForSequenceClassification.from_pretrained(models["nli"])(**pair).logits
    assert row["scores"][1] == pytest.approx(logits[0, 2].item(), abs=1e-5)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("bare", {}, "cannot choose untrained"),
        ("siglip", {"variants": ["finetune"]}, "ranks by cosine"),
        ("bare", {"variants": ["hybrid_moe"]}, "needs a language model"),
        ("sentences", {"precision": "bf16"}, "no use for precision"),
        ("sentences", {"shots": 1}, "no use for shots"),
        ("sentences", {"pictures": {"tiling": False}}, "cannot see pictures"),
    ],
)
def test_what_cannot_work_is_refused_when_planned(tmp_path, models, name, settings, cause):
    with pytest.raises(InputError, match=cause):
        planned(tmp_path, models=[models[name]], **settings)


@pytest.mark.parametrize(("variant", "precision"), [("zero_shot", "fp32"), ("finetune", "bf16")])
def test_a_gpus_bf16_goes_only_to_an_encoder_that_trains(tmp_path, models, variant, precision):
    planned(tmp_path, models=[models["nli"]], variants=[variant], resources={"gpu_memory_gib": 80})
    (cell,) = grids.planned(tmp_path / "mine.yaml", tmp_path / "store")
    assert cell.cell.settings.precision == precision


def test_planning_an_encoder_loads_no_torch(tmp_path, models):
    planned(tmp_path, models=[models["bare"]], variants=["finetune"])
    code = "import sys; from idiomgrid.cli import main; assert not main(); assert 'torch' not in sys.modules"
    subprocess.run(
        [sys.executable, "-c", code, "plan", tmp_path / "mine.yaml", "--out", tmp_path / "store"], check=True
    )


def twins(file, count, split, language):
    """The right option repeats the context's last word, so that neither says anything alone."""
    draw, lines = random.Random(file.name), ["context,option1,option2,answer,pair,split,language"]
    for pair in range(count):
        options, noise = draw.sample(["xxxx", "oooo"], 2), "".join(draw.choices("abcdefgh", k=4))
        lines += [f"{noise} {word},{','.join(options)},{word},{pair},{split},{language}" for word in options]
    file.write_text("\n".join(lines))
    return file.name


@pytest.mark.slow
@pytest.mark.parametrize("lora", [True, False])
def test_a_cross_encoder_trains_once_on_another_set_and_learns(tmp_path, models, lora):
    settings = {
        "task": "choice",
        "models": [models["bare"]],
        "variants": ["finetune"],
        "data": {"train": twins(tmp_path / "taught.csv", 40, "train", "en")},
        "choice": {"encoder_lora": lora},
        "training": {"epochs": 16, "learning_rate": 3e-3},
        "conditions": {code: {"data.path": twins(tmp_path / f"{code}.csv", 8, "test", code)} for code in ("id", "sw")},
    }
    (tmp_path / "mine.yaml").write_text(json.dumps(settings))
    assert grids.to_do(tmp_path / "mine.yaml", tmp_path / "store").count("cross-encoder") == 1
    grids.run_here(tmp_path / "mine.yaml", tmp_path / "store")
    for cell in grids.planned(tmp_path / "mine.yaml", tmp_path / "store"):
        summary = read_summary(Store(tmp_path / "store"), cell.score.key)
        assert summary.scores["accuracy"] >= 0.9
        assert summary.baselines["options_only"].scores["accuracy"] == 0.5


def test_a_cross_encoder_s_only_dropout_is_the_one_that_is_set(models):
    def scores(**lora):
        settings = CrossEncoderSettings(backbone=Checkpoint(id=models["bare"]), lora=Lora(**lora), max_tokens=64)
        model = CrossEncoder(settings).train()
        for parameter in filter(lambda one: one.requires_grad, model.parameters()):
            torch.nn.init.normal_(parameter, std=0.3)
        model.remove_dropout()
        return {model.scores([("a night owl", "up late")])[0] for _ in range(3)}

    assert (len(scores()), len(scores(dropout=0.5))) == (1, 3)
