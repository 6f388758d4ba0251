import json

import open_clip
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from transformers import AutoTokenizer

from idiomgrid.data.records import Claim, Dataset, Idiom
from idiomgrid.data.stored import save
from idiomgrid.errors import InputError
from idiomgrid.metrics import bertscore, clip
from idiomgrid.spec.base import Settings
from idiomgrid.spec.benchmark import Benchmark, Cell
from idiomgrid.spec.scoring import BertScore, Clip, Scoring
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step, carry_out
from idiomgrid.tasks.scoring import score_step, score_texts
from tests import tiny

DATA = Step("data", "data", "", Settings())
PREDICTIONS = Step("predict", "predictions", "", Settings())


def idiom(name, **fields):
    given = {"literal": "to spill the beans", "tones": ("Fear",), "image": "red"} | fields
    return Idiom(id=name, language="hi", split="test", idiom=f"मुहावरा {name}", meaning="to tell a secret", **given)


def plan(records, predictions=PREDICTIONS, **settings):
    benchmark = Benchmark(name="demo", models=["org/model"], variants=["finetune"], **settings)
    return score_step(Cell(benchmark, benchmark.models[0], "finetune", 0), DATA, Dataset(records), predictions)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    tiny.bert(folder)
    return str(folder)


@pytest.fixture(scope="module")
def tiny_clip(tmp_path_factory, encoder):
    """Laid out as the default is: a SigLIP text tower, with a Hugging Face tokenizer beside the weights."""
    folder, tokenizer = tmp_path_factory.mktemp("clip"), AutoTokenizer.from_pretrained(encoder)
    tokenizer.save_pretrained(folder)
    text = open_clip.get_model_config("ViT-B-16-SigLIP-i18n-256")["text_cfg"]
    config = {
        "embed_dim": 16,
        "custom_text": True,
        "vision_cfg": {"image_size": 32, "patch_size": 16, "layers": 1, "width": 16, "head_width": 8},
        "text_cfg": text | {"vocab_size": len(tokenizer), "width": 16, "heads": 2, "layers": 1},
    }
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    torch.manual_seed(0)
    model = open_clip.create_model(f"local-dir:{folder}", load_weights=False)
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return str(folder)


def test_only_what_the_data_supports_is_planned():
    step = plan([idiom("a", literal=None, tones=None, image=None)])
    assert set(step.inputs) == {"data", "predictions", "iv", "gold iv"}
    assert step.settings.omitted == {
        "iv": "no evaluated item has a picture and a literal translation",
        "iv_literal": "no evaluated item has a literal translation",
        "iv_visual": "no evaluated item has a picture",
        "idio_tone": "no evaluated item has tones",
    }
    light = plan([idiom("a")], scoring={"metrics": ["bleu", "rougeL"]})
    assert (set(light.inputs), light.settings.bertscore) == ({"data", "predictions"}, None)


def test_cells_share_the_visual_term_and_calibration():
    first, second = plan([idiom("a")]), plan([idiom("a")], Step("predict", "others", "", Settings()))
    shared = {role for role in first.inputs if first.inputs[role].key == second.inputs[role].key}
    assert shared == {"data", "visual", "gold tone", "gold iv"}


def test_an_unknown_or_impossible_metric_is_refused():
    with pytest.raises(InputError, match="did you mean 'rougeL'"):
        plan([idiom("a")], scoring={"metrics": ["rougel"]})
    with pytest.raises(InputError, match="needs a judge"):
        score_texts([idiom("a")], {"a": "text"}, Scoring(metrics=("rougeL", "idio_tone")))


def test_text_metrics_of_claims_see_explanations_only():
    fields = {"language": "en", "claim": "c", "label": "entailment", "explanation": "it fits well"}
    claims = [Claim(id=name, **fields) for name in "abc"]
    answers = {"a": "Contradiction. It fits well", "b": "Entailment.", "c": "it fits well"}
    scores = score_texts(claims, answers, Scoring(metrics=("accuracy", "rougeL")))
    assert scores == pytest.approx({"accuracy": 1 / 3, "rougeL": 2 / 3})


def test_bertscore_equals_its_library_and_takes_empty_and_long_text(encoder):
    from bert_score import score

    texts, golds = ["to tell", "a big secret is out"], ["to tell a secret", "the cat"]
    settings = BertScore(model=encoder, layer=1)
    expected = score(texts, golds, model_type=encoder, num_layers=1)[2].tolist()
    *found, empty, long = bertscore.f1([*texts, " ", "word " * 5000], [*golds, "gold", "gold"], settings)
    assert found == pytest.approx(expected, abs=1e-5)
    assert empty == 0 < long < 1


def test_the_cosine_depends_on_picture_and_text_but_not_on_the_batch(tiny_clip):
    red, blue = (Image.new("RGB", (40, 50), colour) for colour in ("red", "blue"))
    settings = Clip(model=tiny_clip)
    found = clip.cosines([red, blue, red] * 6, ["a cat", "a cat", "जल"] * 6, settings)
    assert len({round(cosine, 4) for cosine in found[:3]}) == 3
    assert found[-3:] == pytest.approx(found[:3], abs=1e-5)


def test_judged_scores_by_hand(tmp_path, encoder, tiny_clip):
    records = [idiom("right"), idiom("empty", tones=()), idiom("failed"), idiom("bare", image=None, tones=None)]
    step, store = (
        plan(records, scoring={"bertscore": {"model": encoder}, "clip": {"model": tiny_clip}}),
        Store(tmp_path),
    )
    picture = Image.new("RGB", (40, 40), "red")
    picture.save(tmp_path / "red.png")
    with store.create(DATA.key, {}) as draft:
        save(Dataset(records, {"red": tmp_path / "red.png"}), draft.folder)

    def given(role, name, **columns):
        with store.create(step.inputs[role].key, {}) as draft:
            table = pa.table({"id": [record.id for record in records], **columns})
            pq.write_table(table.take([3, 2, 1, 0]), draft.folder / f"{name}.parquet")
            draft.meta["signature"] = f"the {role} judge"

    gold, errors = records[0], [None, None, "no reply", None]
    given("predictions", "predictions", prediction=[gold.description, " ", "words", gold.description])
    given("tone", "verdicts", tones=[["Fear", "Humor"], [], None, ["Fear"]], error=errors)
    literal, meaning = ([text, "", None, text] for text in (gold.literal, gold.meaning))
    given("iv", "verdicts", literal=literal, meaning=meaning, error=errors)
    given("gold tone", "verdicts", tones=[["Fear"], [], ["Fear"], []])
    given("gold iv", "verdicts", literal=[gold.literal] * 4, meaning=[gold.meaning] * 4)
    carry_out(step.inputs["visual"], store)
    carry_out(step, store)

    meta = store.manifest(step.key).meta
    cosines = clip.cosines([picture] * 3, [record.idiom for record in records[:3]], Clip(model=tiny_clip))
    visual = [(cosine + 1) / 2 for cosine in cosines]
    expected = {"rougeL": 2 / 4, "idio_tone": (2 / 3 + 0) / 2, "iv_literal": 2 / 3, "iv_meaning": 2 / 3}
    expected |= {"iv_visual": sum(visual) / 3, "iv": (visual[0] ** (1 / 3) + 0) / 2}
    assert {key: meta["scores"][key] for key in expected} == pytest.approx(expected)
    short = {key: share for key, share in meta["coverage"].items() if share < 1}
    assert short == {"idio_tone": 2 / 3, "iv": 2 / 3, "iv_literal": 3 / 4, "iv_meaning": 3 / 4}
    assert [meta["calibration"][name] for name in ("floor", "ceiling", "reliable")] == [2 / 3, 1, True]
    assert meta["gold_scores"]["iv_literal"] == pytest.approx(1)
    assert all(part in meta["signatures"]["iv"] for part in ("the iv judge", tiny_clip, encoder, "encodes:idiom"))
