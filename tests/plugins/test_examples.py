"""The examples of docs/extending.md, from files outside the package."""

import json
import sqlite3
from contextlib import closing

import pytest
import torch

import idiomgrid
from idiomgrid.cli import main
from idiomgrid.cluster.connection import connect
from idiomgrid.models.export import load
from idiomgrid.plugins import PluginFiles
from tests import grids

pytestmark = pytest.mark.slow

SOFT = """
import torch
from torch import nn

class Prefix(nn.Module):
    count = 3

    def __init__(self, width):
        super().__init__()
        self.vectors = nn.Parameter(torch.zeros(3, width))
        self.register_buffer("mixing", torch.randn(width, width), persistent=False)

    def forward(self, examples):
        return (self.vectors @ self.mixing).expand(len(examples), -1, -1)

@idiomgrid.method("prefix")
class Prefixed(idiomgrid.GenerativeMethod):
    def soft_tokens(self, backbone, options):
        return Prefix(backbone.width)
"""


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize("variant", ["adapters", "prefix"])
def test_a_method_trains_exports_and_is_redone_only_when_it_changes(tmp_path, tiny_settings, variant, capsys):
    benchmark, store, exported = tmp_path / "mine.yaml", tmp_path / "store", tmp_path / "exported"
    (tmp_path / "adapters.py").write_text((tmp_path / "adapters.py").read_text() + SOFT)
    settings = tiny_settings | {"variants": ["zero_shot", variant], "seeds": [3]}
    settings["training"] = settings["training"] | {"epochs": 20}  # At first it learns only the commonest byte, a space.
    cells = grids.run_here(benchmark, store, **settings)
    answers = grids.predictions(store, cells[variant])
    assert answers != grids.predictions(store, cells["zero_shot"])
    assert all(weight.any() for weight in grids.weights(store, variant).values())
    assert any("lora" in name for name in grids.weights(store, variant)) == (variant == "prefix")

    command = ["export", str(exported), "--out", str(store), "--only", f"variant={variant}"]
    assert main(command) == 2
    assert f"unknown method {variant!r}" in capsys.readouterr().err
    assert main([*command, "--benchmark", str(benchmark)]) == 0
    PluginFiles().load()
    with pytest.raises(idiomgrid.InputError, match="trust_remote_code"):
        load(exported)
    model = load(exported, device=torch.device("cpu"), trust_remote_code=True)
    idioms = {record.id: record.idiom for record in cells[variant].source.dataset.records}
    assert {id_: model.explain(idioms[id_]) for id_ in answers} == answers

    edit(tmp_path / "length_gap.py", "abs(", "2 * abs(")
    assert set(grids.to_do(benchmark, store, **settings)) == {"baselines", "scores"}
    edit(tmp_path / "adapters.py", ".relu()", ".tanh()")
    assert ("training" in grids.to_do(benchmark, store, **settings)) == (variant == "adapters")


def test_a_method_that_raises_is_named(tmp_path, tiny_settings):
    edit(tmp_path / "adapters.py", ".relu()", ".rellu()")
    with pytest.raises(idiomgrid.StepError, match=r"(?s)the method adapters failed.*adapters\.py.*rellu"):
        grids.run_here(tmp_path / "mine.yaml", tmp_path / "store", **tiny_settings, variants=["adapters"])


def test_a_tasks_rows_are_checked_and_its_answer_stays_out_of_the_prompt(tmp_path, tiny_settings):
    with pytest.raises(idiomgrid.InputError, match=r"\{sentence\} is the answer"):
        grids.planned(tmp_path / "cloze.yaml", tmp_path / "store", **tiny_settings, prompt="{text} {sentence}")
    edit(tmp_path / "gaps.csv", "It is a number 3 cat", "It is")
    with pytest.raises(idiomgrid.InputError, match=r"gaps.csv, row 5.*does not contain 'number 3 cat'"):
        grids.planned(tmp_path / "cloze.yaml", tmp_path / "store", **tiny_settings)


def test_each_example_reaches_the_table_the_tests_mlflow_and_a_sweep_through_ray(tmp_path, tiny_settings, capsys):
    store = tmp_path / "store"
    settings = tiny_settings | {
        "plugins": ["cloze.py", "adapters.py", "size.py"],
        "variants": ["zero_shot", "adapters"],
        "scoring.metrics": ["right_word", "length_gap"],
    }
    (tmp_path / "size.py").write_text((tmp_path / "length_gap.py").read_text().replace("meaning.", "description."))
    space = {"options.adapters.width": [2, 16]}
    sweep = {"benchmark": "cloze.yaml", "space": space, "metric": "length_gap", "set": settings}
    sweep["set"] = settings | {"variants": ["adapters"]}
    (tmp_path / "widths.yaml").write_text(json.dumps(sweep))
    # Each start of Ray Train takes half a minute, so only the sweep's other width is trained there.
    grids.run_here(tmp_path / "cloze.yaml", store, **settings | {"variants": ["adapters"]})
    with connect():
        table = idiomgrid.run(tmp_path / "cloze.yaml", out=store, set=settings)
        assert main(["sweep", str(tmp_path / "widths.yaml"), "--out", str(store)]) == 0

    PluginFiles().load()  # The store is read without the plug-ins.
    items = idiomgrid.items(store).query("benchmark == 'cloze'")
    by_hand = (items.prediction.str.split().str.len() - 1).abs().groupby(items.variant).mean()
    gaps = table.query("metric == 'length_gap'").set_index("variant")
    assert gaps.value.to_dict() == pytest.approx(by_hand.to_dict())
    assert not gaps.higher_is_better.any()
    assert set(table.metric) == {"right_word", "length_gap"}

    capsys.readouterr()
    assert main(["report", "--format", "markdown", "--out", str(store), "--only", "benchmark=cloze"]) == 0
    assert "Right word" in capsys.readouterr().out.partition("Holm")[0]
    with closing(sqlite3.connect(store / "mlflow/mlflow.db")) as database:
        assert {"right_word", "length_gap"} <= {key for (key,) in database.execute("select key from metrics")}
    trials = json.loads((store / "sweeps/widths/trials.json").read_text())
    assert trials["trials"][trials["winner"]][1] == min(score for _, score, _ in trials["trials"])
    assert "training" not in grids.to_do(store / "sweeps/widths/best.yaml", store)
