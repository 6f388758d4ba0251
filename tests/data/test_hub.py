"""Data sets by their name on the Hub, from a server on this machine."""

import json
from collections import Counter

import pytest

from idiomgrid.cli import main
from idiomgrid.errors import InputError
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.importing import Source
from idiomgrid.pipeline.origins import origin_of
from idiomgrid.spec.data import Data
from idiomgrid.store.artifacts import Store
from tests.data import forms
from tests.data.saving import save_lines

NAME = "hf://datasets/org/set"


def claims(word, count=2, label="entailment"):
    return [
        {"claim": f"{word} {at}", "premise": f"p {word} {at}", "label": label, "explanation": "e"}
        for at in range(count)
    ]


def publish(hub, folder, **configs):
    """Each configuration is its splits' rows, by name."""
    listed = []
    for config, splits in configs.items():
        (folder / config).mkdir(exist_ok=True)
        for split, rows in splits.items():
            save_lines(folder / config / f"{split}.jsonl", rows)
        files = [{"split": split, "path": f"{config}/{split}.*"} for split in splits]
        listed.append({"config_name": config, "data_files": files})
    return hub.push("org/set", forms.write_card(folder, configs=listed))


def read(location=NAME, store=None, **settings):
    dataset = Source("entail", Data(path=location, **settings), store).dataset
    return {(claim.claim.split()[0], claim.split) for claim in dataset.records}


@pytest.fixture
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("store"))
    store.initialise()
    return store


def test_a_store_keeps_and_records_the_commit_that_it_first_saw(hub, tmp_path, store):
    first = publish(hub, tmp_path, default={"test": claims("old")})
    assert read(store=store) == {("old", "test")}
    second = publish(hub, tmp_path, default={"test": claims("new")})
    hub.requests.clear()
    assert read(store=store) == {("old", "test")} and not hub.requests
    assert read() == read(f"{NAME}@{second}", store) == {("new", "test")}
    cell = Grid(find_document("flute"), {"data.path": NAME}).cells()[0]
    origin = origin_of(cell, Source("entail", cell.settings.data, store), [])
    assert origin.benchmark["data"]["path"] == f"{NAME}@{first}"
    assert read(f"{NAME}@{first}") == {("old", "test")}


def test_a_configuration_and_its_splits_are_chosen_and_no_other_is_fetched(hub, tmp_path):
    hindi = {"testmini": claims("mini"), "extra": claims("extra")}
    publish(hub, tmp_path, hi=hindi, th={"test": claims("thai")})
    with pytest.raises(InputError, match=f"^{NAME}: has the configurations hi, th; .* --set data.config=hi"):
        read()
    with pytest.raises(InputError, match=r"unknown what 'testmini' is for.* --set data.splits.test=testmini"):
        read(config="hi")
    with pytest.raises(InputError, match="did you mean 'testmini'"):
        read(config="hi", splits={"test": "testmin"})
    assert read(config="hi", splits={"test": "testmini"}) == {("mini", "test")}
    assert not [path for path in hub.requests if "/th/" in path]
    assert read(f"{NAME}/th/test.jsonl") == read(f"{NAME}/th/*.jsonl") == {("thai", "test")}
    for settings in ({"config": "hi"}, {"splits": {"test": "test"}}):
        with pytest.raises(InputError, match=f"^data.{next(iter(settings))}: "):
            read(tmp_path / "th/test.jsonl", **settings)


def test_a_blind_test_split_is_refused_with_the_setting_that_scores_another(hub, tmp_path):
    publish(hub, tmp_path, default={"train": claims("a"), "validation": claims("b"), "test": claims("c", label="")})
    with pytest.raises(InputError, match=f"(?s)^{NAME}/default/test.jsonl: .*blind file.*data.splits"):
        read()
    assert ("b", "test") in read(splits={"train": "train", "test": "validation"})


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        (NAME, "is gated: accept its terms"),
        ("hf://datasets/org/absent", "the Hub has no such data set"),
        (f"{NAME}@v9", "has no revision 'v9'"),
        ("hf://org/set", "is written hf://datasets/ORG/NAME"),
    ],
)
def test_a_set_that_cannot_be_had_is_refused_with_the_cause(hub, tmp_path, store, location, cause):
    publish(hub, tmp_path, default={"test": claims("a")})
    hub.gated.add("org/set")
    with pytest.raises(InputError, match=cause):
        read(location, store)
    assert not store.files.names("pins")


def test_flute_and_v_flute_need_no_data_and_plan_asks_the_hub_nothing(hub, tmp_path, capsys):
    def planned(name):
        hub.requests.clear()
        assert main(["plan", name, "--json", "--out", str(tmp_path / "store")]) == 0 and not hub.requests
        return len(json.loads(capsys.readouterr().out)["cells"])

    rows = [
        {"id": at, "premise": f"p{at}", "hypothesis": f"h{at}", "label": "Entailment", "explanation": "e"}
        | {"split": "train", "type": "Simile", "idiom": None}
        for at in range(10)
    ]
    save_lines(forms.write_card(tmp_path / "flute", license="afl-3.0") / "train.jsonl", rows)
    hub.push("ColumbiaNLP/FLUTE", tmp_path / "flute")
    rows = [
        {"image": forms.picture(at), "source_dataset": "irfl", "claim": f"c{at}", "label": "entailment"}
        | {"explanation": "e", "phenomenon": "idiom", "path": f"irfl/{at}.png", "split": split}
        for at, split in enumerate(["train", "validation", "test"] * 2)
    ]
    (tmp_path / "v-flute").mkdir()
    hub.push("ColumbiaNLP/V-FLUTE", forms.repository(tmp_path / "v-flute", rows))
    for name, counts, pictures, cells in (("flute", [7, 2, 1], 0, 3), ("v-flute", [2, 2, 2], 6, 6)):
        assert planned(name) == 0
        dataset = Source("entail", Grid(find_document(name)).settings().data).dataset
        splits = Counter(claim.split for claim in dataset.records)
        assert [splits[split] for split in ("train", "validation", "test")] == counts
        assert (len(dataset.pictures), planned(name)) == (pictures, cells)
