"""Two stores whose models may differ. Each artifact and answer is marked with the version of the model behind it."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idiomgrid.cli import main
from idiomgrid.engine.scoring.stored import read_summary
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cache import read_entries
from idiomgrid.store.cells import CellRecord, read_cells, save_cell
from idiomgrid.store.merging import merge
from tests import grids
from tests.judges.scripted import completion, scripted_endpoint

KINDS = ["train", "predict", "score"]


def put(store, key, inputs, **columns):
    with store.create(key, {"inputs": {source: source for source in inputs}}) as draft:
        name = "predictions" if key.startswith("predict") else "table"
        pq.write_table(
            pa.table({column: [value] for column, value in columns.items()}), draft.folder / f"{name}.parquet"
        )


def put_cell(store, model, keys):
    steps = {key: key.partition("-")[0] for key in keys}
    names = dict.fromkeys(["benchmark", "task", "variant", "data_hash"], "x")
    save_cell(store, CellRecord(id=model, model=model, seed=0, settings={}, revisions={}, steps=steps, **names))


def filled(folder, models):
    store = Store(folder)
    store.initialise()
    for model, (version, kinds, asked) in models.items():
        keys = [f"{kind}-{model}" for kind in KINDS]
        for place, kind in enumerate(KINDS):
            if kind in kinds:
                put(store, keys[place], keys[place - 1 : place], version=version)
        put_cell(store, model, keys)
        for prompt in {0, *asked}:
            entry = {prompt: {"content": version, "usage": {"requests": len(str(folder))}}}
            store.files.write(f"answers/{model}/{prompt}.json", json.dumps(entry).encode())
    return store


def versions(store, model):
    """Of each of the model's artifacts, and of each of its answers."""
    keys = [f"{kind}-{model}" for kind in KINDS if store.has(f"{kind}-{model}")]
    found = {key: pq.read_table(next(store.open(key).iterdir()))["version"][0].as_py() for key in keys}
    answers = read_entries(store.files, f"answers/{model}")
    return found, {prompt: [entry["content"] for entry in entries] for prompt, entries in answers.items()}


# A run got so far, and its weights may since have been deleted.
DONE = st.sampled_from([KINDS[:0], KINDS[:1], KINDS[:2], KINDS, KINDS[1:]])
STORES = st.dictionaries(st.sampled_from("ab"), st.tuples(st.sampled_from("12"), DONE, st.sets(st.integers(1, 3))))


@settings(max_examples=40)
@given(STORES, STORES)
def test_a_merge_keeps_what_was_here_mixes_nothing_and_names_each_conflict(tmp_path_factory, here, there):
    folder = tmp_path_factory.mktemp("stores")
    store, other = filled(folder / "here", here), filled(folder / "elsewhere", there)
    before = {model: versions(store, model) for model in "ab"}
    merged = merge(store, other, read_cells(other))
    after = {model: versions(store, model) for model in "ab"}
    for model in there:
        (artifacts, answers), (old_artifacts, old_answers) = after[model], before[model]
        their_artifacts, their_answers = versions(other, model)
        assert old_artifacts.items() <= artifacts.items() and old_answers.items() <= answers.items()
        assert len({content for contents in answers.values() for content in contents}) == 1
        disagree = model in here and here[model][0] != there[model][0]
        assert any(conflict.startswith(f"answers/{model}") for conflict in merged.conflicts) == disagree
        is_named = any(conflict.startswith(f"{model} ") for conflict in merged.conflicts)
        if disagree and old_artifacts and their_artifacts:
            assert is_named and artifacts == old_artifacts
        elif not is_named:
            assert artifacts == their_artifacts | old_artifacts
        if not disagree:
            assert answers == their_answers | old_answers
            assert not is_named or "train" not in here[model][1]
    again = merge(store, other, read_cells(other))
    assert (again.cells, again.artifacts, again.conflicts) == (0, 0, merged.conflicts)
    assert {model: versions(store, model) for model in "ab"} == after


@pytest.mark.parametrize(("value", "conflicts"), [(-1.2345671, 0), (-1.24, 1)])
def test_rounding_and_a_newer_releases_columns_are_no_conflict(tmp_path, value, conflicts):
    store, other = filled(tmp_path / "here", {}), filled(tmp_path / "there", {})
    put(store, "predict-a", [], log_probability=[-1.234567])
    put(other, "predict-a", [], log_probability=[value], cut_off=False)
    put_cell(other, "a", ["predict-a", "score-a"])
    assert len(merge(store, other, read_cells(other)).conflicts) == conflicts


def test_a_judge_that_differs_costs_no_training(tmp_path):
    store, other = filled(tmp_path / "here", {}), filled(tmp_path / "there", {})
    put(store, "judge-gold", [], tone="fear")
    put(other, "judge-gold", [], tone="humour")
    put(other, "train-a", [], weight=1)
    put(other, "score-a", ["train-a", "judge-gold"], score=1)
    put_cell(other, "a", ["train-a", "judge-gold", "score-a"])
    for one, revision in [(store, b"111"), (other, b"222")]:
        one.files.write("pins/model", revision)
    merged = merge(store, other, read_cells(other))
    assert (store.has("train-a"), merged.left_out) == (True, ["score-a"])
    assert "different verdicts under judge-gold" in merged.conflicts[0]
    assert "111 here and as 222 there" in merged.conflicts[1]


def test_an_endpoint_that_changed_is_named_and_predicting_again_gives_this_stores_score(tmp_path, capsys):
    rows = [f"Question {row},right,wrong,option1,test" for row in range(20)]
    (tmp_path / "set.csv").write_text("\n".join(["context,option1,option2,answer,split", *rows]))
    knows = []

    def reply(body):
        number = int(body["messages"][-1]["content"].split()[1])
        return completion("right" if number in knows else "wrong")

    with scripted_endpoint(reply) as url:
        model = {"id": "hosted", "base_url": url, "likelihoods": False}
        benchmark = {"task": "choice", "data": {"path": "set.csv"}, "models": [model], "variants": ["zero_shot"]}
        (tmp_path / "set.yaml").write_text(json.dumps(benchmark | {"scoring": {"baselines": "none"}}))
        for name, knows[:] in {"here": range(14), "there": range(3, 20)}.items():
            grids.run_here(tmp_path / "set.yaml", tmp_path / name)
    assert main(["store", "merge", str(tmp_path / "there"), "--out", str(tmp_path / "here")]) == 0
    said = capsys.readouterr().err
    assert "set: hosted zero_shot seed 0: the stores have different predictions" in said
    assert "accuracy is 0.700 here and 0.850 there" in said
    assert "18 of the 40 answers" in said

    store = Store(tmp_path / "here")
    [cell] = read_cells(store)
    for key in [*cell.artifacts("predict"), cell.score]:
        store.discard(key)
    grids.run_here(tmp_path / "set.yaml", tmp_path / "here")
    assert read_summary(store, cell.score).scores["accuracy"] == pytest.approx(0.7)
