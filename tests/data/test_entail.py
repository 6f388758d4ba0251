from collections import Counter

import pytest
from PIL import Image

from idiomgrid.builtin.entail.reading import read_claims
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data
from tests.data.saving import WAYS, objects, save_lines, save_parquet, save_text


def flute(numbers):
    rows = [
        [str(number), f"claim {number}", f"{label} {number}", f"idiom {number // 2}", label, "Why???? Because."]
        for number in numbers
        for label in ("Entailment", "Contradiction")
    ]
    return [["id", "hypothesis", "premise", "idiom", "label", "explanation"], *rows]


def read(path, **settings):
    return read_claims(path, Data(**settings), decode_pictures=True)


def in_one_split(records, field):
    values = [(getattr(record, field), record.split) for record in records if getattr(record, field)]
    return len(set(values)) == len(dict(values))


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_gives_the_same_records(tmp_path, way):
    released = read(save_lines(tmp_path / "flute.jsonl", objects(flute(range(3))))).records
    assert (released[1].claim, released[1].premise, released[1].label) == (
        "claim 0",
        "Contradiction 0",
        "contradiction",
    )
    assert read(WAYS[way](tmp_path, flute(range(3)))).records == released


def test_a_train_file_alone_is_split_by_idiom_and_says_so(tmp_path):
    dataset = read(save_lines(tmp_path / "idiom_train.jsonl", objects(flute(range(40)))))
    assert Counter(record.split for record in dataset.records) == {"train": 56, "validation": 16, "test": 8}
    assert in_one_split(dataset.records, "idiom") and len({record.id for record in dataset.records}) == 80
    assert "no test or validation rows" in dataset.warnings[0]


def test_official_test_rows_stay_and_validation_comes_from_train(tmp_path):
    save_lines(tmp_path / "train.jsonl", objects(flute(range(19))))
    save_lines(tmp_path / "test.jsonl", objects(flute([19, 30])))
    dataset = read(tmp_path)
    assert {record.claim for record in dataset.records if record.split == "test"} == {"claim 19", "claim 30"}
    assert any(record.split == "validation" for record in dataset.records)
    assert "2 test rows are linked to train rows" in dataset.warnings[0]
    assert Counter(record.split for record in read(tmp_path, split={"validation": 0}).records)["train"] == 38
    save_lines(tmp_path / "more.jsonl", objects(flute([40])))
    with pytest.raises(InputError, match=r"more.jsonl, row 1: 2 rows from here on have no split"):
        read(tmp_path)


def test_v_flute_keeps_its_ids_splits_and_pictures(tmp_path):
    header = ["id", "source_dataset", "phenomenon", "path", "claim", "label", "explanation", "prompt", "transformed"]
    for width, name in enumerate(("train", "valid", "test"), 1):
        picture = f"memecap/{name}/336.png"
        (tmp_path / picture).parent.mkdir(parents=True)
        Image.new("RGB", (width, 4)).save(tmp_path / picture)
        row = [f"memecap-{name}", "memecap", "humor", picture, f"A {name}.", "entailment", "So.", "REPLACE_CLAIM?", ""]
        save_text(tmp_path / f"vflute-v2-{name}.csv", [header, row])
    dataset = read(tmp_path)
    assert {record.id: (record.split, dataset.pictures[record.image]) for record in dataset.records} == {
        "memecap-train": ("train", tmp_path / "memecap/train/336.png"),
        "memecap-valid": ("validation", tmp_path / "memecap/valid/336.png"),
        "memecap-test": ("test", tmp_path / "memecap/test/336.png"),
    }
    assert len(dataset.pictures) == 3 and not dataset.warnings


def test_mistakes_in_all_files_are_listed_together(tmp_path):
    header = ["hypothesis", "premise", "label", "explanation"]
    save_text(tmp_path / "a.csv", [header, ["c", "", "neutral", "e"], ["??? ??", "p", "entailment", "e"]])
    embedded = {"claim": "c", "label": "entailment", "explanation": "e", "image": {"bytes": b"picture"}}
    save_parquet(tmp_path / "b.parquet", [embedded])
    with pytest.raises(InputError) as caught:
        read(tmp_path)
    causes = [
        "row 2: premise is empty",
        "row 2: unknown label 'neutral'",
        "row 3: '??? ??'",
        "embedded picture is broken",
    ]
    assert all(cause in problem for cause, problem in zip(causes, caught.value.problems, strict=True))


def test_the_released_flute(real_data):
    dataset = read(real_data / "flute")
    assert len({record.id for record in dataset.records}) == 7534 - 4
    assert "4 rows have no explanation" in dataset.warnings[0]
    assert all(in_one_split(dataset.records, field) for field in ("claim", "premise", "idiom"))
    tested = Counter(record.phenomenon for record in dataset.records if record.split == "test")
    assert tested == pytest.approx({"idiom": 177, "metaphor": 125, "sarcasm": 327, "simile": 125}, abs=5)
