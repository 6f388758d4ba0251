"""The two IdiomRankers: a cross-encoder for each fold of the training rows, whose scores are averaged."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from idiomgrid import Call, Cell, CrossEncoderSettings, Fitting, Items, Job, PairScore, Prompt, method
from idiomgrid.builtin.admire.orders import Orders, order_by
from idiomgrid.builtin.admire.ranker import Ranker, RankerTraining
from idiomgrid.builtin.admire.records import RankingItem
from idiomgrid.builtin.admire.rows import split_fold
from idiomgrid.builtin.admire.settings import Admire, Negative, Part

RANDOM_SHARES: dict[Negative, float] = {"random": 1.0, "hardest": 0.0, "random_then_hardest": 0.75}
"""The share of the steps, at the start, that take a random negative. It is in no key, so another needs a new name."""


def _context(row: RankingItem) -> str:
    return f"{row.phrase}: {row.sentence}"


class OrdersByPairs(Orders):
    """Has a cross-encoder score the sentence with each caption."""

    title: ClassVar[str] = "caption scores"

    def requests(self, record: RankingItem, items: Items) -> list[PairScore]:
        prompt = Prompt((_context(record),))
        return [PairScore(prompt, candidate.caption) for candidate in record.candidates]

    def read(self, record: RankingItem, calls: Sequence[Call], items: Items) -> Mapping[str, Any]:
        scores = [float(call.response) for call in calls]
        return {"prediction": order_by(record, scores), "scores": scores}


class IdiomRankerTraining(RankerTraining, frozen=True):
    architecture: CrossEncoderSettings
    negative: Negative
    margin: float
    folds: int
    """The round's training rows are cut into this many, and `fold` is the one that this model validates on."""
    fold: int
    training: Any
    """The benchmark's `training`."""
    precision: Literal["fp32", "bf16"]
    seed: int


@method("idiomranker_submitted")
class IdiomRanker(Ranker):
    """Colak's submitted system: a cross-encoder of sentence and caption, fully tuned against random negatives."""

    citation: ClassVar[str | None] = "colak-2026-idiomranker"
    train_on: ClassVar[tuple[Part, ...]] = ("train", "dev")
    negative: ClassVar[Negative] = "random"
    inquiry_type = OrdersByPairs

    def inquiry(self, cell: Cell) -> OrdersByPairs:
        return OrdersByPairs(method_source=self.source)

    def cross_encoder(self, cell: Cell) -> CrossEncoderSettings:
        own = cell.settings.section(Admire).idiomranker
        adapts = self.lora if own.lora is None else own.lora
        lora = cell.settings.lora if self.trains and adapts else None
        return CrossEncoderSettings(backbone=cell.model.checkpoint, lora=lora, max_tokens=own.max_tokens)

    def trainings(self, cell: Cell, training: RankerTraining, rows: Sequence[RankingItem]) -> list[Fitting]:
        own = cell.settings.section(Admire).idiomranker
        split_fold(rows, own.folds, cell.seed, 0)  # Refuses too few compounds now, not on a worker.
        found = []
        for fold in range(own.folds)[: own.trained_folds]:
            settings = IdiomRankerTraining(
                **dict(training),
                architecture=self.cross_encoder(cell),
                negative=own.negative or self.negative,
                margin=own.margin,
                folds=own.folds,
                fold=fold,
                training=cell.settings.training.model_copy(update={"examples": None}),  # The rows are already sampled.
                precision=cell.settings.precision,
                seed=cell.seed,
            )
            found.append(Fitting(f"fold {fold + 1}", train, settings))
        return found


@method("idiomranker_x")
class IdiomRankerX(IdiomRanker):
    """Colak's IdiomRanker-X: a cross-encoder of sentence and caption with LoRA, trained to score the right caption
    above a wrong one, also on Portuguese and extended rows where the data has them."""

    train_on = ("train", "dev", "extended")
    train_languages = ("en", "pt")
    lora = True
    negative = "random_then_hardest"


@method("cross_encoder")
class UntrainedCrossEncoder(IdiomRanker):
    """Untrained: an encoder's own ranking or entailment head scores sentence and caption, as in the IdiomRankers."""

    citation = None
    train_on = ()


def train(job: Job[IdiomRankerTraining]) -> None:
    """The work that trains one member of a round's ensemble."""
    settings = job.settings
    taught, validation = split_fold(settings.select(job.data.records), settings.folds, settings.seed, settings.fold)
    settings.architecture.fit(
        job,
        list(map(_example, taught)),
        list(map(_example, validation)),
        training=settings.training,
        precision=settings.precision,
        seed=settings.seed * settings.folds + settings.fold,
        margin=settings.margin,
        random_share=RANDOM_SHARES[settings.negative],
    )


def _example(row: RankingItem) -> tuple[str, list[str], int]:
    return _context(row), [row.candidates[place].caption for place in row.gold], len(row.sentence)
