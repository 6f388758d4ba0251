import csv
import json

import pyarrow.parquet as pq
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.data.pictures import open_picture
from idiomgrid.engine.scoring.stored import read_items, read_summary, statistics_column
from idiomgrid.models.hf.signals import SignalEncoder
from idiomgrid.models.hf.trained import load_cell
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.plan import Planner, missing_steps
from idiomgrid.pipeline.preflight import writable_store
from idiomgrid.store.steps import run_step
from tests import grids, tiny

PROMPT = "What is {text}?"


def planned(folder, **settings):
    base = {"data": {"path": "idioms.csv"}, "variants": ["zero_shot"], "prompt": PROMPT}
    base |= {"generation": {"max_new_tokens": 1}, "scoring": {"metrics": ["recognition"]}}
    (folder / "mine.yaml").write_text(json.dumps(base | settings))
    store = writable_store(str(folder / "store"))
    [cell] = Planner(store, ask_hub=False).plan(Grid(find_document(str(folder / "mine.yaml"))).cells())
    return cell, store


def run(folder, **settings):
    """The score step's key, the store, and the swap test's row for each evaluated record."""
    cell, store = planned(folder, **settings)
    cell.source.import_into(store)
    for step in missing_steps(cell, store):
        run_step(step, store)
    last = [step for step in cell.steps if step.name.startswith("swap test")][-1]
    rows = pq.read_table(store.open(last.key) / "predictions.parquet").to_pylist()
    records = {record.id: record for record in cell.source.dataset.records}
    return cell.score.key, store, {records[row["id"]]: row for row in rows}


def write(folder, rows):
    (folder / "idioms.jsonl").write_text("\n".join(json.dumps({"language": "en"} | row) for row in rows))
    return {"path": "idioms.jsonl"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.causal_lm(tmp_path_factory.mktemp("lm"))


def test_the_score_is_that_of_plain_transformers(tmp_path, model):
    rows = [{"idiom": f"{word} cat", "meaning": f"a {word} one", "literal": "unread"} for word in "abcdefg"]
    rows[0]["meaning"] = ["a first sense", "a second"]
    rows.append({"idiom": "no decoy", "meaning": "to be the only verb"})
    data = write(tmp_path, [row | {"split": "test"} for row in rows])
    key, store, found = run(tmp_path, models=[model], data=data)
    tokenizer, plain = AutoTokenizer.from_pretrained(model), AutoModelForCausalLM.from_pretrained(model)

    @torch.no_grad()
    def likelihood(shown: Idiom, meaning):
        turn = [{"role": "user", "content": PROMPT.format(text=shown.idiom)}]
        prompt = tokenizer.apply_chat_template(turn, add_generation_prompt=True)["input_ids"]
        answer = tokenizer.encode(meaning, add_special_tokens=False)
        logits = plain(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1]
        return logits.log_softmax(-1)[range(len(answer)), answer].sum().item()

    by_id, expected = {record.id: record for record in found}, {}
    for record, row in found.items():
        shown = [record, *(by_id[id_] for id_ in row["decoys"])]
        assert len(shown) == (1 if record.idiom == "no decoy" else 5)
        if row["decoys"]:
            values = torch.tensor([[likelihood(one, text) for one in shown] for text in record.meanings])
            torch.testing.assert_close(torch.tensor(row["log_likelihoods"]), values, atol=1e-3, rtol=0)
            expected[record.id] = [pytest.approx((values[:, :1] > values[:, 1:]).double().mean().item())]
    items = read_items(store, key).to_pylist()
    assert {item["id"]: score for item in items if (score := item[statistics_column("recognition")])} == expected
    assert sorted(len(row["log_likelihoods"]) for row in found.values()) == [0, *[1] * 6, 2]
    chance = read_summary(store, key).baselines["chance"]
    assert (chance.scores, chance.ignores_input) == ({"recognition": 0.5}, True)


def test_a_decoy_is_of_the_same_fold_and_shots_are_shown(tmp_path, model):
    data = write(tmp_path, [{"idiom": f"cat {number}", "meaning": f"sense {number}"} for number in range(12)])
    settings = {"models": [model], "data": data | {"cross_validation": 2}}
    (key, store, bare), (_, _, with_shots) = run(tmp_path, **settings), run(tmp_path, **settings, shots=2)
    fold_of = {record.id: record.fold for record in bare}
    assert len(bare) == 12
    for record, row in bare.items():
        assert [fold_of[id_] for id_ in row["decoys"]] == [record.fold] * 4
        assert with_shots[record]["decoys"] == row["decoys"]
        assert with_shots[record]["log_likelihoods"][0] != pytest.approx(row["log_likelihoods"][0], abs=1e-3)
    assert "recognition" in read_summary(store, key).baselines["form"].scores


def test_a_decoy_comes_with_its_own_picture(tmp_path):
    """One's likelihood changes just where the prompt shows the picture that was changed."""
    with grids.corpus(tmp_path, rows=4).open(encoding="utf-8") as file:
        rows = [row | {"language": "hi", "split": "test", "meaning": row["image"]} for row in csv.DictReader(file)]
    vlm = tiny.smolvlm(tmp_path / "vlm")

    def likelihoods(rows):
        found = run(tmp_path, models=[vlm], data=write(tmp_path, rows))[2]
        names = {record.id: record.idiom for record in found}
        return {
            (names[shown], record.idiom): value
            for record, row in found.items()
            for shown, value in zip([record.id, *row["decoys"]], row["log_likelihoods"][0], strict=True)
        }

    rows = [row | {"idiom": f"idiom {place}"} for place, row in enumerate(rows)]
    before, after = likelihoods(rows[:3]), likelihoods([rows[0] | {"image": rows[3]["image"]}, *rows[1:3]])
    changed = {pair for pair in before if abs(before[pair] - after[pair]) > 1e-4}
    assert changed == {("idiom 0", f"idiom {place}") for place in range(3)}


@pytest.mark.slow
def test_a_trained_model_reads_each_decoy_with_its_own_soft_tokens(tmp_path):
    """Against the training loss of the cell's model, given pixels and signals afresh."""
    settings = json.loads(grids.benchmark(tmp_path).read_text())
    settings |= {"scoring": {"metrics": ["recognition"]}, "training": settings["training"] | {"epochs": 1}}
    settings["data"] |= {"languages": ["hi"], "split": {"train": 0.5, "validation": 0, "test": 0.5}}
    _, store, found = run(tmp_path, **settings)
    plan, _ = planned(tmp_path, **settings)
    cell, files = load_cell(store, plan.record), plan.source.dataset.pictures
    signals = SignalEncoder(cell.architecture.signal_encoders, torch.device("cpu"))

    @torch.no_grad()
    def likelihood(shown: Idiom, meaning):
        picture = open_picture(files[shown.image])
        example = cell.network.prompter.example(PROMPT.format(text=shown.idiom), meaning, picture)
        example |= {"input_ids": example["input_ids"][:-1]} | signals.text(shown.idiom) | signals.picture(picture)
        return -cell.network([example]).item()

    by_id, (record, row) = {record.id: record for record in found}, max(found.items(), key=lambda one: one[1]["decoys"])
    expected = [likelihood(by_id[id_], record.meaning) for id_ in [record.id, *row["decoys"]]]
    assert len(expected) > 1 and row["log_likelihoods"][0] == pytest.approx(expected, abs=1e-3)


def test_a_meaning_too_long_for_the_context_is_cut_alike_after_every_prompt(tmp_path):
    rows = [{"idiom": f"cat {'x' * size}", "meaning": f"{size} long " * 30, "split": "test"} for size in (1, 9)]
    short = tiny.causal_lm(tmp_path / "lm", positions=80)
    key, store, _ = run(tmp_path, models=[short], data=write(tmp_path, rows))
    assert read_summary(store, key).coverage["recognition"] == 1


def test_it_is_left_out_without_a_local_model(tmp_path):
    grids.corpus(tmp_path, rows=60)
    endpoint = {"id": "served", "base_url": "http://127.0.0.1:8000/v1"}
    cell, _ = planned(tmp_path, models=[endpoint], scoring={"metrics": ["recognition", "chrf"]})
    assert "probabilities" in cell.score.settings.omitted["recognition"]
