"""AdMIRe's rankings as choices: the right picture is the one that is ranked first."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from idiomgrid import read_table

PICTURES = [f"image{number}_name" for number in range(1, 6)]


def read(files: Mapping[str, Path]) -> Iterator[dict[str, Any]]:
    for file in files.values():
        for row in read_table(file, required=["compound", "sentence", "sentence_type", "expected_order", *PICTURES]):
            folder = file.absolute().parent / row.cells["compound"].replace("'", "_")
            yield {
                "where": row.where,
                "split": "test",
                "context": row.cells["sentence"],
                "idiom": row.cells["compound"],
                "options": [str(folder / row.cells[name]) for name in PICTURES],
                "answer": next((str(folder / name) for name in row.texts("expected_order")), ""),
                "subset": row.cells["sentence_type"],
            }
