import json
import shutil
import subprocess
import uuid

import pytest
from scipy import stats

from idiomgrid.cli import main
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import DataDescription, Origin
from tests.report.stores import add_cell

ROWS = [
    ({"id": "org/tiny-1.5B"}, "zero_shot", "https://example.org/set.csv"),
    ({"id": "org/tiny-1.5B"}, "finetune", "hf://datasets/org/set@abc"),
    ({"id": "/private/folder/mine"}, "zero_shot", "/private/folder/set.csv"),
    ({"id": "chat:8b", "base_url": "https://private.example.org/v1"}, "zero_shot", "https://example.org/?key=private"),
]


@pytest.fixture
def lines(tmp_path, capsys):
    for number, (entry, variant, location) in enumerate(ROWS):
        origin = Origin(benchmark={"models": [entry]}, versions={"idiomgrid": "1.2.3"})
        fields = {"model": entry["id"].rpartition("/")[2], "origin": origin, "data": DataDescription(location=location)}
        fields["settings"] = {"generation.max_new_tokens": 64}
        scores = {"solved": [1] * (18 - number) + [0] * (2 + number), "gap": [2.0] * 20}
        add_cell(Store(tmp_path), variant, scores, fields=fields, baselines={"chance": {"solved": [0.5] * 20}})
    assert main(["report", "--out", str(tmp_path), "--format", "eee"]) == 0
    return capsys.readouterr().out.splitlines()


def test_each_row_is_a_record_with_its_interval_and_nothing_private(lines):
    records = list(map(json.loads, lines))
    assert [record["model_info"]["id"] for record in records] == [
        *("org/tiny-1.5B", "local/tiny-1.5B-finetune", "unspecified/mine", "unspecified/chat-8b")
    ]
    assert len({record["evaluation_id"] for record in records}) == 4 and "private" not in "".join(lines)
    solved, gap = records[0]["evaluation_results"]
    interval = solved["score_details"]["uncertainty"]["confidence_interval"]
    assert (interval["lower"], interval["upper"]) == pytest.approx(stats.binomtest(18, 20).proportion_ci())
    assert (solved["score_details"]["score"], solved["score_details"]["details"]["floor"]) == (0.9, "0.5")
    assert (gap["metric_config"]["lower_is_better"], gap["metric_config"]["max_score"]) == (True, "Infinity")
    sources = [record["evaluation_results"][0]["source_data"]["source_type"] for record in records]
    assert sources == ["url", "hf_dataset", "other", "other"]


@pytest.mark.optin
@pytest.mark.skipif(not shutil.which("every_eval_ever"), reason="every-eval-ever needs a Python 3.12 of its own")
def test_the_formats_own_validator_accepts_each_record(lines, tmp_path):
    paths = [f"data/demo/{json.loads(line)['model_info']['id']}/{uuid.uuid4()}.json" for line in lines]
    for path, line in zip(paths, lines, strict=True):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(line)
    command = ["every_eval_ever", "validate", "--format", "json", *paths]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert [(one["valid"], one["errors"], one["warnings"]) for one in json.loads(done.stdout)] == [(True, [], [])] * 4
