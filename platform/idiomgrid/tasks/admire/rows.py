"""Which rows a ranker trains on, and which it is evaluated on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from idiomgrid.data.admire import Question
from idiomgrid.data.languages import language_code
from idiomgrid.data.splits import grouped_folds
from idiomgrid.errors import InputError
from idiomgrid.spec.admire import Part
from idiomgrid.spec.base import Settings
from idiomgrid.spec.benchmark import Cell

_UNTRAINED = ("similarity", "llm", "outside")


class CrossValidation(Settings):
    parts: tuple[Part, ...]
    folds: int
    seed: int

    def held_out(self, questions: Sequence[Question], fold: int) -> list[Question]:
        return cut(in_parts(questions, self.parts), self.folds, self.seed, fold)[1]


class TrainingRows(Settings):
    """A round is one fold of a cross-validation. The official splits have a single round."""

    parts: tuple[Part, ...]
    languages: tuple[str, ...]
    cross_validation: CrossValidation | None = None

    @property
    def rounds(self) -> range:
        return range(self.cross_validation.folds if self.cross_validation else 1)

    def select(self, questions: Sequence[Question], round: int) -> list[Question]:
        held_out = self.cross_validation.held_out(questions, round) if self.cross_validation else []
        banned = {row.group for row in held_out}
        eligible = in_parts(questions, self.parts)
        return [row for row in eligible if row.language in self.languages and row.group not in banned]


def in_parts(questions: Sequence[Question], parts: Sequence[Part]) -> list[Question]:
    return [row for row in questions if row.part in parts]


def cut(questions: Sequence[Question], folds: int, seed: int, fold: int) -> tuple[list[Question], list[Question]]:
    """The rows outside a fold and those in it. A compound is never on both sides."""
    placed = list(zip(questions, grouped_folds([row.group for row in questions], folds, seed), strict=True))
    return [row for row, place in placed if place != fold], [row for row, place in placed if place == fold]


def evaluated_parts(cell: Cell) -> tuple[Part, ...]:
    admire, validating = cell.settings.admire, cell.settings.evaluation.split == "validation"
    if admire.cross_validation:
        return ("train", "dev") if validating else ("train", "dev", "test")
    return ("dev",) if validating else (admire.test_on,)


def split_name(cell: Cell) -> str:
    admire, validating = cell.settings.admire, cell.settings.evaluation.split == "validation"
    if admire.cross_validation:
        return f"{admire.cross_validation}-fold" + (" validation" if validating else "")
    return "validation" if validating else admire.test_on


def training_rows(cell: Cell) -> TrainingRows:
    admire, all_in = cell.settings.admire, cell.variant == "idiomranker_x"
    evaluated = evaluated_parts(cell)
    parts: set[Part] = set(admire.train_on or ("train", "dev"))
    cross_validation = None
    if all_in and not admire.train_on:
        parts.add("extended")
    if admire.cross_validation:
        cross_validation = CrossValidation(parts=evaluated, folds=admire.cross_validation, seed=cell.seed)
        parts.update(() if admire.train_on else evaluated)
    else:
        parts.difference_update(evaluated)
    if cell.settings.evaluation.split == "validation":
        parts &= {"train", "dev"}
    languages = {language_code(name) for name in admire.train_languages or (("en", "pt") if all_in else ("en",))}
    return TrainingRows(
        parts=tuple(sorted(parts)), languages=tuple(sorted(languages)), cross_validation=cross_validation
    )


@dataclass(frozen=True)
class CellRows:
    """What one cell trains on and is evaluated on."""

    cell: Cell
    questions: Sequence[Question]

    @cached_property
    def training(self) -> TrainingRows:
        return training_rows(self.cell)

    @cached_property
    def evaluated(self) -> list[Question]:
        return in_parts(self.questions, evaluated_parts(self.cell))

    @cached_property
    def trained(self) -> list[list[Question]]:
        """For each round."""
        rounds = () if self.cell.variant in _UNTRAINED else self.training.rounds
        return [self.training.select(self.questions, round) for round in rounds]

    @property
    def prediction(self) -> dict[str, Any]:
        folds = self.training.cross_validation if self.trained else None
        return {"parts": evaluated_parts(self.cell), "cross_validation": folds}

    def check(self) -> None:
        if not self.evaluated or not self.evaluated[0].order:
            parts = " or ".join(evaluated_parts(self.cell))
            raise InputError(f"the data has no {parts} rows with answers to evaluate on; see admire.test_on")
        if not all(self.trained):
            raise InputError(
                f"{self.cell.label} has no rows to train on: it takes {' and '.join(self.training.parts) or 'no'} rows "
                f"in {', '.join(self.training.languages)}; see admire.train_on and admire.train_languages"
            )

    def require_pictures(self) -> None:
        used = [row for rows in [self.evaluated, *self.trained] for row in rows]
        if lacking := sorted({f"{row.language} {row.part}" for row in used if not row.candidates[0].picture}):
            raise InputError(
                f"{self.cell.label} needs pictures, and the {', '.join(lacking)} rows have none. They belong in a "
                "folder for each compound, beside the table; or choose other variants with --only"
            )

    def notes(self) -> list[str]:
        if not self.trained or self.training.cross_validation:
            return []
        seen = {row.group for row in self.trained[0]}
        shared = sum(row.group in seen for row in self.evaluated)
        return [f"{shared} of {len(self.evaluated)} evaluated rows have a compound seen in training"] if shared else []
