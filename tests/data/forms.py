"""Saves rows that have pictures in each of the forms that data sets come in. Pictures are given as bytes."""

import base64
import io
import json
import random

import datasets
import pandas as pd
import pyarrow as pa
from PIL import Image

from tests.data.saving import save_lines, save_parquet, save_text


def picture(seed, format="PNG", side=8):
    content = io.BytesIO()
    Image.frombytes("RGB", (side, side), random.Random(seed).randbytes(3 * side * side)).save(content, format)
    return content.getvalue()


def with_pictures(rows, change):
    """The rows with `change(content, number)` in place of each picture."""
    numbers = iter(range(10**6))

    def changed(cell):
        if isinstance(cell, list):
            return list(map(changed, cell))
        return change(cell, next(numbers)) if isinstance(cell, bytes) else cell

    return [{name: changed(cell) for name, cell in row.items()} for row in rows]


def as_files(rows, folder):
    def save(content, number):
        (folder / f"{number}.png").write_bytes(content)
        return f"{number}.png"

    folder.mkdir(parents=True, exist_ok=True)
    return with_pictures(rows, save)


def as_base64(rows, prefix=""):
    return with_pictures(rows, lambda content, _: prefix + base64.b64encode(content).decode())


def as_dataset(rows):
    """Pictures are `Image` features, and a `label` is a `ClassLabel` whose names are in an unlikely order."""
    dataset = datasets.Dataset.from_list(with_pictures(rows, lambda content, _: {"bytes": content, "path": "x.png"}))
    for name, cell in rows[0].items():
        if isinstance(cell, bytes):
            dataset = dataset.cast_column(name, datasets.Image())
        elif isinstance(cell, list) and isinstance(cell[0], bytes):
            dataset = dataset.cast_column(name, datasets.List(datasets.Image()))
        elif name == "label":
            dataset = dataset.cast_column(name, datasets.ClassLabel(names=sorted({row[name] for row in rows})[::-1]))
    return dataset


def table(rows):
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def by_split(rows):
    """Without a column `split`, all rows are in `train`, as on the Hub."""
    splits = {}
    for row in rows:
        splits.setdefault(row.get("split", "train"), []).append({key: row[key] for key in row if key != "split"})
    return splits


def dataset_dict(rows):
    return datasets.DatasetDict({split: as_dataset(its) for split, its in by_split(rows).items()})


def write_card(folder, **front_matter):
    folder.mkdir(parents=True, exist_ok=True)
    lines = "".join(f"{name}: {json.dumps(value)}\n" for name, value in front_matter.items())
    (folder / "README.md").write_text(f"---\n{lines}---\n# A data set\n")
    return folder


def shards(folder, rows, name="idioms"):
    folder.mkdir(exist_ok=True)
    dataset = as_dataset(rows)
    for number in range(2):
        dataset.shard(2, number, contiguous=True).to_parquet(folder / f"{name}-{number:05}-of-00002.parquet")
    return folder


def repository(folder, rows):
    """As `push_to_hub` lays it out."""
    for split, its in by_split(rows).items():
        shards(folder / "data", its, split)
    data_files = [{"split": split, "path": f"data/{split}-*"} for split in by_split(rows)]
    return write_card(folder, configs=[{"config_name": "default", "data_files": data_files}])


def image_folder(folder, rows):
    headings = {name: f"{name}_file_name" for name, cell in rows[0].items() if isinstance(cell, bytes)}
    headings |= {"image": "file_name", "images": "file_names"}
    for split, its in by_split(rows).items():
        place = folder / split if "split" in rows[0] else folder
        named = [{headings.get(name, name): cell for name, cell in row.items()} for row in as_files(its, place)]
        save_text(place / "metadata.csv", table(named))
    return folder


def _parquet(folder, rows):
    as_dataset(rows).to_parquet(folder / "t.parquet")
    return folder / "t.parquet"


def _arrow(folder, rows, open_writer):
    content = as_dataset(rows).data.table
    with open_writer(folder / "t.arrow", content.schema) as writer:
        writer.write_table(content, max_chunksize=2)
    return folder / "t.arrow"


def _saved(folder, dataset):
    dataset.save_to_disk(str(folder))
    return folder


def _pandas_json(folder, rows):
    pd.DataFrame(as_base64(rows, "data:image/png;base64,")).to_json(folder / "t.json", orient="records")
    return folder / "t.json"


FORMS = {
    "CSV of paths": lambda folder, rows: save_text(folder / "t.csv", table(as_files(rows, folder))),
    "Parquet": _parquet,
    "Parquet of bytes": lambda folder, rows: save_parquet(folder / "t.parquet", rows),
    "Arrow stream": lambda folder, rows: _arrow(folder, rows, pa.ipc.new_stream),
    "Arrow file": lambda folder, rows: _arrow(folder, rows, pa.ipc.new_file),
    "TSV of base64": lambda folder, rows: save_text(folder / "t.tsv", table(as_base64(rows)), "\t"),
    "JSON Lines of base64": lambda folder, rows: save_lines(folder / "t.jsonl", as_base64(rows)),
    "JSON of data URIs": _pandas_json,
    "shards": shards,
    "glob": lambda folder, rows: shards(folder, rows) / "idioms-*.parquet",
    "saved Dataset": lambda folder, rows: _saved(folder, as_dataset(rows)),
    "saved DatasetDict": lambda folder, rows: _saved(folder, dataset_dict(rows)),
    "repository": repository,
    "image folder": image_folder,
    "Dataset": lambda _, rows: as_dataset(rows),
    "DatasetDict": lambda _, rows: dataset_dict(rows),
    "DataFrame of bytes": lambda _, rows: pd.DataFrame(rows),
    "DataFrame of paths": lambda folder, rows: pd.DataFrame(
        with_pictures(rows, lambda content, number: _written(folder / f"{number}.png", content))
    ),
}
"""Each takes an empty folder and the rows, and gives a path or a table in memory."""


def _written(file, content):
    file.write_bytes(content)
    return str(file)


def in_every_form(folder, rows, hub):
    """Each form's name, and what to give as the data."""
    for name, save in FORMS.items():
        (folder / name).mkdir()
        yield name, save(folder / name, rows)
    for name in ("repository", "image folder"):
        hub.push(f"org/{name[0]}", folder / name)
        yield f"{name} on the Hub", f"hf://datasets/org/{name[0]}"
