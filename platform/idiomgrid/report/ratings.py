"""Human evaluation: a blinded, shuffled sheet, and what the filled sheets say.

A sheet shows only a code for each output. Which cell wrote it is kept in the store.
"""

import json
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel, TypeAdapter, ValidationError

from idiomgrid.api.metrics.base import Description, as_array
from idiomgrid.data.problems import Problems
from idiomgrid.data.tables import read_table
from idiomgrid.engine.scoring.agreement import krippendorff_alpha
from idiomgrid.engine.scoring.significance import by_group, interval, pooled
from idiomgrid.errors import InputError
from idiomgrid.report.board import Board
from idiomgrid.report.data_formats import csv_text
from idiomgrid.report.identity import grouped
from idiomgrid.report.naming import counted
from idiomgrid.report.results import OPTIONS
from idiomgrid.report.tables import Entry, Table, interval_text
from idiomgrid.spec.base import digest
from idiomgrid.store.artifacts import Store

CRITERIA = ("literal_accuracy", "contextual_fit", "usage_naturalness", "cultural_depth", "overall_coherence")
SCALE = {text: value for value in range(1, 6) for text in (f"{value}", f"{value}.0")}
_RATING = Description("rating", range=(1, 5))

Ratings = dict[str, dict[str, list[int]]]
"""Code to criterion to each rater's rating."""


class Output(BaseModel):
    cell: str
    label: str
    group: str
    row: str | None = None
    """Shared by the outputs of one row, even if it was scored again between two exports."""


def is_ratable(board: Board) -> bool:
    """Whether its rows write text of their own, and do not order pictures or pick an option."""
    result = board.rows[0].results[0]
    return OPTIONS not in result.column_names and isinstance(result.column("gold")[0], str)


def rating_sheet(store: Store, board: Board, items: int | None, seed: int) -> str:
    """CSV with every row's first seed on the same sample of items."""
    shuffler, total = random.Random(seed), board.rows[0].summary.items
    places = shuffler.sample(range(total), min(items or total, total))
    lines, outputs = [], {}
    for row in board.rows:
        result, label = row.results[0], f"{row.record.benchmark}: {row.record.model} {row.variant}"
        ids, *shown = (result.column(name) for name in ("id", "language", "text", "gold", "prediction"))
        groups, identity = result.group_names, result.row_key
        for place in places:
            code = f"r{digest([result.record.id, ids[place]])[:12]}"
            outputs[code] = Output(cell=result.record.id, label=label, group=groups[place], row=identity).model_dump()
            lines.append([code, *(column[place] for column in shown), *[""] * len(CRITERIA)])
    shuffler.shuffle(lines)
    store.files.write(f"ratings/{digest(outputs)}.json", json.dumps(outputs).encode())
    return csv_text([["code", "language", "text", "reference", "explanation", *CRITERIA], *lines])


def rating_table(store: Store, sheets: Sequence[Path]) -> Table:
    """Each sheet is one rater's. An output counts once, by the mean of its ratings."""
    outputs: dict[str, Output] = {}
    for name in store.files.names("ratings"):
        try:
            outputs |= TypeAdapter(dict[str, Output]).validate_json(store.files.read(f"ratings/{name}") or b"")
        except ValidationError:
            store.warn_of_damage(f"ratings/{name}", "Export the same sheet again, to another file, to restore it")
    ratings = _read(sheets, outputs)
    labelled = sorted(ratings, key=lambda code: outputs[code].label)
    rows = []
    for codes in grouped(labelled, lambda code: outputs[code].row or outputs[code].cell):
        row = [Entry(outputs[codes[0]].label), Entry(str(len(codes)))]
        for name in CRITERIA:
            row.append(_mean([(outputs[code].group, ratings[code].get(name, [])) for code in codes]))
        rows.append(row)
    rows.append(_agreement(ratings))
    note = (
        "Means of ratings from 1 to 5, with 95% intervals over items. Agreement is Krippendorff's alpha "
        "on an interval scale, over the outputs that several raters rated: 1 is perfect and 0 is chance."
    )
    header = ["Variant", "Outputs", *(name.replace("_", " ").capitalize() for name in CRITERIA)]
    return Table(f"Ratings by {counted(len(sheets), 'rater')}", header, rows, 2, [note])


def _agreement(ratings: Ratings) -> list[Entry]:
    """The table's last row: how many outputs several raters rated, and their agreement in each criterion."""
    rated_twice = sum(max(map(len, given.values())) > 1 for given in ratings.values())
    row = [Entry("Agreement (alpha)"), Entry(str(rated_twice))]
    for name in CRITERIA:
        alpha = krippendorff_alpha(given.get(name, []) for given in ratings.values())
        row.append(Entry("-" if alpha is None else f"{alpha:.2f}"))
    return row


def _read(sheets: Sequence[Path], outputs: Mapping[str, Output]) -> Ratings:
    if len({sheet.resolve() for sheet in sheets}) < len(sheets):
        raise InputError("a sheet is named twice, which would count as two raters who agree")
    problems = Problems()
    ratings: Ratings = {}
    for sheet in sheets:
        seen = set()
        for row in read_table(sheet, required=("code", *CRITERIA), problems=problems):
            code = row.cells["code"]
            if code not in outputs:
                problems.add(row.where, f"code {code!r} is on no sheet that was exported from this store")
            elif code in seen:
                problems.add(row.where, f"code {code!r} appears twice; give each rater a file of their own")
            seen.add(code)
            for name in filter(row.cells.get, CRITERIA):
                if row.cells[name] in SCALE:
                    ratings.setdefault(code, {}).setdefault(name, []).append(SCALE[row.cells[name]])
                else:
                    advice = "give a whole number from 1 to 5, or nothing"
                    problems.add(row.where, f"{name} is {row.cells[name]!r}; {advice}")
    problems.check()
    if not ratings:
        raise InputError("the sheets hold no ratings yet")
    return ratings


def _mean(rated: Sequence[tuple[str, list[int]]]) -> Entry:
    means = [(group, fmean(values)) for group, values in rated if values]
    if not means:
        return Entry("-")
    totals = by_group(as_array([[mean] for _, mean in means])[None], [group for group, _ in means])
    return Entry(f"{pooled(_RATING, totals):.2f}", interval_text(interval(_RATING, totals), 2))
