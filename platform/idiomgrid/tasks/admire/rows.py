"""Which rows a ranker trains on, and which it is evaluated on."""

from collections.abc import Sequence

from idiomgrid.data.admire import Question
from idiomgrid.data.languages import language_code
from idiomgrid.data.splits import grouped_folds
from idiomgrid.spec.admire import Part
from idiomgrid.spec.base import Settings
from idiomgrid.spec.benchmark import Cell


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
