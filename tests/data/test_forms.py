"""Data sets as the field stores them: in any form, the same items are the same data."""

import base64
import io
import json
import shutil
from pathlib import Path

import datasets
import openpyxl
import pandas as pd
import pytest
from PIL import Image

import idiomgrid
from idiomgrid.cli import main
from idiomgrid.data import text
from idiomgrid.data.in_memory import kept_in_cache
from idiomgrid.errors import InputError
from idiomgrid.pipeline.importing import Source
from idiomgrid.spec.data import Data
from idiomgrid.store.artifacts import Store
from tests import admire_files
from tests.data import forms
from tests.data.forms import FORMS, picture
from tests.data.saving import save_lines, save_parquet, save_text

WORDS = admire_files.WORDS
QUESTIONS = [
    {
        "context": "Which is it?",
        "images": [picture(at // 2), picture(100 + at, "JPEG")],
        "options": ["None", "NA", word],
        "label": ["None", "NA"][at % 2],
        "pair": f"p{at // 2}",
    }
    for at, word in enumerate(WORDS)
]
CLAIMS = [
    {"claim": word, "image": picture(at), "label": ["entailment", "contradiction"][at % 2], "explanation": "It is so."}
    for at, word in enumerate(WORDS)
]
IDIOMS = [
    {"idiom": word, "language": "en", "meaning": f"like {word}", "image": picture(at)} for at, word in enumerate(WORDS)
]
ROWS = {"choice": QUESTIONS, "entail": CLAIMS, "explain": IDIOMS}


def with_splits(rows):
    return [row | {"split": ["train", "validation", "test"][at // 4]} for at, row in enumerate(rows)]


def source(task, data, store=None, **settings):
    path = data if isinstance(data, Path | str) else kept_in_cache(data)
    return Source(task, Data(path=path, **settings), store)


def read(task, data, **settings):
    return source(task, data, **settings).read(decode_pictures=True)


def content(dataset):
    """Each record by id, with its pictures' bytes in place of their names."""
    return {
        record.id: (
            record.model_dump(exclude={"image"}),
            [dataset.pictures[one].read_bytes() for one in record.picture_names],
        )
        for record in dataset.records
    }


@pytest.mark.slow
@pytest.mark.parametrize("has_splits", [True, False])
@pytest.mark.parametrize("task", ROWS)
def test_every_form_gives_the_same_records_splits_and_pictures(tmp_path, hub, task, has_splits):
    rows = with_splits(ROWS[task]) if has_splits else ROWS[task]
    found = {name: content(read(task, data)) for name, data in forms.in_every_form(tmp_path, rows, hub)}
    expected = found["CSV of paths"]
    assert [name for name in found if found[name] != expected] == []
    assert [pictures for _, pictures in expected.values()] == [row.get("images") or [row["image"]] for row in rows]
    assert {fields["split"] for fields, _ in expected.values()} == {"train", "validation", "test"}


def test_admire_is_the_same_data_in_every_form(tmp_path, hub):
    rows = [admire_files.row(number) for number in range(2)]
    file = admire_files.write(tmp_path / "released/subtask_a_test.tsv", rows, pictures=True)
    for row in rows:
        row |= {f"image{n}": (file.parent / row["compound"] / row[f"image{n}_name"]).read_bytes() for n in range(1, 6)}
    rows = [row | {"split": "test"} for row in rows]
    keys = {name: source("admire", data).step.key for name, data in forms.in_every_form(tmp_path, rows, hub)}
    assert keys == dict.fromkeys(keys, source("admire", file).step.key)


@pytest.mark.slow
def test_every_form_gives_equal_scores(tmp_path, hub):
    from tests import tiny

    benchmark = {"task": "choice", "models": [str(tiny.smolvlm(tmp_path / "model"))], "variants": ["zero_shot"]}
    (tmp_path / "b.yaml").write_text(json.dumps(benchmark | {"scoring": {"metrics": ["accuracy"]}}))
    rows = [{"context": "It is", "image": picture(at), "options": WORDS[at:][:2], "label": "A"} for at in range(8)]
    scores = {}
    for name, data in forms.in_every_form(tmp_path, [row | {"split": "test"} for row in rows], hub):
        scores[name] = idiomgrid.run(tmp_path / "b.yaml", data=data, out=tmp_path / "store")
        assert scores[name].equals(scores["CSV of paths"]), name
    assert len(list((tmp_path / "store/cells").iterdir())) == 1, "all forms are one cell, which ran once"


def test_score_takes_gold_and_predictions_from_memory_and_the_hub(tmp_path, hub):
    rows = [row | {"split": "test"} for row in CLAIMS[:4]]
    predictions = [{"claim": row["claim"], "prediction": "Entailment. So."} for row in rows[:3]]
    predictions.append({"claim": rows[3]["claim"], "prediction": "Contradiction. So."})
    hub.push("org/claims", forms.repository(tmp_path, rows))
    for gold in (forms.as_dataset(rows), forms.dataset_dict(rows), pd.DataFrame(rows), "hf://datasets/org/claims"):
        scores = idiomgrid.score("entail", gold, datasets.Dataset.from_list(predictions), ["accuracy"])
        assert scores["accuracy"] == 3 / 4


def test_a_picture_in_memory_is_taken_as_it_is_now(tmp_path):
    (tmp_path / "a.jpg").write_bytes(picture(0, "JPEG"))
    opened, painted = Image.open(tmp_path / "a.jpg"), Image.open(tmp_path / "a.jpg")
    painted.paste((255, 0, 0), (0, 0, 8, 8))
    dataset = read("entail", pd.DataFrame([CLAIMS[0] | {"image": opened}, CLAIMS[1] | {"image": painted}]))
    first, second = (dataset.pictures[claim.image] for claim in dataset.records)
    assert first.read_bytes() == picture(0, "JPEG") and Image.open(second).getpixel((3, 3)) == (255, 0, 0)


@pytest.mark.parametrize(("task", "rows"), [("choice", QUESTIONS), ("entail", CLAIMS)])
def test_a_store_keeps_data_whose_pictures_were_known_by_their_paths(tmp_path, task, rows):
    table, store = FORMS["CSV of paths"](tmp_path, rows), Store(tmp_path / "store")
    store.initialise()
    released = source(task, table, store, split_version=2)
    assert "0.png" in released.dataset.pictures and source(task, table, store).step.key != released.step.key
    released.import_into(store)
    assert source(task, table, store).step.key == released.step.key


def test_predictions_for_the_ids_that_paths_gave_are_still_scored(tmp_path):
    table = FORMS["CSV of paths"](tmp_path, CLAIMS)
    tested = [claim for claim in read("entail", table, split_version=2).records if claim.split == "test"]
    predictions = pd.DataFrame([{"id": claim.id, "prediction": claim.description} for claim in tested])
    scores = idiomgrid.score("entail", table, predictions, ["accuracy"])
    assert scores["accuracy"] == 1 and "split_version=2" in scores.notes[-1]


def test_labels_are_read_by_their_names_in_a_file_and_in_a_card(tmp_path):
    rows = [{"context": word, "option1": "yes", "option2": "no", "label": at} for at, word in enumerate("ab")]
    labelled = datasets.Dataset.from_list(rows).cast_column("label", datasets.ClassLabel(names=["no", "yes"]))
    labelled.to_parquet(tmp_path / "t.parquet")
    info = {"features": [{"name": "label", "dtype": {"class_label": {"names": {"0": "no", "1": "yes"}}}}]}
    save_text(forms.write_card(tmp_path / "csv", dataset_info=info) / "test.csv", forms.table(rows))
    save_lines(forms.write_card(tmp_path / "json", dataset_info=info) / "test.jsonl", rows)
    for name in ("t.parquet", "csv", "json"):
        assert [question.description for question in read("choice", tmp_path / name).records] == ["no", "yes"]
    save_lines(tmp_path / "json/test.jsonl", [rows[0], rows[1] | {"label": 2}, rows[1] | {"label": -1}])
    with pytest.raises(InputError, match=r"(?s)row 2: answer holds the label 2, but.*row 3: answer is empty"):
        read("choice", tmp_path / "json")


def test_vlmevalkits_rows_may_share_a_picture_and_blocks_cut_none(tmp_path, monkeypatch):
    large = picture(0, side=200)
    rows = [["index", "question", "A", "B", "C", "answer", "image", "image_path"]]
    rows += [[7, "Red?", "None", "nan", "", "B", base64.b64encode(large).decode(), "7.jpg"]]
    rows += [[8, "Blue?", "NA", "null", "x", "A", 7, "7.jpg"]]
    monkeypatch.setattr(text, "_BLOCK_BYTES", 1000)
    dataset = read(
        "choice", save_text(tmp_path / "t.tsv", rows, "\t"), columns={"context": "question", "options": [*"ABC"]}
    )
    assert [question.description for question in dataset.records] == ["nan", "NA"]
    assert [dataset.pictures[question.image].read_bytes() for question in dataset.records] == [large] * 2


@pytest.mark.parametrize("form", ["Parquet", "Arrow stream", "TSV of base64", "JSON of data URIs"])
def test_pictures_do_not_count_towards_the_limit_on_a_table(tmp_path, monkeypatch, form):
    path = FORMS[form](tmp_path, [row | {"image": picture(row["claim"], side=32)} for row in CLAIMS])
    monkeypatch.setattr(text, "MAX_FILE_BYTES", path.stat().st_size // 4)
    assert len(read("entail", path).pictures) == 12
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 500)
    with pytest.raises(InputError, match="larger than the limit"):
        read("entail", path)


@pytest.mark.parametrize("form", ["CSV of paths", "Parquet", "TSV of base64", "DataFrame of bytes"])
@pytest.mark.parametrize("task", [*ROWS, "admire"])
def test_pictures_that_no_column_uses_are_refused_unless_ignored(tmp_path, task, form):
    rows = [row | {"sketch": picture(999)} for row in ROWS.get(task, [admire_files.row(0)])]
    data = FORMS[form](tmp_path, rows)
    with pytest.raises(InputError, match=r"row \d: the column 'sketch' holds pictures that no model would be shown"):
        source(task, data).read(decode_pictures=False)
    assert ("sketch", "left out by data.ignore") in read(task, data, ignore=["sketch"]).columns
    with pytest.raises(InputError, match="did you mean 'sketch'"):
        read(task, data, ignore=["sketch", "sketc"])


def test_a_picture_in_a_text_or_in_nested_data_is_refused_too(tmp_path):
    for change in ({"claim": picture(50)}, {"notes": [{"figure": picture(50)}]}):
        with pytest.raises(InputError, match=f"row 1: the column '{next(iter(change))}' holds pictures"):
            read("entail", save_parquet(tmp_path / "t.parquet", [CLAIMS[0] | change]))


def test_the_command_lists_each_column_and_what_became_of_it(tmp_path, capsys):
    rows = [row | {"copy": row["image"], "source": "web", "sketch": picture(99)} for row in CLAIMS]
    assert main(["data", "entail", str(FORMS["Parquet"](tmp_path, rows)), "--set", "data.ignore=[sketch]"]) == 0
    assert capsys.readouterr().out.partition("columns:\n")[2].splitlines() == [
        "  claim        read as claim",
        "  image        read as image, from the embedded pictures",
        "  label        read as label, by the names of its labels",
        "  explanation  read as explanation",
        "  copy         left out, as its pictures are read from another column",
        "  source       kept for prompts and `report --by`",
        "  sketch       left out by data.ignore",
    ]


def test_a_broken_picture_is_named_by_shard_and_row(tmp_path):
    rows = [row | {"image": row["image"][:60]} if at == 8 else row for at, row in enumerate(CLAIMS)]
    with pytest.raises(InputError, match=r"^\S*00001-of-00002.parquet, row 3: an embedded picture is broken[^\n]*$"):
        read("entail", forms.shards(tmp_path, rows))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-9]), "test-00001-of-00002.parquet: is not a readable"),
        (Path.unlink, "test: has 1 of its 2 shards, and lacks number 1"),
        (lambda file: file.write_text("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
    ],
)
def test_a_broken_shard_is_named(tmp_path, damage, message):
    damage(forms.repository(tmp_path, with_splits(CLAIMS)) / "data/test-00001-of-00002.parquet")
    with pytest.raises(InputError, match=message):
        read("entail", tmp_path)


def test_an_arrow_stream_that_lacks_its_end_is_refused(tmp_path):
    file = FORMS["Arrow stream"](tmp_path, CLAIMS)
    file.write_bytes(file.read_bytes()[:-8])
    with pytest.raises(InputError, match=r"from row 13: .* cut off"):
        read("entail", file)


def test_a_set_without_a_card_is_neither_read_twice_nor_mixed(tmp_path):
    rows = forms.as_base64(CLAIMS)
    for name in ("v1", "v2"):
        (tmp_path / name).mkdir()
    save_lines(tmp_path / "v1/test.jsonl", rows)
    save_parquet(tmp_path / "v1/test.parquet", rows)
    save_lines(tmp_path / "v2/notes.jsonl", rows)
    dataset = read("entail", tmp_path)
    assert len(dataset.records) == len(rows)
    assert dataset.warnings[0].endswith("v1/test.jsonl") and dataset.warnings[1].endswith("v2/notes.jsonl")
    save_parquet(tmp_path / "v2/test.parquet", rows)
    with pytest.raises(InputError, match="in several folders, v1; v2"):
        read("entail", tmp_path)
    assert len(read("entail", tmp_path / "*/test.parquet").records) == 2 * len(rows)


def test_pictures_pasted_into_a_workbook_are_not_dropped_in_silence(tmp_path):
    book = openpyxl.Workbook()
    for row in (["idiom", "meaning"], ["see red", "to be angry"]):
        book.active.append(row)
    book.active.add_image(openpyxl.drawing.image.Image(io.BytesIO(picture(0))), "C2")
    book.save(tmp_path / "t.xlsx")
    assert "pictures pasted into it are not read" in read("explain", tmp_path / "t.xlsx", language="en").warnings[0]


def test_a_card_cannot_name_files_outside_its_set(tmp_path):
    save_lines(tmp_path / "other.jsonl", forms.as_base64(CLAIMS))
    folder = forms.write_card(tmp_path / "set", configs=[{"config_name": "a", "data_files": "../other.jsonl"}])
    with pytest.raises(InputError, match="which lie outside it"):
        read("entail", folder)


def test_a_split_column_that_contradicts_the_sets_own_splits_is_not_guessed_at():
    parts = datasets.DatasetDict({name: forms.as_dataset(with_splits(CLAIMS)[:2]) for name in ("train", "test")})
    with pytest.raises(InputError, match=r"row 1: split is train, but .* test split.*data.columns.split=null"):
        read("entail", parts)
    assert [claim.split for claim in read("entail", parts, columns={"split": None}).records][2:] == ["test"] * 2


def test_a_corpus_may_have_pictures_alone_but_a_heading_is_not_overlooked(tmp_path):
    rows = forms.as_files(
        [{"image": picture(at), "meaning": word} for at, word in enumerate(WORDS)], tmp_path / "image"
    )
    dataset = read("explain", save_lines(tmp_path / "t.jsonl", rows), language="en")
    assert len(dataset.pictures) == len({record.id for record in dataset.records}) == 12
    assert {record.split for record in dataset.records} == {"train", "validation", "test"}
    path = save_lines(tmp_path / "t.jsonl", [row | {"words": "see red"} for row in rows])
    with pytest.raises(InputError, match=r"no column 'idiom'.*data.columns.idiom to null"):
        read("explain", path, language="en")
    assert read("explain", path, language="en", columns={"idiom": None}).records[0].columns == {"words": "see red"}
    shutil.copytree(tmp_path / "image", tmp_path / "images")
    with pytest.raises(InputError, match=r"row 1: picture '0.png' could be"):
        read("explain", path, language="en", columns={"idiom": None})


def test_a_reader_gets_files_that_are_no_tables_and_may_yield_pictures(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/idioms.nl").write_text("een eitje")
    (tmp_path / "data/egg.bin").write_bytes(picture(0))
    (tmp_path / "reader.py").write_text(
        "def read(files):\n"
        "    yield dict(idiom=files['idioms.nl'].read_text(), meaning='easy', image=files['egg.bin'].read_bytes())\n"
    )
    dataset = read("explain", tmp_path / "data", reader=tmp_path / "reader.py", language="nl")
    [record] = dataset.records
    assert record.idiom == "een eitje" and dataset.pictures[record.image].read_bytes() == picture(0)
