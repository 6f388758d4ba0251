"""Stories that end in an idiom or a simile, each with two ways to go on."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from idiomgrid import read_table


def read(files: Mapping[str, Path]) -> Iterator[dict[str, Any]]:
    for name, file in files.items():
        kind = name.split("/")[1]
        sense = "meaning" if kind == "idiom" else "property"
        for row in read_table(file, required=["narrative", "option1", "option2", "correctanswer", kind, sense]):
            yield {
                "where": row.where,
                "split": "train" if file.stem == "train" else "test",
                "context": row.cells["narrative"].replace("<b>", "").replace("</b>", ""),
                "options": [row.cells["option1"], row.cells["option2"]],
                "answer": row.cells["correctanswer"],
                "idiom": row.cells[kind],
                # It gives the sense away, so only a prompt that asks for `{meaning}` shows it.
                "meaning": row.cells[sense],
                "subset": kind,
            }
