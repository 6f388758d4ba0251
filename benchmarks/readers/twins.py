"""Fig-QA and MABL: a metaphor with two readings, mostly followed by its twin, which has the other answer."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from idiomgrid import InputError, read_table


def _rows(file: Path, stop: str, **shared: str) -> Iterator[dict[str, Any]]:
    """Two rows in succession that have the same endings are a pair. One of MABL's files has a single row between."""
    rows = read_table(file, required=["startphrase", "ending1", "ending2", "labels"])
    endings = [{row.cells["ending1"], row.cells["ending2"]} for row in rows]
    pairs: dict[int, str] = {}
    for at in range(1, len(rows)):
        if at - 1 not in pairs and endings[at] == endings[at - 1]:
            pairs[at - 1] = pairs[at] = f"{file.stem} {at}"
    for at, row in enumerate(rows):
        label = row.cells["labels"]
        if label not in ("0", "1"):
            raise InputError(f"{row.where}: labels is {label!r}, where 0 or 1 is expected")
        context, *options = (
            row.cells[name] and row.cells[name] + stop for name in ("startphrase", "ending1", "ending2")
        )
        answer = f"option{int(label) + 1}"
        yield {
            "where": row.where,
            "context": context,
            "options": options,
            "answer": answer,
            "pair": pairs.get(at),
            **shared,
        }


def read(files: Mapping[str, Path]) -> Iterator[dict[str, Any]]:
    if "data/filtered/dev.csv" not in files:
        for file in files.values():
            yield from _rows(file, "", language=file.stem, split="test")
        return
    # Fig-QA's authors put a full stop after the phrase and after the ending, even where there is one already.
    tested = list(_rows(files["data/filtered/dev.csv"], ".", split="test"))
    yield from tested
    train = files.get("data/filtered/train.csv")
    if train:
        contexts = {row["context"] for row in tested}
        yield from (row for row in _rows(train, ".", split="train") if row["context"] not in contexts)
