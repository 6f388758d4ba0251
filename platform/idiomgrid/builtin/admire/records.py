"""AdMIRe's rows: a compound in a sentence, and five pictures to put in order."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, field_validator

from idiomgrid.builtin.admire.file_names import identify, name_words
from idiomgrid.builtin.admire.settings import Part
from idiomgrid.data.checks import check_filled
from idiomgrid.data.pictures import locate_picture
from idiomgrid.data.problems import Problems
from idiomgrid.data.records import Record, SplitName
from idiomgrid.data.tables import Row, read_table
from idiomgrid.data.text import check_intact, match_key
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data

Sense = Literal["literal", "idiomatic"]
SENSES: tuple[Sense, ...] = ("literal", "idiomatic")
CANDIDATES = 5
NAMES = tuple(f"image{number}_name" for number in range(1, CANDIDATES + 1))
CAPTIONS = tuple(f"image{number}_caption" for number in range(1, CANDIDATES + 1))
INPUTS = ("compound", "sentence", *NAMES, *CAPTIONS)
LABELS = ("sentence_type", "expected_order")
GUESSES = (
    "looks like a system's submission, so its orders are not gold; if they are, add --set data.answers_are_gold=true"
)
_SPLITS: dict[Part, SplitName] = {"train": "train", "dev": "validation"}


class Candidate(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    caption: str
    picture: str | None = None


class Question(Record):
    part: Part
    compound: str
    sentence: str
    candidates: tuple[Candidate, ...]
    sense: Sense | None = None
    order: tuple[str, ...] | None = None
    """The candidates' names, best first. None in a blind file."""

    @field_validator("candidates")
    @classmethod
    def _canonical(cls, candidates: tuple[Candidate, ...]) -> tuple[Candidate, ...]:
        """No ranker can learn from the file's order of candidates, and no tie depends on it."""
        return tuple(sorted(candidates, key=lambda candidate: (candidate.caption, candidate.name)))

    @property
    def phrase(self) -> str:
        """The compound, less the number that AdMIRe 2 gives to a repeated one."""
        return re.sub(r" \d$", "", self.compound)

    @property
    def group(self) -> str:
        return match_key(self.phrase)

    @property
    def links(self) -> tuple[str, ...]:
        return (self.group,)

    @property
    def gold(self) -> list[int]:
        """The candidates' indices, best first."""
        names = [candidate.name for candidate in self.candidates]
        return [names.index(name) for name in self.order or ()]


def read_rows(file: Path, problems: Problems, settings: Data | None = None, *, labels: bool = True) -> list[Row]:
    """Without `labels`, whatever the label columns hold has no effect."""
    return read_table(
        file,
        required=INPUTS,
        optional=(*LABELS, "image1_caption_pt"),
        columns=settings.columns if settings else None,
        sheets=settings.sheets if settings else None,
        unread=() if labels else LABELS,
        problems=problems,
    )


def holds_guesses(file: Path, rows: Sequence[Row]) -> bool:
    """Whether the orders look like a system's. Gold says in which sense each compound is used; `rank` never does."""
    words = name_words(file)
    if "submission" in words:
        return True
    if any(row.cells["sentence_type"] for row in rows):
        return False
    columns = rows[0].positions
    return "sentence_type" in columns or ("image1_caption" in columns and words[:2] != ["subtask", "a"])


def parse_questions(file: Path, rows: Sequence[Row], problems: Problems, language: str | None = None) -> list[Question]:
    """The rows without their labels. A compound can repeat, sentence and all, so a row's identity is its position."""
    origin = identify(file, rows, language)
    questions = []
    for number, row in enumerate(rows, start=1):
        check_filled(row, INPUTS, problems)
        prose = {name: row.cells[name] for name in INPUTS}
        with problems.at(row.where):
            # The released captions spell a line break as a backslash and an n.
            prose = {name: " ".join(row.text(name).replace("\\n", " ").split()) for name in INPUTS}
            for name in ("compound", "sentence"):
                check_intact(prose[name])
        names = [prose[column] for column in NAMES]
        for name in _repeated(names):
            problems.add(row.where, f"picture {name!r} is among the candidates twice")
        questions.append(
            Question(
                id=f"{origin.language}-{origin.part}-{number}",
                language=origin.language,
                split=_SPLITS.get(origin.part, "test"),
                columns=row.other_cells(),
                part=origin.part,
                compound=prose["compound"],
                sentence=prose["sentence"],
                candidates=tuple(
                    Candidate(name=name, caption=prose[caption]) for name, caption in zip(names, CAPTIONS, strict=True)
                ),
            )
        )
    return questions


def parse_order(text: str, names: Collection[str] | None = None) -> tuple[str, ...]:
    """Five different pictures, which are `names` if those are known."""
    order = tuple(filter(None, (name.strip(" '\"‘’“”") for name in re.split(r"[,;\n]", text.strip("[]()")))))
    mistakes = [f"expected_order repeats picture {name!r}" for name in _repeated(order)]
    if names is not None:
        mistakes += [f"expected_order has the unknown picture {name!r}" for name in order if name not in names]
        mistakes += [f"expected_order lacks picture {name!r}" for name in names if order and name not in order]
    if not mistakes and len(order) != CANDIDATES:
        mistakes.append(f"expected_order lists {len(order)} pictures, not {CANDIDATES}")
    if mistakes:
        raise InputError(*mistakes)
    return order


def parse_sense(text: str) -> Sense | None:
    if not text:
        return None
    for sense in SENSES:
        if text.lower() == sense:
            return sense
    raise InputError(f"sentence_type is {text!r}, not {' or '.join(SENSES)}")


def find_pictures(file: Path, row: Row, question: Question, files: dict[str, Path]) -> Question:
    """The row with its pictures, which lie in the compound's folder beside the table. Adds them to `files`."""
    folders = dict.fromkeys([question.compound.replace("'", "_"), question.compound, question.phrase])
    candidates, missing = [], []
    for candidate in question.candidates:
        errors = []
        for folder in folders:
            try:
                path = locate_picture(file.parent, f"{folder}/{candidate.name}")
                break
            except InputError as error:
                errors.append(f"{row.where}: {error}")
        else:
            missing.append(errors[0])
            continue
        key = f"{question.id}/{candidate.name}"
        files[key] = path
        candidates.append(candidate.model_copy(update={"picture": key}))
    if missing:
        raise InputError(*missing)
    return question.model_copy(update={"candidates": tuple(candidates)})


def _repeated(names: Sequence[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name and names.count(name) > 1]
