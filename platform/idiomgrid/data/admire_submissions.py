"""Writes submissions, and matches anyone's with the gold rows."""

import csv
import io
import zipfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from idiomgrid.data.admire import LABELS, Sense, parse_order, parse_sense
from idiomgrid.data.admire_names import identify
from idiomgrid.data.problems import Problems
from idiomgrid.data.tables import Row, read_table
from idiomgrid.data.text import MAX_FILE_BYTES, check_file, match_key
from idiomgrid.errors import InputError

_REQUIRED = ("compound", "expected_order")


@dataclass(frozen=True)
class Answer:
    predicted: Sequence[str]
    gold: Sequence[str]
    sense: Sense | None


def submission_text(rows: Sequence[Row], orders: Sequence[Sequence[str]]) -> str:
    """The input's columns and rows, with our orders, and with `sentence_type` empty."""
    positions, header = rows[0].positions, list(rows[0].header)
    answer = positions.get("expected_order", len(header))
    header[answer : answer + 1] = ["expected_order"]
    header[positions["compound"]] = "compound"
    labels = {positions[name] for name in LABELS if name in positions}
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(header)
    for row, order in zip(rows, orders, strict=True):
        cells = ["" if position in labels else cell for position, cell in enumerate(row.raw)]
        cells[answer : answer + 1] = [str(list(order))]
        writer.writerow(cells)
    return text.getvalue()


def write_submission(target: Path, texts: Mapping[str, str]) -> None:
    """A flat zip of the named texts, or the only one as a TSV."""
    if target.suffix.lower() == ".zip":
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in texts.items():
                archive.writestr(name, text)
    else:
        (text,) = texts.values()
        target.write_text(text, encoding="utf-8", newline="")


def read_answers(gold: Path, submission: Path) -> list[Answer]:
    """One answer for each gold row. Rows are matched by compound and, where that repeats, by sentence and position."""
    gold_rows = read_table(gold, required=_REQUIRED, optional=["sentence", "sentence_type", "image1_caption_pt"])
    rows = _read_submission(submission, identify(gold, gold_rows).submission)
    compounds = Counter(match_key(row.cells["compound"]) for row in gold_rows)
    with_sentences = all(row.cells["sentence"] for row in [*gold_rows, *rows])

    def identity(row: Row) -> tuple[str, str]:
        compound = match_key(row.cells["compound"])
        return compound, match_key(row.cells["sentence"]) if with_sentences and compounds[compound] > 1 else ""

    waiting = defaultdict(list)
    for row in rows:
        waiting[identity(row)].append(row)
    problems, answers = Problems(), []
    for truth in gold_rows:
        compound = truth.cells["compound"]
        row = waiting[identity(truth)].pop(0) if waiting[identity(truth)] else None
        with problems.at(f"{truth.where} ({compound})"):
            order, sense = parse_order(truth.cells["expected_order"]), parse_sense(truth.cells["sentence_type"])
            if row is None:
                raise InputError(f"{submission} has no row for it")
            with problems.at(f"{row.where} ({compound})"):
                answers.append(Answer(parse_order(row.cells["expected_order"], order), order, sense))
    for extra in (row for rows_left in waiting.values() for row in rows_left):
        problems.add(extra.where, f"{extra.cells['compound']!r} is repeated, or is not in {gold}")
    problems.check()
    return answers


def _read_submission(path: Path, member: str) -> list[Row]:
    if path.suffix.lower() != ".zip":
        return read_table(path, required=_REQUIRED, optional=["sentence"])
    check_file(path)
    try:
        with zipfile.ZipFile(path) as archive, TemporaryDirectory() as folder:
            names = archive.namelist()
            name = names[0] if len(names) == 1 else member
            if name not in names:
                raise InputError(f"{path}: has no {member}, only {', '.join(names)}; unpack the one to score")
            if archive.getinfo(name).file_size > MAX_FILE_BYTES:
                raise InputError(f"{path}: {name} is larger than the limit of {MAX_FILE_BYTES // 2**20} MB")
            return read_table(Path(archive.extract(name, folder)), required=_REQUIRED, optional=["sentence"])
    except zipfile.BadZipFile as error:
        raise InputError(f"{path}: is not a readable zip file") from error
