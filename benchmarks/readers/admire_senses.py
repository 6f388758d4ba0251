"""Each AdMIRe compound's literal picture and its figurative one, to be told apart without the compound."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from idiomgrid import read_table

SENSES = ["literal", "figurative"]


def read(files: Mapping[str, Path]) -> Iterator[dict[str, Any]]:
    for file in files.values():
        for row in read_table(file, required=["compound", "sentence_type", "expected_order"]):
            folder = file.absolute().parent / row.cells["compound"].replace("'", "_")
            # The gold order starts with the sentence's own sense, and has the other sense fourth.
            own, _, _, other, _ = row.texts("expected_order")
            pictures = [own, other] if row.cells["sentence_type"] == "literal" else [other, own]
            for sense, picture in zip(SENSES, pictures, strict=True):
                yield {
                    "where": row.where,
                    "context": "This picture is",
                    "idiom": row.cells["compound"],
                    "image": str(folder / picture),
                    "options": SENSES,
                    "answer": sense,
                }
