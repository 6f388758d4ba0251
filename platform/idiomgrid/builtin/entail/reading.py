"""Reads FLUTE and V-FLUTE, as released."""

import re
from pathlib import Path
from typing import Any, get_args

from idiomgrid import Data, Dataset, InputError, Layout, Problems, TableReader, TableRow
from idiomgrid.builtin.entail.records import Claim, Label
from idiomgrid.text import keyword

_FLUTE_PHENOMENA = {"idiom", "metaphor", "sarcasm", "simile"}


def _fields(row: TableRow) -> dict[str, Any]:
    problems, label = Problems(), keyword(row.cells["label"])
    if {"premise", "image"} & row.positions.keys() and not (row.cells["premise"] or row.cells["image"]):
        problems.add(None, "premise is empty")
    if label not in get_args(Label):
        problems.add(None, f"unknown label {row.cells['label']!r}; choose from {', '.join(get_args(Label))}")
    problems.check()
    explanations = list(dict.fromkeys(row.texts("explanation") + row.texts("other_explanations")))
    named = set(re.findall("[a-z]+", row.file.stem.lower())) & _FLUTE_PHENOMENA
    implied = "idiom" if row.cells["idiom"] else min(named) if len(named) == 1 else None
    return {name: row.text(name) or None for name in ("claim", "premise", "idiom")} | {
        "label": label,
        "explanation": explanations[0] if explanations else "",
        "other_explanations": explanations[1:] or None,
        "phenomenon": row.text("phenomenon").lower() or implied,
    }


LAYOUT = Layout(
    Claim,
    aliases={"claim": ("hypothesis",), "image": ("path",), "phenomenon": ("type",), "explanation": ("explanations",)},
    parse=_fields,
    language="en",
    may_be_empty=["explanation"],
    answers=["label", "explanation"],
    pictures_identify=True,
)


def read_claims(path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Claim]:
    """Checked and split claims, from one table or from all the tables in a folder."""
    table = TableReader(path, settings, LAYOUT, decode_pictures=decode_pictures)
    for file in dict.fromkeys(row.file for row in table.rows if not {"premise", "image"} & row.positions.keys()):
        advice = "--set data.columns.premise=HEADING gives another heading"
        table.problems.add(file, f"needs a column 'premise', or a column 'image' or 'path' with pictures; {advice}")
    table.take_splits_from_names()
    table.problems.check()
    # The released FLUTE has a few of these.
    unexplained = [row.where for row, claim in table.parsed if not claim.explanation]
    if unexplained:
        if len(unexplained) == len(table.parsed):
            raise InputError(f"{path}: no row has an explanation")
        table.warnings.append(
            f"{len(unexplained)} rows have no explanation and are left out (the first is {unexplained[0]})"
        )
    return table.dataset([claim for claim in table.records if claim.explanation])
