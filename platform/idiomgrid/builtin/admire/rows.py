"""Which rows a ranker trains on, which it is evaluated on, and which of those it has seen."""

from collections.abc import Callable, Sequence
from typing import Annotated

from idiomgrid.api.method import METHODS
from idiomgrid.builtin.admire.records import RankingItem
from idiomgrid.builtin.admire.settings import Admire, Part
from idiomgrid.data.languages import language_code
from idiomgrid.data.splits import grouped_folds
from idiomgrid.data.text import match_key
from idiomgrid.errors import InputError
from idiomgrid.spec.base import UNHASHED, Settings, digest
from idiomgrid.spec.benchmark import Cell

Items = Sequence[RankingItem]
PictureDigest = Callable[[str], str]
"""From a candidate's `picture` to the digest of its file."""
UNSEEN, SEEN_CANDIDATE, SEEN_COMPOUND = range(3)
EXPOSURES = ("unseen", "seen candidate", "seen compound")
"""What a model was trained on, of a row. With a seen candidate, the compound is new."""


class CrossValidation(Settings):
    parts: tuple[Part, ...]
    folds: int
    seed: int

    def held_out(self, items: Items, fold: int) -> list[RankingItem]:
        return split_fold(rows_of(items, self.parts), self.folds, self.seed, fold)[1]


class RowSample(Settings):
    size: int
    seed: int


class TrainingRows(Settings):
    """A round is one fold of a cross-validation. The official splits have a single round."""

    parts: tuple[Part, ...]
    languages: tuple[str, ...]
    cross_validation: CrossValidation | None = None
    sample: RowSample | None = None

    def select(self, items: Items, round: int) -> list[RankingItem]:
        """A smaller sample lies within a larger one of the same seed."""
        banned = {row.group for row in self.cross_validation.held_out(items, round)} if self.cross_validation else ()
        rows = [row for row in rows_of(items, self.parts) if row.language in self.languages and row.group not in banned]
        if not (sample := self.sample):
            return rows
        chosen = set(sorted(rows, key=lambda row: digest([sample.seed, row.group, row.sentence]))[: sample.size])
        return [row for row in rows if row in chosen]


class RankerTraining(Settings, extra="ignore", frozen=True):
    """What the settings of every ranker's train steps begin with."""

    rows: TrainingRows
    round: int
    method_source: str | None = None


class RankerPrediction(Settings):
    """What the settings of every ranker's predict step begin with."""

    parts: tuple[Part, ...]
    cross_validation: CrossValidation | None = None
    method_source: str | None = None
    ranker: Annotated[str, UNHASHED] = ""
    """Rankers whose steps are otherwise equal give equal orders."""

    def rounds(self, items: Items) -> list[list[RankingItem]]:
        """The rows that each round's models rank."""
        folds = self.cross_validation
        return [folds.held_out(items, fold) for fold in range(folds.folds)] if folds else [rows_of(items, self.parts)]


def rows_of(items: Items, parts: Sequence[Part]) -> list[RankingItem]:
    return [row for row in items if row.part in parts]


def split_fold(items: Items, folds: int, seed: int, fold: int) -> tuple[list[RankingItem], list[RankingItem]]:
    """The rows outside a fold and those in it. A compound is never on both sides."""
    placed = list(zip(items, grouped_folds([row.group for row in items], folds, seed), strict=True))
    return [row for row, place in placed if place != fold], [row for row, place in placed if place == fold]


def exposures(trained: Items, trained_digest: PictureDigest, items: Items, own_digest: PictureDigest) -> list[int]:
    """A candidate is known by its caption or by its picture's bytes. Its file name may be anything."""

    def keys(row: RankingItem, digest_of: PictureDigest) -> set[str]:
        pictures = {digest_of(one.picture) for one in row.candidates if one.picture}
        return pictures | {match_key(one.caption) for one in row.candidates}

    compounds, known = {row.group for row in trained}, {key for row in trained for key in keys(row, trained_digest)}
    return [SEEN_COMPOUND if row.group in compounds else int(bool(known & keys(row, own_digest))) for row in items]


def seen_rows(
    items: Items, training: TrainingRows | None, prediction: RankerPrediction, digest_of: PictureDigest
) -> dict[str, int]:
    """For each evaluated row, what the models of its own round were trained on."""
    found: dict[str, int] = {}
    for round, rows in enumerate(prediction.rounds(items)):
        seen = exposures(training.select(items, round) if training else [], digest_of, rows, digest_of)
        found |= zip([row.id for row in rows], seen, strict=True)
    return found


def seen_note(rows: Sequence[int], noun: str = "rows") -> str:
    counts = {"a compound": rows.count(SEEN_COMPOUND), "a new compound but a candidate": rows.count(SEEN_CANDIDATE)}
    parts = [f"{count} of {len(rows)} {noun} have {what} seen in training" for what, count in counts.items() if count]
    return ", and ".join(parts)


class CellRows:
    """What one cell trains on and is evaluated on. Refuses a cell that lacks either."""

    def __init__(self, cell: Cell, items: Items, train_on: Sequence[Part] = (), languages: Sequence[str] = ()) -> None:
        """The last two are the ranker's defaults, and are empty if it does not train."""
        self.cell, self.items, own = cell, items, cell.settings.section(Admire)
        folds, validating = cell.settings.data.cross_validation, cell.settings.evaluation.split == "validation"
        parts: tuple[Part, ...] = ("dev",) if validating else (own.test_on,)
        self.split_name: str = "validation" if validating else own.test_on
        if folds:
            if own.test_on != "test":
                raise InputError("admire.test_on: data.cross_validation chooses the evaluated rows; set only one")
            extended: tuple[Part, ...] = ("extended",) if own.fold_extended and rows_of(items, ["extended"]) else ()
            parts = ("train", "dev") if validating else ("train", "dev", "test", *extended)
            self.split_name = f"{folds}-fold" + " validation" * validating
        elif own.fold_extended:
            raise InputError("admire.fold_extended needs data.cross_validation; without folds, see admire.test_on")
        self.evaluated = rows_of(items, parts)
        if not self.evaluated or not self.evaluated[0].order:
            raise InputError(
                f"the data has no {' or '.join(parts)} rows with answers to evaluate on; see admire.test_on"
            )

        source, size = METHODS.origin(cell.method), cell.settings.training.examples
        rounds = CrossValidation(parts=parts, folds=folds, seed=cell.seed) if folds and train_on else None
        self.prediction = RankerPrediction(
            parts=parts, cross_validation=rounds, method_source=source, ranker=cell.method
        )
        taught = set(own.train_on or [*train_on, *parts]) - set(() if folds else parts)
        rows = TrainingRows(
            parts=tuple(sorted(taught & {"train", "dev"} if validating else taught)),
            languages=tuple(sorted(set(map(language_code, own.train_languages or languages)))),
            cross_validation=rounds,
            sample=RowSample(size=size, seed=cell.seed) if size else None,
        )
        self.training = rows if train_on else None
        each_round = range(folds or 1) if train_on else ()
        self.trainings = [RankerTraining(rows=rows, round=round, method_source=source) for round in each_round]
        self.trained = [rows.select(items, round) for round in each_round]
        if not all(self.trained):
            raise InputError(
                f"{cell.label} has no rows to train on: it takes {' and '.join(rows.parts) or 'no'} rows "
                f"in {', '.join(rows.languages)}; see admire.train_on and admire.train_languages"
            )
        if size and (fewest := min(map(len, self.trained), default=size)) < size:
            raise InputError(f"training.examples is {size}, but {cell.label} has only {fewest} rows to train on")

    def require_pictures(self) -> None:
        used = [row for rows in [self.evaluated, *self.trained] for row in rows]
        if lacking := sorted({f"{row.language} {row.part}" for row in used if not row.candidates[0].picture}):
            raise InputError(
                f"{self.cell.label} needs pictures, and the {', '.join(lacking)} rows have none. They belong in a "
                "folder for each compound, beside the table; or choose other variants with --only"
            )
