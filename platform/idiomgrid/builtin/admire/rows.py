"""Which rows a ranker trains on, and which it is evaluated on."""

from collections.abc import Sequence
from typing import Annotated

from idiomgrid import UNHASHED, Cell, InputError, Partition, Rows, Settings, digest
from idiomgrid.builtin.admire.records import RankingItem
from idiomgrid.builtin.admire.settings import Admire, Part
from idiomgrid.text import language_code


def rows_of(rows: Sequence[RankingItem], parts: Sequence[Part]) -> list[RankingItem]:
    """Those of the rows that come from these released files."""
    return [row for row in rows if row.part in parts]


def split_fold(
    rows: Sequence[RankingItem], folds: int, seed: int, fold: int
) -> tuple[list[RankingItem], list[RankingItem]]:
    """The rows outside a fold and those in it. A compound is never on both sides."""
    places = Rows.grouped_folds([row.group for row in rows], folds, seed)
    outside = [row for row, place in zip(rows, places, strict=True) if place != fold]
    inside = [row for row, place in zip(rows, places, strict=True) if place == fold]
    return outside, inside


class CrossValidation(Settings):
    """Folds by compound. Each seed cuts its own, so they are no part of the data."""

    parts: tuple[Part, ...]
    folds: int
    seed: int

    def held_out(self, rows: Sequence[RankingItem], fold: int) -> list[RankingItem]:
        """The rows that this fold evaluates."""
        return split_fold(rows_of(rows, self.parts), self.folds, self.seed, fold)[1]


class RowSample(Settings):
    size: int
    seed: int


class TrainingRows(Settings):
    """What a ranker learns from. A round is one fold of a cross-validation; the official splits have a single round."""

    parts: tuple[Part, ...]
    languages: tuple[str, ...]
    cross_validation: CrossValidation | None = None
    sample: RowSample | None = None

    def select(self, rows: Sequence[RankingItem], round: int) -> list[RankingItem]:
        """A round's training rows. A smaller sample lies within a larger one of the same seed."""
        held_out = self.cross_validation.held_out(rows, round) if self.cross_validation else []
        banned = {row.group for row in held_out}
        allowed = [row for row in rows_of(rows, self.parts) if row.language in self.languages]
        allowed = [row for row in allowed if row.group not in banned]
        if self.sample is None:
            return allowed
        seed = self.sample.seed
        shuffled = sorted(allowed, key=lambda row: digest([seed, row.group, row.sentence]))
        chosen = set(shuffled[: self.sample.size])
        return [row for row in allowed if row in chosen]


class AdmireRows(Rows):
    """The rows of one cell."""

    parts: tuple[Part, ...]
    """The files whose rows are evaluated."""
    cross_validation: CrossValidation | None = None
    """None also for a ranker that does not train, which takes the rows of all folds at once."""
    # These three are hashed elsewhere: with the trainings, and with the scores and the predictions.
    training: Annotated[TrainingRows | None, UNHASHED] = None
    title: Annotated[str, UNHASHED]
    is_outside: Annotated[bool, UNHASHED] = False
    """The orders were made elsewhere, so what their system has seen is unknown."""

    @property
    def name(self) -> str:
        return self.title

    @property
    def averages_languages(self) -> bool:
        return self.parts == ("admire2",)

    def partitions(self, records: Sequence[RankingItem]) -> list[Partition[RankingItem]]:
        folds = self.cross_validation
        if folds is None:
            return [Partition(None, self._trained(records, 0), [], rows_of(records, self.parts))]
        return [
            Partition(fold, self._trained(records, fold), [], folds.held_out(records, fold))
            for fold in range(folds.folds)
        ]

    def partitions_of_floors(self, records: Sequence[RankingItem]) -> list[Partition[RankingItem]]:
        """The baselines learn from the same rows whatever the ranker, so that a board has one floor."""
        others = [row for row in rows_of(records, ("train", "dev")) if row.part not in self.parts]
        return [Partition(None, others, [], rows_of(records, self.parts))]

    def _trained(self, records: Sequence[RankingItem], round: int) -> list[RankingItem]:
        return self.training.select(records, round) if self.training else []


def choose_rows(
    cell: Cell, records: Sequence[RankingItem], train_on: Sequence[Part] = (), languages: Sequence[str] = ()
) -> AdmireRows:
    """A cell's rows. Raises InputError if it has none to be evaluated on, or too few to train on.

    Args:
        train_on: The ranker's default of `admire.train_on`. Empty if it does not train.
        languages: Its default of `admire.train_languages`.
    """
    parts, title = _evaluated_parts(cell, records)
    evaluated = rows_of(records, parts)
    if not evaluated or not evaluated[0].order:
        raise InputError(f"the data has no {' or '.join(parts)} rows with answers to evaluate on; see admire.test_on")
    if not train_on:
        return AdmireRows(parts=parts, title=title)

    training = _training_rows(cell, parts, train_on, languages)
    rows = AdmireRows(parts=parts, cross_validation=training.cross_validation, training=training, title=title)
    fewest = min(len(partition.train) for partition in rows.partitions(records))
    if fewest == 0:
        raise InputError(
            f"{cell.label} has no rows to train on: it takes {' and '.join(training.parts) or 'no'} rows "
            f"in {', '.join(training.languages)}; see admire.train_on and admire.train_languages"
        )
    if training.sample and fewest < training.sample.size:
        size = training.sample.size
        raise InputError(f"training.examples is {size}, but {cell.label} has only {fewest} rows to train on")
    return rows


def _evaluated_parts(cell: Cell, records: Sequence[RankingItem]) -> tuple[tuple[Part, ...], str]:
    """The files whose rows are evaluated, and what reports call them."""
    admire, folds = cell.settings.section(Admire), cell.settings.data.cross_validation
    is_validation = cell.settings.evaluation.split == "validation"
    if not folds:
        if admire.fold_extended:
            raise InputError("admire.fold_extended needs data.cross_validation; without folds, see admire.test_on")
        return (("dev",), "validation") if is_validation else ((admire.test_on,), admire.test_on)
    if admire.test_on != "test":
        raise InputError("admire.test_on: data.cross_validation chooses the evaluated rows; set only one")
    if is_validation:
        return ("train", "dev"), f"{folds}-fold validation"
    if admire.fold_extended and rows_of(records, ["extended"]):
        return ("train", "dev", "test", "extended"), f"{folds}-fold"
    return ("train", "dev", "test"), f"{folds}-fold"


def _training_rows(
    cell: Cell, evaluated: tuple[Part, ...], train_on: Sequence[Part], languages: Sequence[str]
) -> TrainingRows:
    admire, folds = cell.settings.section(Admire), cell.settings.data.cross_validation
    parts = set(admire.train_on or [*train_on, *evaluated])
    # Under cross-validation the folds keep the evaluated compounds out.
    if not folds:
        parts -= set(evaluated)
    if cell.settings.evaluation.split == "validation":
        parts &= {"train", "dev"}
    codes = {language_code(language) for language in admire.train_languages or languages}
    size = cell.settings.training.examples
    return TrainingRows(
        parts=tuple(sorted(parts)),
        languages=tuple(sorted(codes)),
        cross_validation=CrossValidation(parts=evaluated, folds=folds, seed=cell.seed) if folds else None,
        sample=RowSample(size=size, seed=cell.seed) if size else None,
    )
