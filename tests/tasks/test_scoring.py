import json
from importlib.metadata import version

import open_clip
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from transformers import AutoTokenizer

from idiomgrid import Encoder
from idiomgrid.builtin.entail.records import Claim
from idiomgrid.builtin.explain.iv import Clip
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.builtin.explain.task import JUDGED_KEYS
from idiomgrid.builtin.metrics import TEXT_KEYS
from idiomgrid.engine.scoring.stored import read_items, read_summary, statistics_column
from idiomgrid.errors import InputError
from idiomgrid.store.artifacts import Store
from tests import tiny
from tests.scoring import ANSWERS, CORPUS, full, idiom, plan, run

PAPERS = [*TEXT_KEYS, *JUDGED_KEYS]


def names(step, kind):
    return sorted(one.name for one in step.chain() if one.kind == kind)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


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


def cosines_of(pictures, texts, settings):
    encoder = Encoder(settings.model, "open_clip")
    return (encoder.pictures(pictures) * encoder.texts(texts)).sum(1).tolist()


def test_the_cosine_depends_on_picture_and_text_but_not_on_the_batch(tiny_clip):
    red, blue = (Image.new("RGB", (40, 50), colour) for colour in ("red", "blue"))
    settings = Clip(model=tiny_clip)
    found = cosines_of([red, blue, red] * 6, ["a cat", "a cat", "जल"] * 6, settings)
    assert len({round(cosine, 4) for cosine in found[:3]}) == 3
    assert found[-3:] == pytest.approx(found[:3], abs=1e-5)


def test_only_what_the_data_supports_is_planned():
    step = plan([idiom("a")], scoring={"metrics": PAPERS})
    assert set(names(step, "judge")) == {"iv calibration", "iv verdicts"}
    assert step.settings.omitted == {
        "iv": "no evaluated item has a picture and a literal translation",
        "iv_literal": "no evaluated item has a literal translation",
        "iv_visual": "no evaluated item has a picture",
        "idio_tone": "no evaluated item has tones",
    }
    light = plan([full("a")], scoring={"metrics": ["bleu", "rougeL"]})
    assert (names(light, "judge"), light.settings.options) == ([], {})
    assert {step.runs_on for step in light.chain() if step.kind == "score"} == {"driver"}


def test_cells_share_all_but_their_own_verdicts_and_scores():
    first, second = (plan([full("a")], system, scoring={"metrics": PAPERS}) for system in ("one", "other"))
    others = {step.key for step in second.chain()}
    own = sorted(step.name for step in first.chain() if step.key not in others)
    assert own == ["'one'", "iv verdicts", "scores", "tone verdicts"]


@pytest.mark.parametrize(("baselines", "verdicts"), [("none", 1), ("default", 3), ("all", 7)])
def test_judges_read_only_the_baselines_that_are_asked_for(baselines, verdicts):
    step = plan([full("a")], scoring={"metrics": ["idio_tone"], "baselines": baselines})
    assert names(step, "judge") == ["tone calibration", *["tone verdicts"] * verdicts]


def test_an_unknown_or_impossible_metric_is_refused():
    with pytest.raises(InputError, match="did you mean 'rougeL'"):
        plan([idiom("a")], scoring={"metrics": ["rougel"]})
    with pytest.raises(InputError, match="this task has no metric 'top1'"):
        plan([idiom("a")], scoring={"metrics": ["top1"]})
    with pytest.raises(InputError, match="headline: no metric 'blue'"):
        plan([idiom("a")], scoring={"headline": "blue"})


def test_judged_scores_by_hand(store, tmp_path, encoder, tiny_clip):
    records = [full("right"), full("empty", tones=()), full("failed"), full("bare", image=None, tones=None)]
    picture, gold = Image.new("RGB", (40, 40), "red"), records[0]
    picture.save(tmp_path / "red.png")

    def judge(role, text):
        failure = {"error": "no reply"} if text == "words" else {}
        if role == "tone":
            return {"tones": {" ": [], "words": None}.get(text, ["Fear", "Humor"])} | failure
        read = {" ": ("", ""), "words": (None, None)}.get(text, (gold.literal, gold.meaning))
        return dict(zip(("literal", "meaning"), read, strict=True)) | failure

    predictions = {"right": gold.description, "empty": " ", "failed": "words", "bare": gold.description}
    scoring = {"metrics": PAPERS, "bertscore": {"model": encoder}, "clip": {"model": tiny_clip}}
    step = run(store, records, predictions, judge=judge, pictures={"red": tmp_path / "red.png"}, scoring=scoring)

    summary = read_summary(store, step.key)
    cosines = cosines_of([picture] * 3, [record.idiom for record in records[:3]], Clip(model=tiny_clip))
    visual = [(cosine + 1) / 2 for cosine in cosines]
    expected = {"rougeL": 2 / 4, "idio_tone": (2 / 3 + 0) / 2, "iv_literal": 2 / 3, "iv_meaning": 2 / 3}
    expected |= {"iv_visual": sum(visual) / 3, "iv": (visual[0] ** (1 / 3) + 0) / 2}
    assert {key: summary.scores[key] for key in expected} == pytest.approx(expected)
    short = {key: share for key, share in summary.coverage.items() if share < 1}
    assert short == {"idio_tone": 2 / 3, "iv": 2 / 3, "iv_literal": 3 / 4, "iv_meaning": 3 / 4}
    assert [summary.calibration.floor, summary.calibration.ceiling] == pytest.approx([2 / 3, 4 / 9])
    assert summary.unreliable == ["idio_tone"]
    gold_iv = sum(term ** (1 / 3) for term in visual) / 3
    assert summary.gold_scores == pytest.approx({"iv": gold_iv, "iv_literal": 1, "iv_meaning": 1})
    assert all(part in summary.signatures["iv"] for part in ("the iv judge", tiny_clip, encoder, "encodes:idiom"))
    assert f"sacrebleu:{version('sacrebleu')}" in summary.signatures["bleu"]

    assert list(summary.baselines["constant"].scores) == list(summary.scores) == PAPERS
    assert "iv" not in summary.baselines["echo"].scores
    assert summary.baselines["majority"].scores == pytest.approx({"idio_tone": 2 / 3})
    verdicts = dict(zip(*read_items(store, step.key).select(["id", "verdict"]).to_pydict().values(), strict=True))
    assert verdicts["right"] == "Literal: to spill the beans\nMeaning: to tell a secret\nTones: Fear, Humor"


def test_scores_that_need_no_judge_are_written_when_it_fails(store):
    records = [full("a", image=None), full("b", image=None)]
    step = run(store, records, {"a": records[0].description, "b": "x"}, scoring={"metrics": ["rougeL", "idio_tone"]})
    summary = read_summary(store, step.key)
    assert summary.scores == {"rougeL": 0.5}
    assert "is not done" in summary.omitted["idio_tone"]
    assert list(summary.baselines["shuffled"].scores) == ["rougeL"]
    assert store.manifest(step.key).partial


def test_baselines_by_hand(store):
    step = run(store, CORPUS, ANSWERS, scoring={"metrics": ["bleu1", "rougeL"]})
    summary, items = read_summary(store, step.key), read_items(store, step.key).to_pydict()
    by_item = {name: items[statistics_column("rougeL", name)] for name in summary.baselines}
    assert {name: [round(score, 3) for [score] in column] for name, column in by_item.items()} == {
        "constant": [0.75, 0],
        "shuffled": [0, 0],
        "echo": [0, 0.4],
        "nearest": [0.75, 0.5],
        "form": [0.571, 0.5],
    }
    assert [name for name, baseline in summary.baselines.items() if baseline.ignores_input] == ["constant", "shuffled"]
    assert summary.baselines["constant"].scores == pytest.approx({"rougeL": 0.375, "bleu1": 100 * 3 / 8})
    assert (summary.headline, summary.outdated) == ("rougeL", [])
    assert summary.warnings == ["1 of 2 answers were cut off; raise generation.max_new_tokens"]
    assert (items["gold.idiom"], items["column.level"]) == (["hit the hay", "new flame"], ["easy", None])


def test_a_folds_baselines_never_see_its_gold(store):
    records = [idiom(name, meaning=f"word{name}", fold=place % 2) for place, name in enumerate("abcdef")]
    step = run(store, records, dict.fromkeys("abcdef", "worda"), scoring={"metrics": ["rouge1"]})
    summary = read_summary(store, step.key)
    assert summary.scores == pytest.approx({"rouge1": 1 / 6})
    assert [summary.baselines[name].scores["rouge1"] for name in ("constant", "nearest", "shuffled")] == [0, 0, 0]


def test_claims_are_scored_by_label_and_by_explanation(store):
    labels = dict.fromkeys("abcx", "entailment") | dict.fromkeys("dyz", "contradiction")
    claims = [
        Claim(id=name, language="en", claim=name, label=label, explanation="it fits well", split=split)
        for name, label in labels.items()
        for split in ["train" if name in "xyz" else "test"]
    ]
    answers = {"a": "Contradiction. It fits well", "b": "Entailment.", "c": "it fits well", "d": "No. Contradiction"}
    step = run(store, claims, answers, task="entail", scoring={"metrics": ["rougeL", "accuracy", "macro_f1"]})
    summary = read_summary(store, step.key)
    assert {key: summary.scores[key] for key in ("accuracy", "rougeL")} == {"accuracy": 2 / 4, "rougeL": 2 / 4}
    assert (summary.unread, summary.replies) == (1, 4)
    assert summary.baselines["majority"].scores == pytest.approx({"accuracy": 1 / 4, "macro_f1": (0 + 2 / 5) / 2})
    assert summary.baselines["chance"].scores == pytest.approx({"accuracy": 1 / 2, "macro_f1": (3 / 5 + 1 / 3) / 2})
    assert summary.headline == "accuracy"


@pytest.mark.parametrize(
    ("key", "given"), [("bertscore", {"layer": 2}), ("match", {"model": "org/other"}), ("recognition", {"decoys": 2})]
)
def test_options_are_the_settings_of_a_built_in_metric(key, given):
    records = [idiom("a"), idiom("b", meaning="to run off")]
    default, direct, by_options = (
        plan(records, scoring=scoring).key for scoring in ({}, {key: given}, {"options": {key: given}})
    )
    assert default != direct == by_options


def test_refused_items_are_counted_and_scored_as_wrong(store):
    answers = {
        "a": {"prediction": "", "refusal": "content_filter"},
        "b": {"prediction": "to tell a secret", "refusal": None},
    }
    step = run(store, [idiom("a"), idiom("b")], answers, scoring={"metrics": ["rougeL"]})
    summary = read_summary(store, step.key)
    assert (summary.refused, summary.scores, summary.warnings) == (1, {"rougeL": 0.5}, [])
    assert read_items(store, step.key)["refusal"].to_pylist() == ["content_filter", None]


@pytest.mark.parametrize(
    ("meaning", "written", "encoder_id"),
    [
        ("to tell a secret", {}, "FacebookAI/roberta-large"),
        ("भेद खोलना", {}, "google-bert/bert-base-multilingual-cased"),
        ("revelar um segredo que se guarda", {}, "google-bert/bert-base-multilingual-cased"),
        ("भेद खोलना", {"model": "FacebookAI/roberta-large"}, "FacebookAI/roberta-large"),
    ],
)
def test_bertscores_default_encoder_reads_the_gold(meaning, written, encoder_id):
    step = plan([idiom("a", meaning=meaning)], scoring={"metrics": ["bertscore"], "bertscore": written})
    assert step.settings.options["bertscore"].model.id == encoder_id


def test_a_record_may_show_pictures_under_a_name_of_its_own(store, tmp_path, monkeypatch):
    Image.new("RGB", (8, 8), "red").save(tmp_path / "red.png")
    monkeypatch.setattr(Idiom, "report_fields", {"pictures": (), "option_pictures": ("red",)})
    step = run(store, [full("a")], {"a": "x"}, pictures={"red": tmp_path / "red.png"}, scoring={"metrics": ["rougeL"]})
    [item], data = read_items(store, step.key).to_pylist(), store.open(step.inputs["data"].key)
    assert (item["pictures"], item["option_pictures"]) == ([], [file.name for file in (data / "pictures").iterdir()])
