"""The protocol only: a scripted endpoint says nothing of a real model's quality."""

import base64
import json
import re

import pytest

from idiomgrid.builtin.admire.submitting import rank_files
from idiomgrid.engine.stored_cell import StoredCell
from idiomgrid.errors import InputError, StepError
from tests.admire_files import release
from tests.judges.scripted import completion, scripted_endpoint


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return release(tmp_path_factory.mktemp("release"), pictures=True)


def asked(body):
    return body["response_format"]["json_schema"]["name"]


def knowing(body):
    """Each test caption ends in the letter of its gold place."""
    letters = re.findall(r"It is (\w)\.", str(body["messages"])) or "abcde"
    order = [letters.index(letter) + 1 for letter in "abcde"]
    answers = {"Sense": {"sense": "idiomatic"}, "Meaning": {"meaning": "A thorny matter."}, "Order": {"order": order}}
    return completion(json.dumps(answers[asked(body)]))


@pytest.fixture
def ask(cells, run, data, tmp_path):
    def with_script(url, **settings):
        model = {"id": "served", "base_url": url, "requests": {"retries": 0}} if url else "served"
        (cell,) = cells(data, "llm", {"models": [model], "admire.llm": settings}, "admire-llm")
        return run(cell, tmp_path / "store")

    return with_script


def test_sense_then_meaning_then_order(ask, data, tmp_path):
    bodies = []
    with scripted_endpoint(lambda body: bodies.append(body) or knowing(body)) as url:
        store, record = ask(url)
        assert [asked(body) for body in bodies] == ["Sense"] * 3 + ["Meaning"] * 3 + ["Order"] * 3
        list(rank_files(StoredCell(store, record), [data / "dev" / "subtask_a_dev.tsv"], tmp_path / "out.tsv"))
    assert store.manifest(record.score).meta["scores"]["spearman"] == 1
    assert "['012a.png', '012b.png', '012c.png'," in (tmp_path / "out.tsv").read_text()
    last = bodies[-1]["messages"][0]["content"]
    assert "A thorny matter." in last
    assert "idiomatic here" in last
    assert ".png" not in str(bodies)


def test_pictures_are_sent_in_place_of_captions(ask, data):
    bodies = []
    with scripted_endpoint(lambda body: bodies.append(body) or knowing(body)) as url:
        ask(url, pictures=True)
    parts = [part for body in bodies[-3:] for part in body["messages"][0]["content"] if part["type"] == "image_url"]
    sent = [base64.b64decode(part["image_url"]["url"].partition(",")[2]) for part in parts]
    assert sorted(sent) == sorted(file.read_bytes() for file in data.glob("test/*/*.png"))
    assert "It is a." not in str(bodies)


def test_a_faulty_order_stays_unscored_until_the_next_run_asks_for_it_alone(ask):
    faulty, bodies = ["drum brick"], []

    def script(body):
        bodies.append(body)
        fails = asked(body) == "Order" and any(f'phrase": "{name}' in str(body) for name in faulty)
        return completion('{"order": [1, 1, 2, 3, 4]}') if fails else knowing(body)

    with scripted_endpoint(script) as url:
        store, record = ask(url)
        summary = store.manifest(record.score).meta
        assert (summary["scores"]["top1"], summary["coverage"]["top1"]) == (1, 2 / 3)
        faulty.clear()
        bodies.clear()
        ask(url)
    assert [asked(body) for body in bodies] == ["Order"]
    assert store.manifest(record.score).meta["coverage"]["top1"] == 1


def test_a_reply_that_failed_is_asked_for_again_though_the_step_had_time_to_save_it(ask, monkeypatch):
    monkeypatch.setattr("idiomgrid.store.progress.SAVE_SECONDS", 0)
    faulty = [True]
    with scripted_endpoint(lambda body: completion("Hello!") if faulty else knowing(body)) as url:
        with pytest.raises(StepError):
            ask(url)
        faulty.clear()
        store, record = ask(url)
    assert store.manifest(record.score).meta["coverage"]["top1"] == 1


def test_no_endpoint_or_no_usable_reply_is_an_error(ask):
    with pytest.raises(InputError, match="base_url"):
        ask(None)
    with scripted_endpoint(lambda _: completion("Hello!")) as url, pytest.raises(StepError, match="no item got"):
        ask(url)
