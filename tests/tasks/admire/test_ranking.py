"""From a release to a submission, with tiny models."""

import ast
import csv
import io
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from safetensors.numpy import load_file

import idiomgrid
from idiomgrid.builtin.admire import submitting
from idiomgrid.builtin.admire.features import Encoding
from idiomgrid.engine.results import read_results
from idiomgrid.engine.scoring.stored import read_items, read_summary
from idiomgrid.engine.stored_cell import StoredCell
from idiomgrid.errors import InputError, StepError
from tests import tiny
from tests.admire_files import blind, release, row, shuffled, siglip, write

FROZEN = ["similarity", "sense_first", "sense_first_vision", "gloss_first", "gloss_first_vision"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return release(tmp_path_factory.mktemp("release"), pictures=True)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    bert = tiny.bert(tmp_path_factory.mktemp("bert"))
    return {
        "models": [bert],
        "admire.sense_first": {"usage_encoder": bert, "picture_encoder": siglip(tmp_path_factory.mktemp("siglip"))},
        "admire.gloss_first.language_model": tiny.causal_lm(tmp_path_factory.mktemp("lm")),
    }


@pytest.fixture(scope="module")
def trained(tmp_path_factory, cells, run, data, settings):
    location = tmp_path_factory.mktemp("store")
    return {variant: run(*cells(data, variant, settings), location) for variant in FROZEN}


def table(text):
    return list(csv.DictReader(io.StringIO(text), delimiter="\t"))


def rank_files(store, record, *files, **options):
    return submitting.rank_files(StoredCell(store, record), *files, **options)


def stored_results(store, record):
    return read_results(store.open(record.artifacts("predict")[-1]))


def stored_orders(store, record):
    return {item: result["prediction"] for item, result in stored_results(store, record).items()}


def orders(cell, file, **options):
    list(rank_files(*cell, [file], file.with_name("out.tsv"), **options))
    return [cells["expected_order"] for cells in table(file.with_name("out.tsv").read_text())]


@pytest.mark.parametrize("variant", FROZEN)
def test_rank_repeats_the_stored_score(trained, data, tmp_path, variant):
    (store, record), gold = trained[variant], data / "test" / "subtask_a_test.tsv"
    files = set(Path(store.files.location).rglob("*"))
    list(rank_files(store, record, [gold], tmp_path / "out.zip"))
    assert set(Path(store.files.location).rglob("*")) == files
    scores = idiomgrid.score("admire", gold, tmp_path / "out.zip")
    stored = read_summary(store, record.score).scores
    assert {key: scores[key] for key in stored} == pytest.approx(stored)


@pytest.mark.parametrize("variant", FROZEN)
def test_neither_candidate_order_nor_labels_change_a_ranking(trained, tmp_path, variant):
    tied = row(33) | {f"image{place}_caption": "The same." for place in range(1, 6)}
    rows = [row(30), row(31), tied]
    expected = orders(trained[variant], write(tmp_path / "rows.tsv", list(map(blind, rows)), pictures=True))
    misleading = [shuffled(cells, 1) | {"sentence_type": "#N/A", "expected_order": "junk"} for cells in rows]
    assert orders(trained[variant], write(tmp_path / "rows.tsv", misleading)) == expected


def test_blind_files_with_repeated_inflected_compounds_go_to_a_valid_zip(trained, tmp_path):
    uses = [("белая ворона", "Он был белой вороной.")] * 2 + [("белая\u00a0ворона 1", 'Видели\t"белую ворону".')]
    rows = [blind(row(40 + at, compound)) | {"sentence": sentence} for at, (compound, sentence) in enumerate(uses)]
    rows = [{name: text for name, text in cells.items() if name != "sentence_type"} for cells in rows]
    files = [write(tmp_path / f"submission_{name}.tsv", rows) for name in ("Russian", "Portuguese-Brazil")]
    list(rank_files(*trained["sense_first"], files, tmp_path / "out.zip"))
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        assert archive.namelist() == ["submission_RU.tsv", "submission_PT-BR.tsv"]
        written = table(archive.read("submission_RU.tsv").decode())
    assert [cells | {"expected_order": ""} for cells in written] == rows
    for cells in written:
        names = [cells[f"image{place}_name"] for place in range(1, 6)]
        assert sorted(ast.literal_eval(cells["expected_order"])) == sorted(names)


def test_rank_warns_of_training_compounds_and_refuses_what_it_cannot_do(trained, tmp_path):
    file, target = write(tmp_path / "rows.tsv", [row(0), row(30)]), tmp_path / "out.tsv"
    assert "1 of 2 rows have a compound seen" in next(rank_files(*trained["sense_first"], [file], target))
    with pytest.raises(InputError, match=r"row 2: picture .* is missing"):
        list(rank_files(*trained["sense_first_vision"], [file], target))
    with pytest.raises(InputError, match="overwrite the input"):
        list(rank_files(*trained["sense_first"], [file], file))


@pytest.fixture(scope="module")
def cross_validated(cells, run, trained, data, settings):
    (cell,) = cells(data, "sense_first", settings | {"seeds": [1]}, "admire-cv")
    return run(cell, trained["sense_first"][0].files.location)


def test_cross_validation_scores_every_row_unseen_beside_chance(cross_validated):
    store, record = cross_validated
    summary = read_summary(store, record.score)
    assert (summary.items, summary.split, len(record.artifacts("train"))) == (18, "5-fold", 5)
    assert "seen compound" not in read_items(store, record.score)["seen"].to_pylist()
    assert summary.baselines["chance"].scores["top1"] == pytest.approx(0.2)
    assert "majority" in summary.baselines


def test_unseen_ranks_a_training_row_as_its_own_fold_did(cross_validated, tmp_path):
    store, record = cross_validated
    stored, file = (
        stored_orders(store, record),
        write(tmp_path / "rows.tsv", list(map(row, range(12)))),
    )
    held_out = [str(stored[f"en-train-{number}"]) for number in range(1, 13)]
    assert orders(cross_validated, file, unseen=True) == held_out
    assert orders(cross_validated, file) != held_out
    assert not any(
        "a compound seen" in line for line in rank_files(store, record, [file], tmp_path / "out.tsv", unseen=True)
    )


def test_unseen_refuses_a_row_that_every_model_saw(trained, tmp_path):
    with pytest.raises(InputError, match="row 3: every model was trained on 'amber amber'"):
        orders(trained["sense_first"], write(tmp_path / "rows.tsv", [row(30), row(0)]), unseen=True)
    assert not (tmp_path / "out.tsv").exists()
    assert len(orders(trained["sense_first"], write(tmp_path / "rows.tsv", [row(30)]), unseen=True)) == 1


def test_a_new_compound_does_not_hide_seen_captions_or_pictures(trained, tmp_path):
    recaptioned = row(1, "new words") | {f"image{place}_caption": f"Number {place}." for place in range(1, 6)}
    file = write(tmp_path / "rows.tsv", [row(0, "other words"), recaptioned, row(30)], pictures=True)
    lines = list(rank_files(*trained["sense_first_vision"], [file], tmp_path / "out.tsv"))
    assert "2 of 3 rows have a new compound but a candidate seen" in lines[0]
    assert lines[1:3] == ["  seen candidate (2): other words, new words", "  unseen (1): grape cloud"]


def test_seen_and_unseen_rows_are_scored_apart(cells, run, settings, tmp_path):
    data = release(tmp_path / "data")
    rows = [row(0, sense="idiomatic"), row(1, sense="literal"), row(2, "other words"), row(30), row(31), row(32)]
    write(data / "subtask_a_xe.tsv", [cells | {"source": "mine"} for cells in rows])
    store, record = run(*cells(data, "sense_first", settings | {"admire.test_on": "extended"}), tmp_path / "store")
    items = read_items(store, record.score).to_pylist()
    assert [item["seen"] for item in items] == ["seen compound"] * 2 + ["seen candidate"] + ["unseen"] * 3
    assert {item["column.source"] for item in items} == {"mine"}
    hits = [item["prediction"][0] == item["gold"][0] for item in items]
    counted, scored = read_summary(store, record.score).notes
    assert counted.startswith("2 of 6 evaluated rows have a compound seen in training, and 1 of 6")
    assert f"{sum(hits[:2]) / 2:.3f} on 2 (seen compound), {sum(hits[3:]) / 3:.3f} on 3 (unseen)" in scored


def test_the_twins_share_one_set_of_glosses(trained):
    files = {
        file
        for store, record in (trained["gloss_first"], trained["gloss_first_vision"])
        for key in record.artifacts("encode")
        for file in store.open(key).glob("glosses.json")
    }
    (glosses,) = (json.loads(file.read_bytes()) for file in files)
    assert set(glosses) == {row(number)["compound"] for number in range(18)}


@pytest.mark.parametrize("mode", ["mean_tokens", "cls_token"])
def test_an_encoder_is_pooled_its_own_way_and_only_the_mean_keeps_its_address(
    cells, run, data, settings, tmp_path, mode
):
    folder = Path(shutil.copytree(settings["models"][0], tmp_path / "encoder"))
    modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
    listed = [
        {"idx": at, "name": str(at), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for at, (path, kind) in enumerate(modules)
    ]
    (folder / "modules.json").write_text(json.dumps(listed))
    (folder / "1_Pooling").mkdir()
    flags = {f"pooling_mode_{name}": name == mode for name in ("mean_tokens", "cls_token")}
    (folder / "1_Pooling" / "config.json").write_text(json.dumps({"word_embedding_dimension": tiny.WIDTH} | flags))
    store, record = run(*cells(data, "similarity", {"models": [str(folder)]}), tmp_path / "store")
    (key,) = record.artifacts("encode")
    assert (
        store.manifest(key).recipe["settings"].get("pooling") == {"mean_tokens": None, "cls_token": "cls_token"}[mode]
    )
    tokens = hf.AutoTokenizer.from_pretrained(folder)(row(12)["compound"], return_tensors="pt")
    states = hf.AutoModel.from_pretrained(folder)(**tokens).last_hidden_state[0].detach().numpy()
    expected = states[0] if mode == "cls_token" else states.mean(0)
    found = load_file(store.open(key) / "features.safetensors")["phrase"][0]
    assert found == pytest.approx(expected / np.linalg.norm(expected), abs=1e-5)
    if mode == "cls_token":
        with pytest.raises(InputError, match="own pooling is cls_token"):
            Encoding(features="text", encoder=str(folder)).check_pooling()


def test_an_encoder_keeps_its_ranking_head_and_can_rank_untrained(cells, run, data, settings, tmp_path):
    folder = tiny._encoder(tmp_path / "ranker", hf.BertForSequenceClassification, num_labels=1)
    (cell,) = cells(data, "cross_encoder", {"models": [folder], "admire.idiomranker.max_tokens": 160}, "admire-small")
    store, record = run(cell, tmp_path / "store")
    stored, first = stored_orders(store, record), row(0)
    tokenizer, model = (
        hf.AutoTokenizer.from_pretrained(folder),
        hf.BertForSequenceClassification.from_pretrained(folder),
    )
    context, logits = f"{first['compound']}: {first['sentence']}", {}
    for place in range(1, 6):
        pair = tokenizer(context, first[f"image{place}_caption"], return_tensors="pt")
        logits[first[f"image{place}_name"]] = model(**pair).logits.item()
    assert (len(stored), stored["en-train-1"]) == (18, sorted(logits, key=logits.get, reverse=True))
    assert orders((store, record), write(tmp_path / "rows.tsv", [first])) == [str(stored["en-train-1"])]
    with pytest.raises(InputError, match="no ranking or entailment head"):
        run(*cells(data, "cross_encoder", {"models": settings["models"]}, "admire-small"), tmp_path / "store")


def test_an_ensemble_averages_its_members_logits(cells, run, data, tmp_path):
    folder = tiny._encoder(tmp_path / "ranker", hf.BertForSequenceClassification, num_labels=1)
    changes = {"models": [folder], "admire.idiomranker.folds": 2, "training.epochs": 1, "training.learning_rate": 0.01}
    store, record = run(*cells(data, "idiomranker_submitted", changes), tmp_path / "store")
    first, tokenizer = row(15), hf.AutoTokenizer.from_pretrained(folder)
    captions = sorted(first[f"image{place}_caption"] for place in range(1, 6))
    pairs = tokenizer([f"{first['compound']}: {first['sentence']}"] * 5, captions, padding=True, return_tensors="pt")
    logits = []
    for key in record.artifacts("train"):
        model = hf.BertForSequenceClassification.from_pretrained(folder)
        weights = load_file(store.open(key) / "weights.safetensors")
        model.load_state_dict({name.removeprefix("model."): torch.tensor(one) for name, one in weights.items()})
        logits.append(model(**pairs).logits[:, 0].detach().numpy())
    assert len(logits) == 2 and not np.allclose(*logits, atol=1e-4)
    result = stored_results(store, record)["en-test-1"]
    assert result["scores"] == pytest.approx(np.mean(logits, axis=0), abs=1e-5)
    assert orders((store, record), write(tmp_path / "rows.tsv", [first])) == [str(result["prediction"])]


PLUGIN = """
from idiomgrid import Ranker, method

@method("last_letter")
class LastLetter(Ranker):
    def scores(self, row, picture_file, model, options):
        assert row.order is None and row.sense is None
        return [-ord(one.caption[-2]) for one in row.candidates]%s
"""


def test_a_users_ranker_is_scored_and_ranks_and_its_faults_are_named(cells, run, data, settings, tmp_path):
    def cell(ending):
        (tmp_path / "mine.py").write_text(PLUGIN % ending)
        content = {"task": "admire", "plugins": ["mine.py"], "models": settings["models"], "variants": ["last_letter"]}
        (tmp_path / "mine.yaml").write_text(json.dumps(content))
        return run(*cells(data, "last_letter", {}, str(tmp_path / "mine.yaml")), tmp_path / "store")

    store, record = cell("")
    assert read_summary(store, record.score).scores["spearman"] == 1
    assert orders((store, record), write(tmp_path / "rows.tsv", [row(30)])) == [row(30)["expected_order"]]
    with pytest.raises(StepError, match=r"last_letter failed on en-test-1 \(drum brick\).*5 numbers"):
        cell("[:4]")


TRAINING_PLUGIN = """
import json
from idiomgrid import Ranker, method

@method("learns_letters")
class LearnsLetters(Ranker):
    train_on = ("train",)

    def fit(self, rows, job):
        letters = [rows[0].candidates[place].caption[-2] for place in rows[0].gold]
        (job.folder / "learnt.json").write_text(json.dumps([letters, [row.compound for row in rows]]))

    def load(self, folder, model, options):
        return json.loads((folder / "learnt.json").read_text())

    def scores(self, row, picture_file, model, options):
        letters, compounds = model
        assert row.compound not in compounds
        return [-letters.index(one.caption[-2]) for one in row.candidates]
"""


def test_a_users_ranker_trains_for_each_fold_and_never_ranks_what_it_has_seen(cells, run, data, settings, tmp_path):
    (tmp_path / "mine.py").write_text(TRAINING_PLUGIN)
    content = {"task": "admire", "plugins": ["mine.py"], "models": settings["models"], "variants": ["learns_letters"]}
    (tmp_path / "mine.yaml").write_text(json.dumps(content))
    (cell,) = cells(data, "learns_letters", {"data.cross_validation": 3}, str(tmp_path / "mine.yaml"))
    store, record = run(cell, tmp_path / "store")
    summary = read_summary(store, record.score)
    assert (len(record.artifacts("train")), summary.items, summary.scores["spearman"]) == (3, 18, 1)
    rows = [row(0), row(1), row(30)]
    ranked = orders((store, record), write(tmp_path / "rows.tsv", rows), unseen=True)
    assert ranked == [cells["expected_order"] for cells in rows]


@pytest.mark.slow
def test_idiomranker_trains_its_folds_on_ray_and_its_submission_scores_the_same(data, tmp_path):
    def idiomgrid(*arguments):
        command = [sys.executable, "-c", "from idiomgrid.cli import main; raise SystemExit(main())", *arguments]
        done = subprocess.run([*command, "--out", tmp_path / "store"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    changes = [f"models=[{tiny.nli(tmp_path / 'nli')}]", "admire.idiomranker.folds=2", "resources.cpus_per_worker=1"]
    changes.append("training.micro_batch_size=2")
    idiomgrid("run", "admire", "--data", data, "--only", "variant=idiomranker_x", *(f"--set={one}" for one in changes))
    idiomgrid("rank", data / "test" / "subtask_a_test.tsv", "--to", tmp_path / "out.zip")
    idiomgrid("score", "admire", "--gold", data, "--pred", tmp_path / "out.zip", "--name", "mine")
    ours, outside = json.loads(idiomgrid("report", "--format", "json"))
    assert {ours["variant"], outside["variant"]} == {"idiomranker_x", "outside"}
    assert ours["metrics"] == outside["metrics"]
