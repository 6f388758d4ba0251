"""SemEval-2022 Task 2A: the dev set's labels are in a file of their own."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from idiomgrid import InputError, TableRow, read_table

COLUMNS = ["Language", "MWE", "Previous", "Target", "Next"]
# Label 1 is all that is not idiomatic, names included.
USES = {"0": "figuratively", "1": "literally"}


def _question(row: TableRow, id_: str, label: str, split: str) -> dict[str, Any]:
    return {
        "where": row.where,
        "id": id_,
        "language": row.cells["Language"],
        "split": split,
        "context": row.cells["Target"],
        "options": list(USES.values()),
        "answer": USES.get(label, f"label {label}"),
        "idiom": row.cells["MWE"],
        "Previous": row.cells["Previous"],
        "Next": row.cells["Next"],
    }


def read(files: Mapping[str, Path]) -> Iterator[dict[str, Any]]:
    gold = files["SubTaskA/Data/dev_gold.csv"]
    labels = {row.cells["ID"]: row.cells["Label"] for row in read_table(gold, required=["ID", "Label"])}
    for row in read_table(files["SubTaskA/Data/dev.csv"], required=["ID", *COLUMNS]):
        id_ = row.cells["ID"]
        if id_ not in labels:
            raise InputError(f"{row.where}: ID {id_} has no label in {gold}")
        yield _question(row, id_, labels[id_], "test")
    train = files.get("SubTaskA/Data/train_zero_shot.csv")
    if train:
        for row in read_table(train, required=["DataID", "Label", *COLUMNS]):
            yield _question(row, row.cells["DataID"], row.cells["Label"], "train")
