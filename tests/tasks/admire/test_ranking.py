"""From a release to a submission, with tiny models."""

import ast
import csv
import io
import json
import subprocess
import sys
import zipfile

import pytest
import transformers as hf

from idiomgrid.errors import InputError
from idiomgrid.spec.scoring import Scoring
from idiomgrid.tasks.admire import score_files
from idiomgrid.tasks.admire.submitting import rank_files
from tests import tiny
from tests.admire_files import blind, release, row, shuffled, write

FROZEN = ["similarity", "sense_first", "sense_first_vision"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return release(tmp_path_factory.mktemp("release"), pictures=True)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    bert, siglip = tiny.bert(tmp_path_factory.mktemp("bert")), tmp_path_factory.mktemp("siglip")
    tokenizer = hf.AutoTokenizer.from_pretrained(bert)
    layers = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = hf.SiglipConfig(
        text_config=layers | {"vocab_size": len(tokenizer)}, vision_config=layers | {"image_size": 16, "patch_size": 8}
    )
    hf.set_seed(0)
    hf.SiglipModel(config).save_pretrained(siglip)
    hf.SiglipProcessor(hf.SiglipImageProcessor(size={"height": 16, "width": 16}), tokenizer).save_pretrained(siglip)
    return {"models": [bert], "admire.sense_first": {"usage_encoder": bert, "picture_encoder": str(siglip)}}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, cells, run, data, settings):
    location = tmp_path_factory.mktemp("store")
    return {variant: run(*cells(data, variant, settings), location) for variant in FROZEN}


def table(text):
    return list(csv.DictReader(io.StringIO(text), delimiter="\t"))


def orders(cell, file):
    list(rank_files(*cell, [file], file.with_name("out.tsv")))
    return [cells["expected_order"] for cells in table(file.with_name("out.tsv").read_text())]


@pytest.mark.parametrize("variant", FROZEN)
def test_rank_repeats_the_stored_score(trained, data, tmp_path, variant):
    (store, record), gold = trained[variant], data / "test" / "subtask_a_test.tsv"
    list(rank_files(store, record, [gold], tmp_path / "out.zip"))
    scores, stored = score_files(gold, tmp_path / "out.zip", Scoring()), store.manifest(record.score).meta["scores"]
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


def test_cross_validation_scores_every_row(cells, run, trained, data, settings):
    (cell,) = cells(data, "sense_first", settings | {"seeds": [1]}, "admire-cv")
    store, record = run(cell, trained["sense_first"][0].files.location)
    summary = store.manifest(record.score).meta
    assert (summary["items"], summary["split"], len(record.artifacts("train"))) == (18, "5-fold", 5)


@pytest.mark.slow
def test_idiomranker_trains_its_folds_on_ray_and_its_submission_scores_the_same(data, tmp_path):
    def idiomgrid(*arguments):
        command = [sys.executable, "-c", "from idiomgrid.cli import main; raise SystemExit(main())", *arguments]
        done = subprocess.run([*command, "--out", tmp_path / "store"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    changes = [f"models=[{tiny.nli(tmp_path / 'nli')}]", "admire.idiomranker.folds=2", "resources.cpus_per_worker=1"]
    idiomgrid("run", "admire", "--data", data, "--only", "variant=idiomranker_x", *(f"--set={one}" for one in changes))
    idiomgrid("rank", data / "test" / "subtask_a_test.tsv", "--to", tmp_path / "out.zip")
    idiomgrid("score", "admire", "--gold", data, "--pred", tmp_path / "out.zip", "--name", "mine")
    ours, outside = json.loads(idiomgrid("report", "--format", "json"))
    assert {ours["variant"], outside["variant"]} == {"idiomranker_x", "outside"}
    assert ours["metrics"] == outside["metrics"]
