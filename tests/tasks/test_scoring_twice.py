"""A score step runs before the judges and again after them."""

import pytest

from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.engine.scoring import measuring
from idiomgrid.engine.scoring.stored import read_summary
from idiomgrid.store.artifacts import Store
from tests.scoring import run

RECORDS = [Idiom(id=id_, language="en", idiom=id_, meaning="a secret", tones=("Fear",), split="test") for id_ in "ab"]
SCORING = {"metrics": ["rougeL", "idio_tone"], "baselines": "none"}


def judge(role, text):
    return {"tones": ["Fear"]}


@pytest.fixture
def measured(monkeypatch):
    """The metrics that were computed for a cell's own answers."""
    names, measure = [], measuring.measure
    monkeypatch.setattr(measuring, "measure", lambda name, systems: names.append(name) or measure(name, systems))
    return names


def test_unjudged_metrics_are_computed_once_and_their_cost_is_kept(tmp_path, measured):
    store, answers = Store(tmp_path / "twice"), {"a": "a secret", "b": "no"}
    step = run(store, RECORDS, answers, scoring=SCORING)
    costly = store.manifest(step.key)
    costly.meta["seconds"] = 1000
    store.files.write(f"artifacts/{step.key}/manifest.json", costly.model_dump_json().encode())
    run(store, RECORDS, answers, scoring=SCORING, judge=judge)
    assert measured.count("rougeL") == 1
    assert store.cost(step.key)["seconds"] > 1000

    run(once := Store(tmp_path / "once"), RECORDS, answers, scoring=SCORING, judge=judge)
    assert read_summary(store, step.key) == read_summary(once, step.key)
    assert read_summary(store, step.key).scores["rougeL"] == 0.5


def test_answers_that_were_made_again_are_scored_again(tmp_path):
    store, answers = Store(tmp_path), {"a": "a secret", "b": "no"}
    step = run(store, RECORDS, answers, scoring=SCORING)
    store.discard(step.inputs["predictions"].key)

    class UnderTheSameKey(dict):
        def __repr__(self):
            return repr(answers)

    again = run(store, RECORDS, UnderTheSameKey(a="a secret", b="a secret"), scoring=SCORING, judge=judge)
    assert (again.key, read_summary(store, step.key).scores["rougeL"]) == (step.key, 1)
