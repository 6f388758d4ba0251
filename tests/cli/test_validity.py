import json

import pytest

from idiomgrid.builtin.explain.decoys import Decoys
from idiomgrid.cli import main
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.importing import Source
from idiomgrid.pipeline.plan import missing_steps
from idiomgrid.pipeline.preflight import writable_store
from idiomgrid.pipeline.validity import DATA, known_answers, plan_validity
from idiomgrid.spec.data import Data
from idiomgrid.store.steps import run_step
from tests import grids


def test_the_shipped_answers_are_what_their_names_say():
    source = Source("explain", Data(path=DATA))
    records = [record for record in source.dataset.records if record.split == "test"]
    answers = known_answers(source, "test")
    assert len(records) == 30 and all(Decoys(records).few(1))
    assert len(set(answers["constant"].values())) == 1
    assert sorted(answers["another_gold"].values()) == sorted(answers["gold"].values())
    for record in records:
        assert len({said[record.id] for said in answers.values()}) == len(answers) == 12
        assert sum(other.meaning in answers["list"][record.id] for other in records) == 5
        assert record.meaning in answers["list"][record.id]
        assert record.meaning[1:-1] in answers["denial"][record.id]
        assert record.columns["paraphrase"] in answers["chatty"][record.id]
        assert (answers["echo"][record.id], answers["literal"][record.id]) == (record.idiom, record.literal)
        assert answers["opposite"][record.id] == f"Literally: {record.literal}. Meaning: {record.columns['opposite']}"


def test_a_file_without_written_answers_is_refused(tmp_path, capsys):
    assert main(["validity", "--data", str(grids.corpus(tmp_path)), "--out", str(tmp_path / "store")]) == 2
    assert "has no paraphrase and no literal_reading and no opposite" in capsys.readouterr().err


@pytest.mark.slow
def test_the_command_shows_that_overlap_prefers_the_opposite_and_match_ignores_a_constant(tmp_path, capsys):
    scoring = {"metrics": ["match", "rougeL"], "match": {"model": "sentence-transformers/all-MiniLM-L6-v2"}}
    changes = {"name": "validity", "data.path": str(DATA), "scoring": scoring | {"baselines": "none"}}
    store = writable_store(str(tmp_path / "store"))
    # The steps run here, which spares the command starting Ray.
    for cell in plan_validity(Grid(find_document("quickstart"), changes), store, tmp_path):
        cell.source.import_into(store)
        for step in missing_steps(cell, store):
            run_step(step, store)
    chosen = [part for name, value in scoring.items() for part in ("--set", f"scoring.{name}={json.dumps(value)}")]
    assert main(["validity", "--json", "--out", str(tmp_path / "store"), *chosen]) == 0
    table = json.loads(capsys.readouterr().out)
    assert (table["match"]["gold"], table["match"]["constant"]) == pytest.approx((1, 0.5))
    assert table["match"]["paraphrase"] > 0.85 > table["match"]["another_gold"]
    assert table["rougeL"]["opposite"] > table["rougeL"]["paraphrase"] + 0.2
