"""Which rows a ranker trains on, which it is evaluated on, and which of those it has seen."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from idiomgrid.builtin.admire.records import Question
from idiomgrid.builtin.admire.settings import Admire, Part
from idiomgrid.data.languages import language_code
from idiomgrid.data.splits import grouped_folds
from idiomgrid.data.text import match_key
from idiomgrid.errors import InputError
from idiomgrid.spec.base import Settings, digest
from idiomgrid.spec.benchmark import Cell

Exposure = Literal["seen compound", "seen candidate", "unseen"]
"""What a model was trained on, of a row. With a seen candidate, the compound is new."""
PictureDigest = Callable[[str], str]
"""From a candidate's `picture` to the digest of its file."""


class CrossValidation(Settings):
    parts: tuple[Part, ...]
    folds: int
    seed: int

    def held_out(self, questions: Sequence[Question], fold: int) -> list[Question]:
        return split_fold(rows_of(questions, self.parts), self.folds, self.seed, fold)[1]


class Sample(Settings):
    size: int
    seed: int

    def draw(self, questions: Sequence[Question]) -> list[Question]:
        """A smaller sample lies within a larger one of the same seed."""
        shuffled = sorted(questions, key=lambda row: digest([self.seed, row.group, row.sentence]))
        chosen = {row.id for row in shuffled[: self.size]}
        return [row for row in questions if row.id in chosen]


class TrainingRows(Settings):
    """A round is one fold of a cross-validation. The official splits have a single round."""

    parts: tuple[Part, ...]
    languages: tuple[str, ...]
    cross_validation: CrossValidation | None = None
    sample: Sample | None = None

    @property
    def rounds(self) -> range:
        return range(self.cross_validation.folds if self.cross_validation else 1)

    def select(self, questions: Sequence[Question], round: int) -> list[Question]:
        held_out = self.cross_validation.held_out(questions, round) if self.cross_validation else []
        banned = {row.group for row in held_out}
        eligible = rows_of(questions, self.parts)
        rows = [row for row in eligible if row.language in self.languages and row.group not in banned]
        return self.sample.draw(rows) if self.sample else rows


class Fitting(Settings):
    """What the settings of every ranker's train steps begin with."""

    rows: TrainingRows
    round: int
    method_source: str | None = None


class Prediction(Settings):
    """What the settings of every ranker's predict step begin with."""

    parts: tuple[Part, ...]
    cross_validation: CrossValidation | None = None
    method_source: str | None = None

    def rounds(self, questions: Sequence[Question]) -> list[list[Question]]:
        """The rows that each round's models rank."""
        if self.cross_validation is None:
            return [rows_of(questions, self.parts)]
        return [self.cross_validation.held_out(questions, fold) for fold in range(self.cross_validation.folds)]


def rows_of(questions: Sequence[Question], parts: Sequence[Part]) -> list[Question]:
    return [row for row in questions if row.part in parts]


def split_fold(
    questions: Sequence[Question], folds: int, seed: int, fold: int
) -> tuple[list[Question], list[Question]]:
    """The rows outside a fold and those in it. A compound is never on both sides."""
    placed = list(zip(questions, grouped_folds([row.group for row in questions], folds, seed), strict=True))
    return [row for row, place in placed if place != fold], [row for row, place in placed if place == fold]


class Seen:
    """The compounds and candidates of some training rows.

    A candidate is known by its caption or by its picture's bytes. Its file name may be anything.
    """

    def __init__(self, trained: Iterable[Question], pictures: PictureDigest) -> None:
        rows = list(trained)
        self._compounds = {row.group for row in rows}
        self._candidates = {key for row in rows for key in _candidate_keys(row, pictures)}

    def compound(self, row: Question) -> bool:
        return row.group in self._compounds

    def candidate(self, row: Question, pictures: PictureDigest) -> bool:
        return not self._candidates.isdisjoint(_candidate_keys(row, pictures))


def _candidate_keys(row: Question, pictures: PictureDigest) -> list[str]:
    captions = [match_key(one.caption) for one in row.candidates]
    return captions + [pictures(one.picture) for one in row.candidates if one.picture]


def exposure(compound: bool, candidate: bool) -> Exposure:
    return "seen compound" if compound else "seen candidate" if candidate else "unseen"


def seen_rows(
    questions: Sequence[Question], training: TrainingRows | None, prediction: Prediction, pictures: PictureDigest
) -> dict[str, Exposure]:
    """For each evaluated row, what the models of its own round were trained on."""
    found: dict[str, Exposure] = {}
    for round, evaluated in enumerate(prediction.rounds(questions)):
        seen = Seen(training.select(questions, round) if training else [], pictures)
        found |= {row.id: exposure(seen.compound(row), seen.candidate(row, pictures)) for row in evaluated}
    return found


def seen_note(rows: Sequence[Exposure], noun: str = "rows") -> str | None:
    counts = {
        "a compound": rows.count("seen compound"),
        "a new compound but a candidate": rows.count("seen candidate"),
    }
    parts = [f"{count} of {len(rows)} {noun} have {what} seen in training" for what, count in counts.items() if count]
    return ", and ".join(parts) or None


@dataclass(frozen=True)
class CellRows:
    """What one cell trains on and is evaluated on."""

    cell: Cell
    questions: Sequence[Question]
    default_parts: tuple[Part, ...] = ()
    """What its ranker trains on unless the benchmark says otherwise. Empty for a ranker that does not train."""
    default_languages: tuple[str, ...] = ()
    method_source: str | None = None
    """The digest of a user's ranker."""

    @property
    def _validating(self) -> bool:
        return self.cell.settings.evaluation.split == "validation"

    @cached_property
    def _folds(self) -> int | None:
        own, general = self.cell.settings.section(Admire).cross_validation, self.cell.settings.data.cross_validation
        if own and general and own != general:
            raise InputError(
                f"admire.cross_validation is {own} and data.cross_validation is {general}. They mean the same; "
                "set one of them to null"
            )
        return own or general

    @property
    def evaluated_parts(self) -> tuple[Part, ...]:
        if self._folds:
            return ("train", "dev") if self._validating else ("train", "dev", "test")
        return ("dev",) if self._validating else (self.cell.settings.section(Admire).test_on,)

    @property
    def split_name(self) -> str:
        if self._folds:
            return f"{self._folds}-fold" + (" validation" if self._validating else "")
        return "validation" if self._validating else self.cell.settings.section(Admire).test_on

    @cached_property
    def training(self) -> TrainingRows | None:
        if not self.default_parts:
            return None
        admire, evaluated, seed = self.cell.settings.section(Admire), self.evaluated_parts, self.cell.seed
        parts = set(admire.train_on or self.default_parts)
        if self._folds:
            parts.update(() if admire.train_on else evaluated)
        else:
            parts.difference_update(evaluated)
        if self._validating:
            parts &= {"train", "dev"}
        size = self.cell.settings.training.examples
        return TrainingRows(
            parts=tuple(sorted(parts)),
            languages=tuple(sorted(set(map(language_code, admire.train_languages or self.default_languages)))),
            cross_validation=CrossValidation(parts=evaluated, folds=self._folds, seed=seed) if self._folds else None,
            sample=Sample(size=size, seed=seed) if size else None,
        )

    @cached_property
    def evaluated(self) -> list[Question]:
        return rows_of(self.questions, self.evaluated_parts)

    @cached_property
    def trained(self) -> list[list[Question]]:
        """For each round."""
        return [self.training.select(self.questions, round) for round in self.training.rounds] if self.training else []

    @property
    def fittings(self) -> list[Fitting]:
        """For each round."""
        if not (rows := self.training):
            return []
        return [Fitting(rows=rows, round=round, method_source=self.method_source) for round in rows.rounds]

    @property
    def prediction(self) -> Prediction:
        folds = self.training.cross_validation if self.training else None
        return Prediction(parts=self.evaluated_parts, cross_validation=folds, method_source=self.method_source)

    def check(self) -> None:
        if not self.evaluated or not self.evaluated[0].order:
            parts = " or ".join(self.evaluated_parts)
            raise InputError(f"the data has no {parts} rows with answers to evaluate on; see admire.test_on")
        if not self.training:
            return
        fewest = min(map(len, self.trained))
        if not fewest:
            raise InputError(
                f"{self.cell.label} has no rows to train on: it takes {' and '.join(self.training.parts) or 'no'} rows "
                f"in {', '.join(self.training.languages)}; see admire.train_on and admire.train_languages"
            )
        if self.training.sample and fewest < self.training.sample.size:
            raise InputError(
                f"training.examples is {self.training.sample.size}, but {self.cell.label} has only {fewest} rows "
                "to train on"
            )

    def require_pictures(self) -> None:
        used = [row for rows in [self.evaluated, *self.trained] for row in rows]
        if lacking := sorted({f"{row.language} {row.part}" for row in used if not row.candidates[0].picture}):
            raise InputError(
                f"{self.cell.label} needs pictures, and the {', '.join(lacking)} rows have none. They belong in a "
                "folder for each compound, beside the table; or choose other variants with --only"
            )
