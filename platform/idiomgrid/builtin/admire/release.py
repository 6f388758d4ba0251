"""Reads a folder of AdMIRe files as they are released."""

import os
from collections.abc import Sequence
from pathlib import Path

from idiomgrid.builtin.admire.file_names import identify, name_words
from idiomgrid.builtin.admire.records import (
    GUESSES,
    Question,
    find_pictures,
    holds_guesses,
    parse_order,
    parse_questions,
    parse_sense,
    read_rows,
)
from idiomgrid.data.checks import odd_characters
from idiomgrid.data.languages import language_code
from idiomgrid.data.pictures import broken_pictures
from idiomgrid.data.problems import Problems
from idiomgrid.data.records import Dataset
from idiomgrid.data.selection import GroupedRow, select
from idiomgrid.data.sheets import FORMATS
from idiomgrid.data.tables import Row, read_table
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data


def read_release(path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Question]:
    """The rows of one file, or of the files below a folder. Blind files are left out unless there are no others."""
    if settings.held_out_language:
        raise InputError("data.held_out_language: AdMIRe has its own splits; choose with admire.train_languages")
    problems = Problems()
    warnings, language = problems.warnings, settings.language and language_code(settings.language, "data.language")
    tables: dict[Path, list[Row]] = {}
    for file in _tables(path):
        with problems.at():
            tables[file] = read_rows(file, problems, settings)
    blind = [file for file, rows in tables.items() if not any(row.cells["expected_order"] for row in rows)]
    if blind:
        warnings.append(f"without answers, so only for `idiomgrid rank`: {', '.join(map(str, blind))}")
    for file, rows in tables.items():
        warnings += odd_characters(rows)
        if file not in blind and not settings.answers_are_gold and holds_guesses(file, rows):
            warnings.append(f"{file}: {GUESSES}")
            blind.append(file)

    questions: list[Question] = []
    pictures: dict[str, Path] = {}
    first_of_origin: dict[object, Path] = {}
    for file in [file for file in tables if file not in blind] or blind:
        rows = tables[file]
        origin = identify(file, rows, language)
        if (first := first_of_origin.setdefault(origin, file)) != file:
            problems.add(file, f"holds the {origin.language} {origin.part} rows, and so does {first}; keep one")
        parsed = parse_questions(file, rows, problems, language)
        if file not in blind:
            parsed = [_labelled(row, question, problems) for row, question in zip(rows, parsed, strict=True)]
        questions += _with_pictures(file, rows, parsed, pictures, problems, decode_pictures)
    problems.check()

    questions.sort(key=lambda row: (row.language, row.part))
    records = select([GroupedRow(row, row.group) for row in questions], settings, warnings)
    used = {candidate.picture for row in records for candidate in row.candidates}
    files = {name: file for name, file in pictures.items() if name in used}
    return Dataset(records, files, warnings, order_matters=True)


def _tables(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(Path(folder, name) for folder, _, names in os.walk(path, followlinks=True) for name in names)
    tables = [file for file in files if file.suffix.lower() in FORMATS and file.name[0] not in ".~"]
    if found := [file for file in tables if _holds_questions(file)]:
        return found
    raise InputError(f"{path}: holds no AdMIRe files, such as subtask_a_train.tsv or submission_Turkish.tsv")


def _holds_questions(file: Path) -> bool:
    """AdMIRe 2's input files are named like anyone's submissions, which have no captions."""
    words = name_words(file)
    if words[:1] == ["submission"]:
        rows = read_table(file, required=["compound"], optional=["image1_caption"])
        return "image1_caption" in rows[0].positions and identify(file, rows).part == "admire2"
    return words[:2] == ["subtask", "a"] and bool({"train", "dev", "test", "xe", "xp"} & set(words))


def _labelled(row: Row, question: Question, problems: Problems) -> Question:
    sense, order = None, None
    with problems.at(row.where):
        sense = parse_sense(row.cells["sentence_type"])
    with problems.at(row.where):
        order = parse_order(row.cells["expected_order"], [candidate.name for candidate in question.candidates])
    return question.model_copy(update={"sense": sense, "order": order})


def _with_pictures(
    file: Path,
    rows: Sequence[Row],
    questions: list[Question],
    pictures: dict[str, Path],
    problems: Problems,
    decode: bool,
) -> list[Question]:
    """A file comes with all its pictures or, for rankers that read captions, with none."""
    found: dict[str, Path] = {}
    mistakes: list[str] = []
    pictured = []
    for row, question in zip(rows, questions, strict=True):
        try:
            pictured.append((row, find_pictures(file, row, question, found)))
        except InputError as error:
            mistakes += error.problems
    if not found:
        return questions
    broken = broken_pictures(found.values()) if decode else {}
    for row, question in pictured:
        paths = [found[str(candidate.picture)] for candidate in question.candidates]
        mistakes += [f"{row.where}: {broken[path]}" for path in paths if path in broken]
    with problems.at():
        if mistakes:
            raise InputError(*mistakes)
    pictures |= found
    return [question for _, question in pictured]
