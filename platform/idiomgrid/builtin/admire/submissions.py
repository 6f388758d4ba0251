"""Writes submissions, and matches anyone's with the gold rows."""

import csv
import io
import zipfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from idiomgrid import Data, InputError, Problems, TableRow, Tables, read_table
from idiomgrid.builtin.admire.records import RankingItem, parse_order
from idiomgrid.builtin.admire.tables import GUESSES, LABELS, AdmireTable, submission_name
from idiomgrid.text import match_key

MAX_UNPACKED_BYTES = 512 * 2**20
_REQUIRED = ("compound", "expected_order")


def submission_text(rows: Sequence[TableRow], orders: Sequence[Sequence[str]]) -> str:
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


def read_gold(file: Path, settings: Data, warnings: list[str]) -> list[RankingItem]:
    """A gold file need not have the candidates. Each item's id is its place in the file."""
    problems = Problems(warnings)
    table = AdmireTable(file, Tables(settings, problems), _REQUIRED)
    problems.check()
    if table.holds_guesses:
        raise InputError(f"{file}: {GUESSES}")
    gold = []
    for row in table.rows:
        texts = {name: row.cells[name] for name in ("compound", "sentence")}
        gold.append(
            RankingItem(id=row.where, language=table.language, part=table.part, **texts).labelled(row, problems)
        )
    problems.check()
    return gold


def read_submission(path: Path, gold: Sequence[RankingItem]) -> list[tuple[str, ...]]:
    """The order given for each gold row, matched by compound and, where that repeats, by sentence and position."""
    rows = _submitted_rows(path, list(dict.fromkeys(submission_name(truth.language, truth.part) for truth in gold)))
    compounds = Counter(match_key(truth.compound) for truth in gold)
    with_sentences = all(truth.sentence for truth in gold) and all(row.cells["sentence"] for row in rows)

    def identity(compound: str, sentence: str) -> tuple[str, str]:
        repeats = compounds[match_key(compound)] > 1
        return match_key(compound), match_key(sentence) if with_sentences and repeats else ""

    waiting = defaultdict(list)
    for row in rows:
        waiting[identity(row.cells["compound"], row.cells["sentence"])].append(row)
    problems, orders = Problems(), []
    for truth in gold:
        queue = waiting[identity(truth.compound, truth.sentence)]
        if queue:
            row = queue.pop(0)
            with problems.at(f"{row.where} ({truth.compound})"):
                orders.append(parse_order(row.cells["expected_order"], truth.order or ()))
        else:
            problems.add(path, f"has no row for {truth.compound!r} ({truth.id})")
    for extra in (row for queue in waiting.values() for row in queue):
        problems.add(extra.where, f"{extra.cells['compound']!r} is repeated, or is not among the gold rows")
    problems.check()
    return orders


def _submitted_rows(path: Path, members: Sequence[str]) -> list[TableRow]:
    if path.suffix.lower() != ".zip":
        return read_table(path, required=_REQUIRED, optional=["sentence"])
    try:
        with zipfile.ZipFile(path) as archive, TemporaryDirectory() as folder:
            names, rows = archive.namelist(), []
            for name in names if len(names) == 1 else members:
                if name not in names:
                    raise InputError(f"{path}: has no {name}, only {', '.join(names)}; unpack the one to score")
                if archive.getinfo(name).file_size > MAX_UNPACKED_BYTES:
                    raise InputError(f"{path}: {name} is larger than the limit of {MAX_UNPACKED_BYTES // 2**20} MB")
                rows += read_table(Path(archive.extract(name, folder)), required=_REQUIRED, optional=["sentence"])
            return rows
    except zipfile.BadZipFile as error:
        raise InputError(f"{path}: is not a readable zip file") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror.lower() if error.strerror else error}") from error
