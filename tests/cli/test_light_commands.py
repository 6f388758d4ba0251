import json
import subprocess
import sys

import pytest

from idiomgrid.cli import main
from idiomgrid.spec.shipped import SHIPPED

STARTER = str(SHIPPED / "starter/idioms.csv")


def test_the_light_commands_import_neither_torch_nor_ray(tmp_path):
    script = (
        "import sys; from idiomgrid.cli import main;"
        f"main(['plan']); main(['data', 'explain', {STARTER!r}]); main(['report']);"
        "sys.exit(str(sys.modules.keys() & {'torch', 'ray', 'transformers', 'mlflow', 'datasets'} or '') or None)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(("benchmark", "cells"), [("paper", 54), ("language-models", 9), ("cross-lingual", 27)])
def test_plan_lists_the_papers_cells_with_their_memory(tmp_path, capsys, benchmark, cells):
    assert main(["plan", benchmark, "--data", STARTER, "--out", str(tmp_path), "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["cells"]
    assert len({(row["benchmark"], row["model"], row["variant"], row["seed"]) for row in rows}) == len(rows) == cells
    assert not any(row["done"] for row in rows)
    assert all(4 < row["gpu_memory_gib"] < 80 for row in rows if row["variant"] != "zero_shot")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plan", "paper"], "needs --data"),
        (["plan", "quickstar"], "did you mean 'quickstart'"),
        (["plan", "--set", "training.epoch=2"], "did you mean 'epochs'"),
        (["plan", "--only", "varient=finetune"], "did you mean 'variant'"),
        (["run", "--out", "gs://bucket"], "a folder or an s3:// URI"),
        (["run", "--out", STARTER], "the store cannot be"),
        (["explain", "words"], "no such trained cell"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


def test_score_compares_with_the_meaning_where_there_is_no_literal(tmp_path, capsys):
    (tmp_path / "gold.csv").write_text("idiom,language,meaning\nNA,en,very easy task\nnull,en,rain hard\n")
    (tmp_path / "pred.csv").write_text("idiom,prediction\nnull,\nNA,easy task\n")
    files = ["--gold", str(tmp_path / "gold.csv"), "--pred", str(tmp_path / "pred.csv")]
    assert main(["score", "explain", *files, "--metrics", "rouge1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"rouge1": pytest.approx((0.8 + 0) / 2)}


def test_a_job_never_keeps_its_store_in_the_folder_that_ray_deletes(tmp_path, monkeypatch, capsys):
    uploaded = tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1"
    uploaded.mkdir(parents=True)
    monkeypatch.chdir(uploaded)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert main(["explain", "words"]) == 2
    assert str(tmp_path / "idiomgrid-store") in capsys.readouterr().err
