"""BLUCK's questions, each with its right option in the column `hint`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from idiomgrid import read_table

LETTERS = ["a", "b", "c", "d"]


def read(files: Mapping[str, Path]) -> Iterator[dict[str, Any]]:
    for file in files.values():
        for row in read_table(file, required=["question", "answer", *LETTERS]):
            yield {
                "where": row.where,
                "language": "bn",
                "split": "test",
                "context": row.cells["question"],
                "options": [row.cells[letter] for letter in LETTERS],
                "answer": row.cells["answer"],
                "hint": row.cells.get(row.cells["answer"]),
            }
